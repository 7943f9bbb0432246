from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

def ridge_fits(
    matrix: Floats, loss: Loss, intercept: bool, lams: Floats, tolerance: float, n_threads: int
) -> tuple[Floats, Floats, Floats]: ...
