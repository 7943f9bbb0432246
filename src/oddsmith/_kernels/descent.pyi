from oddsmith._kernels.likelihood import Likelihood
from oddsmith._matrix import Floats, Indices, Mask

class Descent:
    def __init__(self, likelihood: Likelihood, penalties: Floats) -> None: ...
    def members(self) -> Indices: ...
    def beware(self, twins: Mask) -> None: ...
    def run(
        self,
        columns: Indices,
        lams: Floats,
        tolerances: Floats,
        past: tuple[list[float], list[float], Floats, Floats],
        wants_slopes: bool,
        eager: bool,
    ) -> tuple[Floats, Floats, Floats, Floats, Floats, int]: ...
