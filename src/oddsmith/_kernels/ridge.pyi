from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.tridiagonal import Tridiagonal
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.penalty import Penalty

class ClosedForm:
    design: Design
    reduced: Tridiagonal
    target: Floats
    shrunk: Indices
    scales: Floats
    least: float
    largest: float
    null_loss: float
    level: float
    weight: float
    intercept: bool
    is_wide: bool
    def resolves(self, lam: float) -> bool: ...
    def can_leave_out(self, lam: float) -> bool: ...
    def solve(self, lams: Floats) -> tuple[Floats, Floats, Floats, Floats]: ...
    def measure(self, lam: float) -> tuple[float, float]: ...
    def predict(self, rows: Indices, lams: Floats) -> Floats: ...
    def coefficients(self, vectors: Floats) -> Floats: ...

class Tall(ClosedForm):
    mean: Floats
    spread: Floats
    pulls: Floats
    def __init__(self, design: Design, gram: Floats, intercept: bool, penalty: Penalty) -> None: ...
    def along(self, vectors: Floats) -> Floats: ...

class Wide(ClosedForm):
    rows: Indices
    roots: Floats
    def __init__(
        self, design: Design, loss: Loss, table: Floats, shrunk: Indices, mean: Floats, level: float
    ) -> None: ...
