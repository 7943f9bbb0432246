"""Pieces of floors: what the frame libraries take to hand over their values."""

from collections.abc import Callable
from timeit import repeat
from typing import Any

import numpy as np

from bench.spec import Data

Call = Callable[[], Any]


def together(*calls: Call) -> Call:
    return lambda: [call() for call in calls]


def handing_over(*inputs: Any, with_types: bool = False) -> Call:
    """Get the values of frames and series by their libraries' quickest public calls.

    A fit needs `with_types`: in one array, pandas' categories of numbers look like numbers.
    """
    ways = [_ways(each, with_types) for each in inputs]
    return together(*[min(each, key=_seconds) for each in ways if each])


def reading_rows(data: Data) -> Call:
    """Get the rows and their response, or read an array of rows once."""
    given = handing_over(data.rows, None if data.y is data.rows else data.y)
    return together(given, one_read(data.X)) if isinstance(data.X, np.ndarray) else given


def training_rows(data: Data) -> Call:
    return handing_over(data.rows, None if data.y is data.rows else data.y, with_types=True)


def one_copy(vector: Any) -> Call:
    """Pass once over an array or a pandas Series, into a new array."""
    return vector.copy if isinstance(vector, np.ndarray) else lambda: vector.to_numpy().copy()


def one_read(values: Any) -> Call:
    """Visit an array's memory once. BLAS would leave its threads spinning for the next timing."""
    # Taking every other value of an array fetches all of its cache lines.
    return (values if values.flags.forc else values.base).max


def _seconds(call: Call) -> float:
    return min(repeat(call, number=1, repeat=3))


def _ways(value: Any, with_types: bool) -> list[Call]:
    library = type(value).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(value, "to_batches"):
        return [lambda: [batch.__arrow_c_array__() for batch in value.to_batches()]]
    if library in ("polars", "pyarrow"):
        return [value.__arrow_c_stream__]
    if library != "pandas":
        return []
    if value.ndim == 1:
        return [lambda: value.array, value.to_numpy]
    names = value.columns.tolist()
    ways = [lambda: [value[name].array for name in names]]
    if all(dtype.kind in "iuf" for dtype in value.dtypes):
        needs_types = with_types and value.values.flags.writeable
        ways.append(lambda: (value.values, needs_types and value.dtypes))
    return ways
