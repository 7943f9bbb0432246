from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

def number_fixed_strings(
    data: NDArray[np.uint8], width: int, n: int
) -> tuple[NDArray[np.int32], list[bytes]]: ...
def number_objects(values: Collection[Any]) -> tuple[NDArray[np.int32], list[Any]]: ...
def renumber(
    codes: NDArray[np.int32], new_codes: NDArray[np.int32], out: NDArray[np.int32]
) -> NDArray[np.int32]: ...
def sort_levels(codes: NDArray[np.int32], values: list[Any]) -> tuple[Any, ...]: ...
def used_levels(codes: NDArray[np.int32], n_levels: int) -> NDArray[np.bool_] | None: ...
def count_pairs(
    rows: NDArray[np.int32],
    columns: NDArray[np.int32],
    weights: NDArray[np.float64] | None,
    n_rows: int,
    n_columns: int,
) -> NDArray[np.float64]: ...
