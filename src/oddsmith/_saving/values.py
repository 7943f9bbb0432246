"""The types of a model's fields, and how strict JSON spells each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddsmith._matrix import Floats
from oddsmith._results import read_only

_NON_FINITE = ("inf", "-inf", "nan")


class Codec(NamedTuple):
    """`read` undoes `write`, and raises ValueError for what `write` cannot have produced."""

    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _write_number(value: Any) -> float | str:
    if isinstance(value, int | np.integer):
        return int(value)
    return float(value) if math.isfinite(value) else repr(float(value))


def _read_number(value: Any) -> float:
    if type(value) is int and abs(value) < 2**63:
        return value
    if type(value) is float or value in _NON_FINITE:
        return float(value)
    raise ValueError(f"holds {value!r:.40}, which is not a number")


def _write_array(array: Floats) -> dict[str, Any]:
    values: list[Any] = array.ravel().tolist()
    for position in np.flatnonzero(~np.isfinite(array)):
        values[position] = _write_number(values[position])
    return {"shape": list(array.shape), "values": values}


def _read_array(plain: Any) -> Floats:
    match plain:
        case {"shape": [*shape], "values": [*values]} if len(shape) in (1, 2):
            shape = list(map(COUNT.read, shape))
            if math.prod(shape) == len(values):
                numbers = np.fromiter(map(_read_number, values), np.float64, len(values))
                return read_only(numbers.reshape(shape))
    raise ValueError("is not an array with a value for each place of its shape")


def _checked(kind: type, wanted: str, allows: Callable[[Any], bool] = lambda _: True) -> Codec:
    def read(value: Any) -> Any:
        if type(value) is not kind or not allows(value):
            raise ValueError(f"must be {wanted}, not {value!r:.40}")
        return value

    return Codec(kind, read)


def one_of(*choices: str) -> Codec:
    return _checked(str, f"one of {choices}", choices.__contains__)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.write(value),
        lambda value: None if value is None else codec.read(value),
    )


ARRAY = Codec(_write_array, _read_array)
COUNT = _checked(int, "a count", lambda count: 0 <= count < 2**63)
FLAG = _checked(bool, "true or false")
NUMBER = Codec(_write_number, _read_number)
TEXT = _checked(str, "text")
