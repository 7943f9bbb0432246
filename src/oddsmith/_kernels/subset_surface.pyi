from oddsmith._matrix import Floats, Indices

class Support:
    columns: Indices
    coef: Floats
    value: float
    finite: bool

class Surface:
    n_fixed: int
    ridge: Floats
    def polish(self, support: Support, to_beat: float = ...) -> Support: ...

def side_by_side(supports: list[Support]) -> tuple[Indices, Floats]: ...
