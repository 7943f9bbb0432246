from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats, Indices

def weighted_gram(
    design: Design, weights: Floats | None, columns: Indices | None = None
) -> Floats: ...
