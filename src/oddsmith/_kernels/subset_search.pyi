from oddsmith._kernels.subset_surface import Support, Surface
from oddsmith._penalised.objective import Objective

class Search:
    surface: Surface
    proven: int
    separated: int | None
    separated_value: float
    def __init__(self, objective: Objective, l2: float) -> None: ...
    def reach(self, max_size: int) -> list[Support]: ...
