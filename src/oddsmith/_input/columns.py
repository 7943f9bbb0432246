"""Read one column, from any library, as an array of numbers or as a factor."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.factors import (
    Factor,
    declared_factor,
    factor_of_fixed_text,
    factor_of_objects,
    is_missing,
    sorted_factor,
)
from oddsmith._kernels.arrow import read_vector
from oddsmith._kernels.columns import are_complete
from oddsmith._kernels.libraries import library_of as library_of
from oddsmith._kernels.libraries import library_of_class

# An array is 1-D and holds booleans, integers or floats, with NaN for a missing value.
Column: TypeAlias = "NDArray[Any] | Factor"

# By name, which is much quicker to test than a type. polars cannot export every other type.
PLAIN_POLARS_TYPES = frozenset(
    [f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)]
) | {"Boolean", "String"}


class _LargeIntegers(Factor):
    """Integers with gaps, which floats would round. Without the gaps they are numbers again."""


@lru_cache(maxsize=256)
def _series_reader(own: type) -> Callable[[Any, str], Column] | None:
    """Return the reader for a frame library's class of vectors."""
    library = library_of_class(own)
    if library == "pyarrow":
        return _from_arrow if hasattr(own, "null_count") else None
    if hasattr(own, "columns") or not hasattr(own, "dtype"):
        return None
    return {"pandas": _from_pandas, "polars": _from_polars}.get(library)


def is_series(values: Any) -> bool:
    return _series_reader(type(values)) is not None  # type: ignore[arg-type]


def read_column(values: Any, name: str) -> Column:
    """Read a vector, or a table with one column. Numbers are not copied."""
    if type(values) is not np.ndarray:
        if reader := _series_reader(type(values)):  # type: ignore[arg-type]
            return reader(values, name)
        if isinstance(values, Factor):
            return values
        if isinstance(values, list | tuple) and values and isinstance(values[0], str):
            return factor_of_objects(values, name)
        library = library_of(values)
        if library == "narwhals":
            return read_column(values.to_native(), name)
        if library == "scipy":
            raise TypeError(f"{name} must be a dense vector, not a sparse array")
        if library and len(getattr(values, "shape", ())) == 2:
            _check_one_column(values.shape, name)
            return read_column(_only_column(values, library), name)
        if isinstance(values, np.ma.MaskedArray):
            return _with_missing(read_column(values.data, name), np.ma.getmaskarray(values).ravel())
        values = as_array(values, name)
    if values.ndim != 1:
        _check_one_column(values.shape, name)
        values = values[:, 0]
    kind = values.dtype.kind
    if kind in "biuf":
        return values  # type: ignore[no-any-return]
    if kind in "US":
        return factor_of_fixed_text(values, name)
    if kind in "OT":
        return _from_objects(values if kind == "O" else values.tolist(), name)
    raise unsupported(name, values.dtype)


def as_array(values: Any, name: str) -> NDArray[Any]:
    """`np.asarray`, except that text beside numbers, and huge integers, stay as they are."""
    if values is None or isinstance(values, str | bytes | Mapping | Set):
        shown = repr(values) if isinstance(values, str | None) else f"a {type(values).__name__}"
        raise TypeError(f"{name} must hold a value for each row, not {shown}")
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths") from None
    return np.array(values, object) if array.dtype.kind in "US" or _is_large(array) else array


def _is_large(numbers: Any) -> bool:
    """Say whether converting to these floats may have merged distinct integers."""
    if numbers.dtype != np.float64 or are_complete([numbers.ravel()], 1, 2.0**53):
        return False
    return bool((np.abs(numbers) >= 2.0**53).any())


def unsupported(name: str, dtype: Any) -> TypeError:
    timed = any(word in str(dtype).lower() for word in ("date", "time", "duration", "period"))
    advice = "; convert it to a number in the unit you want, such as days" if timed else ""
    return TypeError(f"{name} has type {dtype}, which is neither real numbers nor labels{advice}")


def length(column: Column) -> int:
    return len(column.codes if isinstance(column, Factor) else column)


def take(column: Column, rows: NDArray[np.intp]) -> Column:
    if not isinstance(column, Factor):
        return column[rows]
    codes, levels = column.codes[rows], column.levels
    if type(column) is _LargeIntegers and codes.min(initial=0) >= 0:
        return np.array(levels, np.int64 if levels[-1] < 2**63 else np.uint64)[codes]
    return column._replace(codes=codes)


def missing_rows(column: Column) -> NDArray[np.bool_] | None:
    """Mark the missing values, or return None if there are none."""
    if isinstance(column, Factor):
        return column.codes < 0 if column.codes.min(initial=0) < 0 else None
    if column.dtype.kind != "f":
        return None
    marks: NDArray[np.bool_] = np.isnan(column)
    return marks if np.count_nonzero(marks) else None


def refuse_missing(column: Column, name: str, advice: str = "") -> None:
    marks = None if are_complete([column]) else missing_rows(column)
    if marks is not None:
        raise ValueError(
            f"{name} has a missing value (NaN or null) in row {marks.argmax()}{advice}"
        )


def _check_one_column(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or shape[1] != 1:
        raise ValueError(f"{name} must hold one value for each row, but has shape {shape}")


def _only_column(table: Any, library: str) -> Any:
    if library == "pandas":
        return table.iloc[:, 0]
    return table.to_series(0) if library == "polars" else table.column(0)


def _with_missing(column: Column, marks: NDArray[np.bool_]) -> Column:
    if not marks.any():
        return column
    if isinstance(column, Factor):
        return Factor(np.where(marks, np.int32(-1), column.codes), column.levels)
    if column.dtype.kind == "b":
        return Factor(np.where(marks, np.int32(-1), column), (False, True))
    if column.dtype.kind != "f" and max(-int(column.min()), int(column.max())) > 2**53:
        distinct, codes = np.unique(column, return_inverse=True)
        return _LargeIntegers(*declared_factor(np.where(marks, -1, codes), distinct.tolist()))
    return np.where(marks, np.nan, column)


def _from_objects(items: Collection[Any], name: str) -> Column:
    if isinstance(items, np.ndarray) and len(items) and type(items[0]) is str:
        return factor_of_objects(items, name)
    first = next((item for item in items if not is_missing(item)), 0.0)
    if isinstance(first, date | time | timedelta | complex | np.datetime64 | np.timedelta64):
        raise unsupported(name, type(first).__name__)
    if isinstance(first, Real | Decimal | np.bool_):
        kinds = set(map(type, items))
        kinds = {kind for kind in kinds if kind.__name__ not in ("NoneType", "NAType")}
        if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
            return _from_number_objects(items, name)
    return factor_of_objects(items, name)


def _from_number_objects(items: Collection[Any], name: str) -> Column:
    marks = np.fromiter(map(is_missing, items), np.bool_, len(items))
    present = [item for item in items if not is_missing(item)]
    numbers = np.array(present)
    if numbers.dtype.kind == "O":
        try:
            numbers = numbers.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} holds a number too large for float64") from None
    if _is_large(numbers) and np.isfinite(numbers).all():
        numbers = _without_rounding(present, numbers, name)
    column = np.zeros(len(items), numbers.dtype)
    column[~marks] = numbers
    return _with_missing(column, marks)


def _without_rounding(items: list[Any], floats: NDArray[Any], name: str) -> NDArray[Any]:
    """Keep whole numbers exact, since they may be identifiers."""
    whole = list(map(int, items))
    if whole != items or whole == floats.tolist():
        return floats
    try:
        return np.array(whole, np.int64 if max(whole) < 2**63 else np.uint64)
    except OverflowError:
        raise ValueError(
            f"{name} holds integers of over 64 bits, which float64 cannot hold exactly; convert "
            "identifiers to text, or numbers to floats to accept rounding"
        ) from None


def _from_pandas(series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        values: NDArray[Any] = series.to_numpy()
        return values if dtype.kind in "biuf" else read_column(values, name)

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
        return read_column(array.to_dense(), name)
    if dtype.kind in "biuf":
        filled = array.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type(0))
        return _with_missing(filled, array.isna())
    raise unsupported(name, dtype)


def from_arrow_parts(parts: Any) -> Column:
    """Finish a column that the Arrow kernel has read."""
    if type(parts) is not tuple:
        return parts  # type: ignore[no-any-return]
    return Factor(*parts) if type(parts[1]) is tuple else _with_missing(*parts)


def _from_polars(series: Any, name: str) -> Column:
    kind = type(dtype := series.dtype).__name__
    if kind in PLAIN_POLARS_TYPES:
        return from_arrow_parts(read_vector(series))
    if kind == "Categorical":
        return _from_polars(series.cast(str), name)
    if kind in ("Decimal", "Null"):
        floats = _from_polars(series.cast(float), name)
        return _from_objects(series.to_list(), name) if _is_large(floats) else floats
    if kind == "Enum":
        codes = series.to_physical()
        codes = (codes.cast(int).fill_null(-1) if series.null_count() else codes).to_numpy()
        return declared_factor(codes, dtype.categories.to_list())
    if kind in ("Object", "Binary", "Int128", "UInt128"):
        return read_column(series.to_list(), name)
    raise unsupported(name, dtype)


def _from_arrow(array: Any, name: str) -> Column:
    if (parts := read_vector(array)) is not None:
        return from_arrow_parts(parts)

    import pyarrow as pa

    if pa.types.is_decimal(array.type) or pa.types.is_null(array.type):
        floats = _from_arrow(array.cast(pa.float64()), name)
        return _from_objects(array.to_pylist(), name) if _is_large(floats) else floats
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
