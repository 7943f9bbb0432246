from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

class Target:
    loss: Loss
    start: Floats | float
    level: float
    informative: float
    def __init__(
        self, loss: Loss, start: Floats | float, level: float = 0, informative: float = 1
    ) -> None: ...

def binary_target(
    y: Floats, weights: Floats | None, offset: Floats | None, link: str
) -> Target: ...
def gaussian_target(
    y: Floats, weights: Floats | None, offset: Floats | None, intercept: bool
) -> Target: ...
