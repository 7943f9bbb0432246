from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats, Indices

def hessian_rows(
    design: Design, weights: Floats | None, left: Indices, right: Indices | None = None
) -> Floats: ...
def solve_support(
    rows: list[Floats], members: Indices, ridge: Floats, pull: Floats
) -> tuple[Floats, float]: ...
def explore(
    rows: list[Floats],
    members: Indices,
    ridge: Floats,
    diagonal: Floats,
    pull: Floats,
    coef: Floats,
    pull_at_zero: bool,
    n_fixed: int,
    discount: float,
    n_threads: int,
) -> tuple[Floats, Floats, Floats, Floats]: ...
