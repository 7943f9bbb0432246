from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._matrix import Floats, Indices

def area(
    labels: NDArray[np.bool_], scores: NDArray[Any], weights: Floats | None, n_threads: int
) -> tuple[float, float, float]: ...
def curve(
    labels: NDArray[np.bool_], scores: NDArray[Any], weights: Floats | None, n_threads: int
) -> tuple[float, float, float, Floats, Floats, Floats]: ...
def areas(
    labels: NDArray[np.bool_],
    scores: NDArray[Any],
    weights: Floats | None,
    bounds: Indices,
    n_threads: int,
) -> Floats: ...
