from typing import Any

import numpy as np
from numpy.typing import NDArray

def all_at_least(values: NDArray[np.float64], floor: float) -> bool: ...
def split_two_values(y: NDArray[Any]) -> tuple[NDArray[np.bool_], tuple[Any, Any]] | None: ...
def number_strings(
    data: NDArray[np.uint8], offsets: NDArray[np.int64] | None, width: int, n: int
) -> tuple[NDArray[np.int32], NDArray[np.intp]]: ...
