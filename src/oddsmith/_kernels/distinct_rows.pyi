from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats

def cell_counts(design: Design, y: Floats, weights: Floats | None) -> Floats: ...
