from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._matrix import Floats, Indices

def null_moments(likelihood: Likelihood) -> Floats: ...
def spreads(
    design: Design, sums: Floats, weight: float, unshift: bool
) -> tuple[Floats, Floats, bool]: ...
def tabulate(
    means: Floats,
    deviations: Floats,
    intercept: bool,
    weight: float,
    l1_ratio: float,
    factor: Floats | float,
    lower: Floats | float,
    upper: Floats | float,
    standardize: bool,
) -> tuple[Floats, Floats, Indices, Indices, Indices]: ...
def unshifted(design: Design, columns: Indices, coef: Floats, level: float) -> Floats: ...
def ever_used(coef: Floats, intercept: bool) -> Indices | None: ...
def penalty_of(table: Floats, columns: Indices, coef: Floats) -> float: ...
