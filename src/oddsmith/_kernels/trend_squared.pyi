from oddsmith._kernels.trend_smoother import Smoother
from oddsmith._matrix import Floats

def extent(y: Floats, weights: Floats) -> tuple[int, int, float]: ...
def hodrick_prescott(
    smoother: Smoother, y: Floats, unit: float, level: float, stiffness: float
) -> Floats | None: ...
