from typing import Any

import numpy as np
from numpy.typing import NDArray

def hash_rows(blocks: list[NDArray[Any]], keys: NDArray[np.uint64], n_threads: int) -> int: ...
