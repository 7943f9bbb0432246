from collections.abc import Sequence

from oddsmith._matrix import Floats, Indices

class Tree:
    n_scored: int
    def __init__(
        self, swept: Floats, widths: Sequence[int], needs: Indices, charge: Floats, n_best: int
    ) -> None: ...
    def search(self) -> tuple[Indices, Indices, Floats]: ...
