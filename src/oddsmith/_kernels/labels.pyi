from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_arrow_strings(column: Any) -> tuple[NDArray[np.int32], list[Any]]: ...
def number_fixed_strings(
    data: NDArray[np.uint8], width: int, n: int
) -> tuple[NDArray[np.int32], list[bytes]]: ...
def number_objects(values: Collection[Any]) -> tuple[NDArray[np.int32], list[Any]]: ...
