"""Categorical values as integer codes into a tuple of levels."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._kernels.columns import split_two_values
from oddsmith._kernels.labels import (
    number_fixed_strings,
    number_objects,
    renumber,
    sort_levels,
    used_levels,
)


class Factor(NamedTuple):
    """Row i holds `levels[codes[i]]`; the code -1 is a missing value."""

    codes: NDArray[np.int32]
    levels: tuple[Any, ...]


def plain(value: Any) -> Any:
    """Return a NumPy scalar as the Python value it stands for, and a bin of `pd.cut` as text."""
    if type(value).__name__ == "Interval":
        return str(value)
    if isinstance(value, np.longdouble) and float(value) == value:
        return float(value)
    return value.item() if isinstance(value, np.generic) else value


def is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves; pandas' NA refuses to be compared.
    return value is None or type(value).__name__ == "NAType" or _differs_from_itself(value)


def _differs_from_itself(value: Any) -> bool:
    return not isinstance(value, np.ndarray) and bool(value != value)


def listed(values: Sequence[Any], limit: int = 6) -> str:
    """Show the first few values, for a message."""
    shown = ", ".join(map(repr, values[:limit]))
    return shown if len(values) <= limit else f"{shown}, ... ({len(values):,} in all)"


def values_of(factor: Factor) -> NDArray[np.object_]:
    """Return each row's level, for a factor with no missing values."""
    return np.fromiter(factor.levels, object, len(factor.levels))[factor.codes]


def recode(codes: NDArray[Any], new_codes: Sequence[int] | NDArray[Any]) -> NDArray[np.int32]:
    """Replace each code c by `new_codes[c]`, and keep -1."""
    codes = np.ascontiguousarray(codes, np.int32)
    return renumber(codes, np.array(new_codes, np.int32), np.empty(len(codes), np.int32))


def declared_factor(codes: NDArray[Any], levels: Sequence[Any]) -> Factor:
    return Factor(np.ascontiguousarray(codes, np.int32), tuple(map(plain, levels)))


def sorted_factor(codes: NDArray[Any], values: list[Any], name: str) -> Factor:
    """Make a factor from codes into `values`, which come in any order and may be missing.

    It takes over `codes` if they are int32 and can be written to.
    """
    if not {str}.issuperset(map(type, values)):
        values = [None if is_missing(value) else plain(value) for value in values]
    own = codes if codes.dtype == np.int32 and codes.flags.writeable else codes.astype(np.int32)
    try:
        return Factor(own, sort_levels(own, values))
    except TypeError:
        present = np.flatnonzero(recode(codes, [-(value is None) for value in values]) == 0)
        kinds = recode(codes[present], [isinstance(value, str) for value in values])
        first, other = present[0], present[np.argmax(kinds != kinds[0]) or -1]
        raise TypeError(
            f"{name} mixes values that have no common order: {values[codes[first]]!r} in row "
            f"{first} and {values[codes[other]]!r} in row {other}; give them one type"
        ) from None


def factor_of_objects(values: Collection[Any], name: str) -> Factor:
    try:
        codes, distinct = number_objects(values)
    except TypeError as error:
        raise TypeError(f"{name} must hold one number or label in each row ({error})") from None
    return sorted_factor(codes, distinct, name)


def factor_of_fixed_text(values: NDArray[Any], name: str) -> Factor:
    data = np.ascontiguousarray(values).view(np.uint8)
    codes, distinct = number_fixed_strings(data, values.itemsize, len(values))
    return sorted_factor(codes, np.frombuffer(b"".join(distinct), values.dtype).tolist(), name)


def as_factor(column: NDArray[Any] | Factor) -> Factor:
    """Treat each distinct number as a level."""
    if isinstance(column, Factor):
        return column
    if column.dtype.kind == "b":
        return Factor(column.astype(np.int32), (False, True))
    if split := split_two_values(column):
        return Factor(split[0].astype(np.int32), split[1])
    if len(column):
        low, high = float(column.min()), float(column.max())
        if low > -(2**31) and high < 2**31 and high - low < min(2 * len(column), 2**16):
            whole = column.astype(np.int32)
            if column.dtype.kind != "f" or np.array_equal(whole, column):
                whole -= int(low)
                span = np.arange(int(low), int(high) + 1).astype(column.dtype)
                return without_unused(Factor(whole, _plain_levels(span)))
    distinct, codes = np.unique(column, return_inverse=True)
    if len(distinct) and distinct[-1] != distinct[-1]:
        distinct = distinct[:-1]
        codes[codes == len(distinct)] = -1
    return Factor(codes.astype(np.int32), _plain_levels(distinct))


def _plain_levels(numbers: NDArray[Any]) -> tuple[Any, ...]:
    return tuple(map(plain, numbers) if numbers.itemsize > 8 else numbers.tolist())


def without_unused(factor: Factor) -> Factor:
    """Drop the levels that no row has."""
    codes, levels = factor
    seen = used_levels(np.ascontiguousarray(codes), len(levels))
    if seen is None:
        return factor
    return Factor(recode(codes, np.cumsum(seen) - 1), tuple(compress(levels, seen)))


def match_levels(factor: Factor, levels: tuple[Any, ...], name: str) -> Factor:
    """Recode a complete factor to a model's levels, and refuse any that the model never saw."""
    if factor.levels is levels or factor.levels == levels:
        return Factor(factor.codes, levels)
    code_of = {level: code for code, level in enumerate(levels)}
    new_codes = [code_of.get(level, -1) for level in factor.levels]
    codes = recode(factor.codes, new_codes)
    if -1 in new_codes and codes.min(initial=0) < 0:
        row = codes.argmin()
        raise ValueError(
            f"{name} has the unseen level {factor.levels[factor.codes[row]]!r} in row {row}; "
            f"the model knows {listed(levels)}"
        )
    return Factor(codes, levels)
