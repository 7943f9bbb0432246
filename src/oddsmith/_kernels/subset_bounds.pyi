from oddsmith._matrix import Floats

class Tree:
    n_scored: int
    def __init__(
        self, gram: Floats, spans: list[range], needs: list[int], charge: list[float], n_best: int
    ) -> None: ...
    def search(
        self, kept: int, bits: list[int], unit: float, rank: int
    ) -> list[tuple[int, float, int]]: ...
