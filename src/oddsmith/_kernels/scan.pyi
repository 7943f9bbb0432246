from enum import IntEnum

from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats, Indices

class Outcome(IntEnum):
    FITTED = 0
    FITTED_BY_FIRTH = 1
    CONSTANT = 2
    UNSETTLED = 3

class Fitter:
    def __init__(
        self,
        loss: Loss,
        covariates: Floats,
        information: Floats,
        intercept: bool,
        ceiling: float,
        drop: bool,
    ) -> None: ...

def fit_markers(markers: Design, fitters: list[Fitter], columns: Indices | None) -> Floats: ...
def rows_to_multiply(coef: Floats, root: Floats, skips_mean: bool) -> tuple[Floats, bool]: ...
def fit_by_sums(
    sums: Floats, markers: Design, loss: Loss, value: float, has_mean: bool
) -> tuple[Floats, list[int]]: ...
def scale_errors(results: Floats, df_residual: Floats) -> None: ...
