import numpy as np
from numpy.typing import NDArray

from oddsmith._matrix import Indices

def rows_with(codes: NDArray[np.int32], wanted: int) -> NDArray[np.bool_]: ...
def rows_by_code(codes: NDArray[np.int32], n_codes: int) -> tuple[Indices, Indices]: ...
