from typing import Any

from numpy.typing import NDArray

from oddsmith._matrix import Floats

def mean_loss(
    observed: NDArray[Any],
    probabilities: NDArray[Any],
    weights: Floats | None,
    squared: bool,
    sum_tolerance: float,
    n_threads: int,
) -> float: ...
