from collections.abc import Callable
from typing import TypeAlias

from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

_Sums: TypeAlias = tuple[float, Floats, Floats, float, float]

class Summed(Likelihood):
    def __init__(
        self, design: Design, loss: Loss, sums: Callable[[Floats, bool], _Sums]
    ) -> None: ...
    def start_at(self, coef: Floats) -> None: ...

def measure(
    likelihood: Likelihood, coef: Floats, previous: Floats | None, expected: bool
) -> _Sums: ...
