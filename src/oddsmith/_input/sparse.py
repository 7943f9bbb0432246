"""Turn any SciPy sparse array into canonical float64 CSC.

SciPy's own routines trust the index arrays, so these are checked before any of them runs.
"""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oddsmith._input.objects import unsupported
from oddsmith._input.vectors import as_float64


def canonical_sparse(X: Any, name: str, keep_rows: bool = False) -> sparse.csc_array:
    """Return a new CSC array, which shares the caller's buffers where they are already right.

    With `keep_rows`, a CSR array stays one.
    """
    if X.ndim != 2:
        raise ValueError(f"{name} must have two dimensions, but has shape {X.shape}")
    if X.dtype.kind not in "biuf":
        raise unsupported(name, X.dtype)
    if X.format == "lil":
        if len(X.rows) != X.shape[0] or list(map(len, X.rows)) != list(map(len, X.data)):
            _corrupt(name, "its rows and data differ in length")
        X = X.tocsr()
    elif X.format == "dia":
        X = sparse.dia_array((X.data, X.offsets), shape=X.shape).tocoo()
    elif X.format == "dok":
        X = X.tocoo()

    result = _checked(X, name)
    if not (keep_rows and X.format == "csr"):
        result = result.tocsc()
    # The object is new, so this scans the indices and does not trust a cached flag.
    if not result.has_canonical_format:
        result = result.copy()
        result.sum_duplicates()
    result.data = as_float64(result.data, name)
    return result  # type: ignore[no-any-return]


def _checked(X: Any, name: str) -> Any:
    """Rebuild a COO, CSR, CSC or BSR array from checked parts."""
    # Duplicates add up, which could overflow a small integer; booleans stay true.
    values = X.data if X.dtype.kind == "b" else as_float64(X.data, f"{name}.data")
    if values.ndim != (3 if X.format == "bsr" else 1):
        _corrupt(name, f"its data has shape {values.shape}")
    if X.format == "coo":
        row, col = (
            _indices(indices, len(values), size, name)
            for indices, size in zip((X.row, X.col), X.shape, strict=True)
        )
        return sparse.coo_array((values, (row, col)), shape=X.shape)

    n_major, n_minor = X.shape[::-1] if X.format == "csc" else X.shape
    if X.format == "bsr":
        n_major, n_minor = n_major // values.shape[1], n_minor // values.shape[2]
    indptr = _indices(X.indptr, n_major + 1, min(len(values), len(X.indices)) + 1, name)
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        _corrupt(name, "its indptr does not rise from 0")
    n_stored = int(indptr[-1])
    indices = _indices(X.indices[:n_stored], n_stored, n_minor, name)
    parts = np.ascontiguousarray(values[:n_stored]), indices, indptr
    return getattr(sparse, f"{X.format}_array")(parts, shape=X.shape)


def _indices(indices: NDArray[Any], length: int, limit: int, name: str) -> NDArray[Any]:
    if indices.dtype.kind not in "iu" or indices.shape != (length,):
        _corrupt(name, f"an index array is {indices.dtype} {indices.shape}, not {length} integers")
    dtype, unsigned = (np.int32, np.uint32) if indices.dtype == np.int32 else (np.int64, np.uint64)
    indices = np.require(indices, dtype, ["C", "A"])
    # Read as unsigned, a negative index is larger than any valid one.
    if length and int(indices.view(unsigned).max()) >= min(limit, np.iinfo(dtype).max + 1):
        bad = indices[(indices < 0) | (indices >= limit)][0]
        _corrupt(name, f"it holds the index {bad}, outside 0 to {limit - 1}")
    return indices


def _corrupt(name: str, reason: str) -> NoReturn:
    raise ValueError(f"{name} is a corrupt sparse array: {reason}")
