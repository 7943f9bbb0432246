from oddsmith._matrix import Floats

def kernel_values(
    rows: Floats,
    centres: Floats | None,
    degree: int,
    gamma: float,
    coef0: float,
    coef: Floats | None,
    n_threads: int,
) -> Floats: ...
