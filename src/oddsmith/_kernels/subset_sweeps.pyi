from oddsmith._kernels.criterion import Criterion
from oddsmith._kernels.term_sets import TermSets
from oddsmith._matrix import Floats

class Sweeps:
    null_loss: float
    def move_to(self, terms: int) -> tuple[float, int]: ...
    def neighbours(self, changes: list[int]) -> tuple[list[float], list[int]]: ...
    def leading_models(
        self, free: list[int], criterion: Criterion, n_best: int
    ) -> tuple[list[tuple[int, float, int]], int]: ...

def sweeps_of(
    scope: TermSets, products: Floats, origin: Floats, intercept: bool, n_threads: int
) -> Sweeps | None: ...
