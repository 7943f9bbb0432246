from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats, Indices

class Likelihood:
    design: Design
    loss: Loss
    value: float
    def __init__(self, design: Design, loss: Loss) -> None: ...
    def value_at(self, coef: Floats, columns: Indices | None = None) -> float: ...
    def derivatives(self, coef: Floats) -> tuple[float, Floats, Floats]: ...
