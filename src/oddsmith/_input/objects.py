"""Turn Python objects and NumPy's text into a column, and mark a column's gaps."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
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
)
from oddsmith._kernels.columns import are_complete

# An array is 1-D and holds booleans, integers or floats, with NaN for a missing value.
Column: TypeAlias = "NDArray[Any] | Factor"


class LargeIntegers(Factor):
    """Integers with gaps, which floats would round. Without the gaps they are numbers again."""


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
    return np.array(values, object) if array.dtype.kind in "US" or is_large(array) else array


def is_large(numbers: Any) -> bool:
    """Say whether converting to these floats may have merged distinct integers."""
    if numbers.dtype != np.float64 or are_complete([numbers.ravel()], 1, 2.0**53):
        return False
    return bool((np.isfinite(numbers) & (np.abs(numbers) >= 2.0**53)).any())


def unsupported(name: str, dtype: Any) -> TypeError:
    timed = any(word in str(dtype).lower() for word in ("date", "time", "duration", "period"))
    advice = "; convert it to a number in the unit you want, such as days" if timed else ""
    return TypeError(f"{name} has type {dtype}, which is neither real numbers nor labels{advice}")


def from_labels(values: NDArray[Any], name: str) -> Column:
    """Read a vector whose dtype is not a number's."""
    kind = values.dtype.kind
    if kind in "US":
        return factor_of_fixed_text(values, name)
    if kind in "OT":
        return from_objects(values if kind == "O" else values.tolist(), name)
    raise unsupported(name, values.dtype)


def with_missing(column: Column, marks: NDArray[np.bool_]) -> Column:
    if not marks.any():
        return column
    if isinstance(column, Factor):
        return Factor(np.where(marks, np.int32(-1), column.codes), column.levels)
    if column.dtype.kind == "b":
        return Factor(np.where(marks, np.int32(-1), column), (False, True))
    if column.dtype.kind != "f" and max(-int(column.min()), int(column.max())) > 2**53:
        distinct, codes = np.unique(column, return_inverse=True)
        return LargeIntegers(*declared_factor(np.where(marks, -1, codes), distinct.tolist()))
    return np.where(marks, np.nan, column)


def from_objects(items: Collection[Any], name: str) -> Column:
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
    if is_large(numbers) and np.isfinite(numbers).all():
        numbers = _without_rounding(present, numbers, name)
    column = np.zeros(len(items), numbers.dtype)
    column[~marks] = numbers
    return with_missing(column, marks)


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
