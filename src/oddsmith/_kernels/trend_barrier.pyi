from oddsmith._kernels.trend_smoother import Smoother
from oddsmith._matrix import Floats

def minimise(
    smoother: Smoother, y: Floats, lam: float, tolerance: float
) -> tuple[Floats, Floats, float]: ...
