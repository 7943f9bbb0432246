"""A model matrix as blocks of columns, side by side, each in its natural storage."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csc_array

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]


class Codes(NamedTuple):
    """Indicator columns: row i holds `values[i]` (or 1) in column `codes[i]`; -1 is no column."""

    codes: NDArray[np.int32]
    n_columns: int
    values: Floats | None = None


# Dense blocks are 2-D, aligned, native float32 or float64, with any strides. Sparse blocks hold
# float64 values with sorted, distinct, in-range row indices. Only `prepare(keep_rows=True)` gives
# a CSR block.
Block: TypeAlias = "NDArray[np.floating[Any]] | csc_array | Codes"


class Matrix(NamedTuple):
    """The predictors' columns. The intercept is not among them."""

    blocks: tuple[Block, ...]
    n_rows: int
    n_columns: int
