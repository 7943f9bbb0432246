from oddsmith._matrix import Floats, Indices, Matrix

class Design:
    n_rows: int
    n_columns: int
    n_sparse: int
    intercept: bool
    shifted: bool
    by_rows: bool
    n_threads: int
    def __init__(
        self,
        matrix: Matrix,
        intercept: bool,
        n_threads: int,
        centre: bool = False,
        weights: Floats | None = None,
        whole: bool = False,
        once: bool = False,
    ) -> None: ...
    @property
    def shift(self) -> Floats: ...
    def unshift(self, coef: Floats, width: int) -> Floats: ...

def picked(design: Design, columns: Indices) -> Design: ...
