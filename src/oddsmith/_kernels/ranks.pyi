from typing import Any

from numpy.typing import NDArray

from oddsmith._matrix import Floats, Mask

def placements(
    labels: Mask, scores: NDArray[Any], weights: Floats | None, n_threads: int
) -> tuple[float, float, float, Floats]: ...
def paired_squares(
    labels: Mask,
    first: Floats,
    second: Floats,
    weights: Floats | None,
    scales: tuple[float, float],
    centres: tuple[float, float],
) -> tuple[float, float]: ...
def profits(
    labels: Mask,
    scores: NDArray[Any],
    weights: Floats | None,
    given_stakes: list[float | Floats],
    n_threads: int,
) -> tuple[Floats, Floats]: ...
