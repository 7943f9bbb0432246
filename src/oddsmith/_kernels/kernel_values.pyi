from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats, Matrix

def units_of(
    design: Design, sums: Floats, standardize: bool, centre: bool
) -> tuple[Floats, Floats, Floats]: ...
def scaled_rows(matrix: Matrix, shift: Floats, scale: Floats) -> Floats: ...
def kernel_values(
    rows: Floats,
    centres: Floats | None,
    degree: int,
    gamma: float,
    coef0: float,
    coef: Floats | None,
    n_threads: int,
) -> Floats: ...
