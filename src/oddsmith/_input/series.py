"""Read a vector of pandas, polars or pyarrow as a column."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.factors import Factor, declared_factor, sorted_factor
from oddsmith._input.objects import (
    Column,
    from_labels,
    from_objects,
    is_large,
    unsupported,
    with_missing,
)
from oddsmith._kernels.arrow import read_vector
from oddsmith._kernels.libraries import library_of_class

# By name, which is much quicker to test than a type. polars cannot export every other type.
PLAIN_POLARS_TYPES = frozenset(
    [f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)]
) | {"Boolean", "String"}


@lru_cache(maxsize=256)
def series_reader(own: type) -> Callable[[Any, str], Column] | None:
    """Return the reader for a frame library's class of vectors."""
    library = library_of_class(own)
    if library == "pyarrow":
        return _from_arrow if hasattr(own, "null_count") else None
    if hasattr(own, "columns") or not hasattr(own, "dtype"):
        return None
    return {"pandas": _from_pandas, "polars": _from_polars}.get(library)


def is_series(values: Any) -> bool:
    return series_reader(type(values)) is not None  # type: ignore[arg-type]


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        values: NDArray[Any] = series.to_numpy()
        return values if dtype.kind in "biuf" else from_labels(values, name)

    array = getattr(series, "array", series)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__(), name)

    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        return declared_factor(array.codes, dtype.categories.tolist())
    if isinstance(dtype, pd.StringDtype):
        codes, distinct = array.factorize()
        return sorted_factor(codes, distinct.tolist(), name)
    if isinstance(dtype, pd.SparseDtype):
        values = array.to_dense()
        return values if values.dtype.kind in "biuf" else from_labels(values, name)
    if dtype.kind in "biuf":
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return with_missing(filled, array.isna())
    raise unsupported(name, dtype)


def from_arrow_parts(parts: Any) -> Column:
    """Finish a column that the Arrow kernel has read."""
    if type(parts) is not tuple:
        return parts  # type: ignore[no-any-return]
    return Factor(*parts) if type(parts[1]) is tuple else with_missing(*parts)


def _from_polars(series: Any, name: str) -> Column:
    kind = type(dtype := series.dtype).__name__
    if kind in PLAIN_POLARS_TYPES:
        return from_arrow_parts(read_vector(series))
    if kind == "Categorical":
        return _from_polars(series.cast(str), name)
    if kind in ("Decimal", "Null"):
        floats = _from_polars(series.cast(float), name)
        return from_objects(series.to_list(), name) if is_large(floats) else floats
    if kind == "Enum":
        codes = series.to_physical()
        codes = (codes.cast(int).fill_null(-1) if series.null_count() else codes).to_numpy()
        return declared_factor(codes, dtype.categories.to_list())
    if kind in ("Object", "Binary", "Int128", "UInt128"):
        return from_objects(series.to_list(), name)
    raise unsupported(name, dtype)


def _from_arrow(array: Any, name: str) -> Column:
    if (parts := read_vector(array)) is not None:
        return from_arrow_parts(parts)

    import pyarrow as pa

    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        floats = _from_arrow(array.cast(pa.float64()), name)
        return from_objects(array.to_pylist(), name) if is_large(floats) else floats
    if not pa.types.is_dictionary(array.type):
        raise unsupported(name, array.type)
    if isinstance(array, pa.ChunkedArray):
        if any(chunk.dictionary.null_count for chunk in array.chunks):  # Arrow cannot join these.
            values = array.to_pylist()
            return sorted_factor(np.arange(len(values)), values, name)
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    codes = array.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    values = array.dictionary.to_pylist()
    # Arrow gives a dictionary's order a meaning only when it is marked as ordered.
    if array.type.ordered and None not in values and len(set(values)) == len(values):
        return declared_factor(codes, values)
    return sorted_factor(codes, values, name)
