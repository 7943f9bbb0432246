import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from oddsmith._matrix import Floats, Indices

def by_rows(block: csc_array, n_threads: int) -> tuple[Indices, NDArray[np.int32], Floats]: ...
