from oddsmith._matrix import Floats

class Smoother:
    n_points: int
    n_changes: int
    order: int
    def __init__(self, x: Floats, weights: Floats, order: int, precise: bool = False) -> None: ...
    def smooth(self, y: Floats, give: Floats) -> tuple[Floats, Floats]: ...
