from typing import Any

from numpy.typing import NDArray

from oddsmith._matrix import Floats

def threshold(y: NDArray[Any], limit: float, soft: bool, n_threads: int) -> tuple[Floats, bool]: ...
def reweigh(
    y: NDArray[Any], for_positives: float, for_negatives: float, n_threads: int
) -> tuple[Floats, bool]: ...
def stein(
    y: NDArray[Any], sd: float, towards_mean: bool, n_threads: int
) -> tuple[Floats, bool]: ...
