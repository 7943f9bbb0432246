from typing import Any

import numpy as np
from numpy.typing import NDArray

def all_at_least(values: NDArray[np.float64], floor: float) -> bool: ...
def split_two_values(y: NDArray[Any]) -> tuple[NDArray[np.bool_], tuple[Any, Any]] | None: ...
