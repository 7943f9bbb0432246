from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats

def predictor_covariances(design: Design, root: Floats) -> Floats: ...
