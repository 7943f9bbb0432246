"""A user's series, checked, sorted, and with its repeated positions merged."""

from __future__ import annotations

import datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import read_column
from oddsmith._input.vectors import (
    check_aligned,
    check_finite,
    check_length,
    float_vector,
    numeric_vector,
    refuse_value,
    weight_vector,
)
from oddsmith._kernels.columns import all_at_least
from oddsmith._kernels.trend_squared import ones
from oddsmith._matrix import Floats, Indices


class Points(NamedTuple):
    """Strictly rising positions, with the mean response and the total weight at each."""

    x: Floats
    y: Floats
    weights: Floats

    def take(self, chosen: NDArray[np.bool_]) -> Points:
        return self if chosen.all() else Points(*(part[chosen] for part in self))


class Clock(NamedTuple):
    """Times become numbers: how many of `unit` they lie after `origin`."""

    origin: np.datetime64 | np.timedelta64
    unit: np.timedelta64


class Series(NamedTuple):
    """`x` is as given, and `scatter` is the weighted sum of squares about each point's mean.

    That and `point_of_row` are None if the rows are the points.
    """

    points: Points
    x: NDArray[Any]
    clock: Clock | None
    point_of_row: Indices | None
    scatter: Floats | None

    def by_row(self, values: Floats) -> Floats:
        return values if self.point_of_row is None else values[self.point_of_row]


def read_series(y: Any, x: Any, weights: Any, missing: str) -> Series:
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    if x is not None or weights is not None:
        check_aligned(y=y, x=x, weights=weights)
    values = float_vector(read_column(y, "y"), "y")
    n = len(values)
    if not n:
        raise ValueError("y has no rows")
    counts = ones(n) if weights is None else weight_vector(weights, n)
    if not all_at_least(values, -np.inf):
        absent = np.isnan(values)
        if missing == "raise" and absent.any():
            raise ValueError(
                f"y has a missing value (NaN or null) in row {absent.argmax()}; "
                "missing='drop' treats such rows as gaps"
            )
        values, counts = np.where(absent, 0, values), np.where(absent, 0, counts)
        check_finite(values, "y")

    if x is None:
        given = np.arange(float(n))
        return Series(Points(given, values, counts), given, None, None, None)
    given = read_positions(x).copy()
    check_length(len(given), n, "x")
    clock = _clock_of(given) if given.dtype.kind in "mM" else None
    positions = as_numbers(given, clock)
    if (positions[1:] > positions[:-1]).all():
        return Series(Points(positions, values, counts), given, clock, None, None)
    distinct, point = np.unique(positions, return_inverse=True)
    totals = np.bincount(point, counts)
    shares = counts / np.where(totals > 0, totals, 1)[point]
    means = np.bincount(point, shares * values)
    scatter = np.bincount(point, counts * (values - means[point]) ** 2)
    return Series(Points(distinct, means, totals), given, clock, point, scatter)  # type: ignore[arg-type]


def read_positions(x: Any) -> NDArray[Any]:
    """Return finite numbers, or times (in UTC, if they have a zone)."""
    kind = getattr(getattr(x, "dtype", None), "kind", None)
    array = np.asarray(x, "datetime64[us]") if kind == "M" and hasattr(x.dtype, "tz") else None
    array = np.asarray(x) if array is None else array
    if array.dtype.kind == "O" and array.size and isinstance(array.flat[0], datetime.date):
        array = np.array([_naive(moment) for moment in array.ravel()], "datetime64[us]")
    if array.dtype.kind not in "mM":
        return numeric_vector(x if array.ndim else array.reshape(1), "x")
    if array.ndim > 1:
        raise ValueError(f"x must be a vector, but has shape {array.shape}")
    if np.isnat(array).any():
        refuse_value(np.nan, "x", int(np.isnat(array).argmax()))
    return array.ravel()


def as_numbers(positions: NDArray[Any], clock: Clock | None) -> Floats:
    kind = "f" if clock is None else clock.origin.dtype.kind
    if positions.dtype.kind != kind:
        wanted = {"f": "numbers", "M": "dates or times", "m": "durations"}[kind]
        raise TypeError(f"x must hold {wanted}, as it did when the trend was fitted")
    return positions if clock is None else (positions - clock.origin) / clock.unit


def _naive(moment: Any) -> Any:
    if moment != moment:
        return None
    if getattr(moment, "tzinfo", None) is None:
        return moment
    return moment.astimezone(datetime.UTC).replace(tzinfo=None)


def _clock_of(times: NDArray[Any]) -> Clock:
    distinct = np.unique(times)
    steps = np.sort(np.diff(distinct))
    unit = steps[(len(steps) - 1) // 2] if len(steps) else np.timedelta64(1)
    return Clock(distinct[0], unit)
