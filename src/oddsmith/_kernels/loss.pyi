from oddsmith._matrix import Floats

class Loss:
    n_rows: int
    n_outputs: int
    total_weight: float
    quadratic: bool
    coupled: bool
    canonical: bool
    response: Floats
    row_weights: Floats | None
    row_offset: Floats | None
    def __init__(
        self, y: Floats, weights: Floats | None = None, offset: Floats | None = None
    ) -> None: ...
    def derivatives(self, eta: Floats, expected: bool = False) -> tuple[float, Floats, Floats]: ...

class Gaussian(Loss): ...
class Logit(Loss): ...
class Probit(Loss): ...
class Poisson(Loss): ...

class Multinomial(Loss):
    def __init__(
        self,
        y: Floats,
        weights: Floats | None,
        offset: Floats | None,
        n_classes: int,
        baseline: bool,
    ) -> None: ...
