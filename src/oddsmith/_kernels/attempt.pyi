from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.newton import Newton
from oddsmith._matrix import Floats, Mask

class Attempt:
    coef: Floats
    root: Floats | None
    likelihood: Likelihood
    newton: Newton
    status: int
    loss: Loss
    start: Floats | float
    inflation: float
    null_value: float
    value: float
    iterations: int
    def __init__(
        self,
        design: Design,
        loss: Loss,
        start: Floats | float,
        firth: bool = False,
        frozen: Mask | None = None,
    ) -> None: ...
    def run(self, want_root: bool, informative: float = 0) -> bool: ...
