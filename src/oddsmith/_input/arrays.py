"""Read a dense or sparse array of predictors as one block."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import library_of, read_column
from oddsmith._input.objects import as_array, unsupported
from oddsmith._input.vectors import as_float64, float_vector
from oddsmith._kernels.columns import exact_singles, is_kernel_ready
from oddsmith._matrix import Codes, Matrix

if TYPE_CHECKING:
    from scipy.sparse import csc_array

# Up to this many integers are converted sooner at once than in bands.
FEW_INTEGERS = 2**18


def array_matrix(X: Any, name: str, keep_rows: bool = False, n_threads: int = 1) -> Matrix:
    """Wrap an array. A vector is one column; masked values become NaN. Values are not scanned."""
    block: NDArray[Any] | csc_array
    if type(X) is not np.ndarray and library_of(X) == "scipy":
        from oddsmith._input.sparse import canonical_sparse

        block = canonical_sparse(X, name, keep_rows)
    else:
        block = dense_block(X, name, n_threads)
    n_rows, n_columns = block.shape
    return Matrix((block,) if n_columns else (), n_rows, n_columns)


def for_solvers(matrix: Matrix) -> Matrix:
    """Convert a matrix from `Recipe.matrix(..., once=True)`, if it is still the user's array."""
    only = matrix.blocks[0] if len(matrix.blocks) == 1 else None
    if only is None or type(only) is Codes or (type(only) is np.ndarray and is_kernel_ready(only)):
        return matrix
    return array_matrix(only, "X")


def is_plain_array(X: Any) -> bool:
    """Say whether X is a 2-D NumPy, CSR or CSC array that a product should read as it is."""
    if type(X) is np.ndarray:
        return X.ndim == 2 and (
            is_kernel_ready(X) or (X.size > FEW_INTEGERS and X.dtype.kind in "biu")
        )
    is_compressed = library_of(X) == "scipy" and getattr(X, "format", None) in ("csr", "csc")
    return is_compressed and len(X.shape) == 2 and X.dtype.kind in "biuf"


def dense_block(X: Any, name: str, n_threads: int = 1) -> NDArray[Any]:
    if type(X) is not np.ndarray:
        if isinstance(X, np.ma.MaskedArray):
            block = dense_block(X.filled(0), name)
            marks = np.ma.getmaskarray(X).reshape(block.shape)
            return np.where(marks, np.nan, block) if marks.any() else block
        X = as_array(X, name)
    array: NDArray[Any] = X[:, None] if X.ndim == 1 else X
    if array.ndim != 2:
        raise ValueError(f"{name} must have rows and columns, but has shape {array.shape}")
    if is_kernel_ready(array):
        return array
    if array.dtype.kind in "biuf":
        singles = exact_singles(array, n_threads)
        return as_float64(array, name) if singles is None else singles
    if array.dtype.kind not in "OUST":
        raise unsupported(name, array.dtype)
    block = np.empty(array.shape, order="F")
    for j in range(array.shape[1]):
        title = f"column {j} of {name}"
        block[:, j] = float_vector(read_column(array[:, j], title), title)
    return block


def incomplete_rows(matrix: Matrix) -> NDArray[np.bool_]:
    """Mark the rows of an array's matrix that hold NaN."""
    marks = np.zeros(matrix.n_rows, np.bool_)
    block: Any
    for block in matrix.blocks:
        if isinstance(block, np.ndarray):
            marks |= np.isnan(block).any(axis=1)
        else:
            marks[block.indices[np.isnan(block.data)]] = True
    return marks
