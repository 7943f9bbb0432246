"""Checked numeric vectors."""

from __future__ import annotations

from typing import Any, Literal, NoReturn

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import Column, read_column
from oddsmith._input.factors import Factor, recode
from oddsmith._kernels.columns import all_at_least, are_complete, exact_floats
from oddsmith._kernels.libraries import unequal_indexes
from oddsmith._matrix import Floats

DROP_HINT = "; missing='drop' leaves such rows out"
_FLOAT64 = np.dtype(np.float64)


def numeric_vector(values: Any, name: str, n_rows: int | None = None) -> Floats:
    """Return `values` as finite, contiguous float64, without a copy if they already are."""
    vector = float_vector(read_column(values, name), name)
    if n_rows is not None:
        check_length(len(vector), n_rows, name)
    check_finite(vector, name)
    return vector


def weight_vector(values: Any, n_rows: int) -> Floats:
    """Return weights that are finite, not negative and not all zero."""
    weights = numeric_vector(values, "weights", n_rows)
    check_weights(weights)
    return weights


def check_aligned(**inputs: Any) -> None:
    """Refuse pandas objects whose indexes differ, since rows are paired by position."""
    for first, name in unequal_indexes(inputs):
        expected, index = inputs[first].index, inputs[name].index
        check_length(len(index), len(expected), name)
        pairs = zip(expected.tolist(), index.tolist(), strict=True)
        row = next((i for i, (a, b) in enumerate(pairs) if repr(a) != repr(b)), None)
        if row is not None:
            raise ValueError(
                f"{first} and {name} have different pandas indexes, first in row {row}; "
                "align them, or pass .to_numpy() to pair the rows by position"
            )


def float_vector(column: Column, name: str) -> Floats:
    """Convert a column to contiguous float64, with NaN where a value is missing."""
    if not isinstance(column, Factor):
        return as_float64(column, name)
    codes, levels = column
    is_label = recode(codes, [not isinstance(level, int | float) for level in levels]) == 1
    if is_label.any():
        row = is_label.argmax()
        raise TypeError(f"{name} must be numeric, but holds {levels[codes[row]]!r} in row {row}")
    numbers = [level if isinstance(level, int | float) else 0 for level in levels]
    return np.append(as_float64(np.array(numbers), name), np.nan)[codes]


def as_float64(array: NDArray[Any], name: str) -> Floats:
    """Convert real numbers to aligned, contiguous (C or Fortran) float64, unless that rounds."""
    dtype = array.dtype
    if dtype is _FLOAT64 and (flags := array.flags).c_contiguous and flags.aligned:
        return array
    order: Literal["C", "F"] = "F" if array.ndim == 2 and array.flags.f_contiguous else "C"
    if dtype.itemsize < 8 or (dtype.kind == "f" and dtype.itemsize == 8):
        floats = np.asarray(array, np.float64, order)
        return floats if floats.flags.aligned else floats.copy()
    if (exact := exact_floats(array)) is not None:
        return exact
    with np.errstate(over="ignore", invalid="ignore"):
        floats = np.asarray(array, np.float64, order)
        if dtype.kind in "iu" and max(-floats.min(initial=0), floats.max(initial=0)) < 2**53:
            return floats
        rounded = (floats.astype(dtype) != array) & (floats == floats)
    if rounded.any():
        place = np.unravel_index(rounded.argmax(), rounded.shape)
        column = f", column {place[1]}" if len(place) == 2 else ""
        raise ValueError(
            f"{name} holds {array[place]!s} in row {place[0]}{column}, which float64 cannot hold "
            "exactly; subtract a baseline, or convert it with .astype(float) to accept rounding"
        )
    return floats


def check_length(length: int, n_rows: int, name: str) -> None:
    if length != n_rows:
        raise ValueError(f"{name} has {length:,} rows, but {n_rows:,} were expected")


def _passes_quickly(values: NDArray[Any], floor: float) -> bool:
    flags = values.flags
    is_plain = values.dtype is _FLOAT64 and flags.c_contiguous and flags.aligned
    return is_plain and all_at_least(values, floor)


def first_non_finite(values: NDArray[Any]) -> int | None:
    if are_complete([values]):
        return None
    finite = np.isfinite(values)
    return None if np.count_nonzero(finite) == len(values) else int(finite.argmin())


def check_finite(values: NDArray[Any], name: str, rows: NDArray[np.intp] | None = None) -> None:
    """Refuse NaN and infinities. `rows` holds the row numbers that the user knows."""
    row = first_non_finite(values)
    if row is not None:
        refuse_value(values[row], name, row if rows is None else rows[row])


def refuse_value(value: float, name: str, row: int, if_missing: str = "") -> NoReturn:
    what = "a missing value (NaN or null)" if value != value else f"an infinite value ({value})"
    raise ValueError(f"{name} has {what} in row {row}{if_missing * bool(value != value)}")


def check_not_negative(values: Floats, name: str, rows: NDArray[np.intp] | None = None) -> None:
    if not _passes_quickly(values, 0) and values.min(initial=0) < 0:
        row = (values < 0).argmax()
        raise ValueError(
            f"{name} must not be negative, but holds {values[row]} in row "
            f"{row if rows is None else rows[row]}"
        )


def check_weights(weights: Floats, rows: NDArray[np.intp] | None = None) -> None:
    check_not_negative(weights, "weights", rows)
    if len(weights) and not (weights[0] or weights.any()):
        raise ValueError("weights are all zero")
