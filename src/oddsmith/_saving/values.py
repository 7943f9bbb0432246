"""The types of a model's fields, and how strict JSON spells each."""

from __future__ import annotations

import math
from binascii import a2b_base64, b2a_base64
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from oddsmith._matrix import Floats
from oddsmith._results import read_only

MOST_SPELLED_OUT = 100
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
    if not math.isfinite(sum(values)):
        values = list(map(_write_number, values))
    return {"shape": list(array.shape), "values": values}


def _pack_array(array: Floats) -> dict[str, Any]:
    """Decimal digits take thirty times as long as base64, and most roots are half zeros."""
    if array.size <= MOST_SPELLED_OUT:
        return _write_array(array)
    key, values = "base64", array
    if array.shape == (len(array), len(array)):
        is_below = np.tri(len(array), k=-1, dtype=np.bool_)
        if not array[is_below].any():
            key, values = "upper", array[~is_below]
    text = b2a_base64(np.ascontiguousarray(values, "<f8").data, newline=False)
    return {"shape": list(array.shape), key: text.decode()}


def _read_array(plain: Any) -> Floats:
    match plain:
        case {"shape": [*shape], "values": list(values)}:
            is_usual = {float}.issuperset(map(type, values))
            numbers = np.array(values if is_usual else list(map(_read_number, values)), np.float64)
        case {"shape": [*shape], "base64": str(text)}:
            numbers = _unpacked(text).astype(np.float64)
        case {"shape": [*shape], "upper": str(text)}:
            numbers = _with_zeros_below(_unpacked(text), shape)
        case _:
            raise ValueError("is not an array")
    if len(shape) not in (1, 2) or math.prod(map(COUNT.read, shape)) != numbers.size:
        raise ValueError("is not an array with a value for each place of its shape")
    return read_only(numbers.reshape(shape))


def _unpacked(text: str) -> Floats:
    return np.frombuffer(a2b_base64(text, strict_mode=True), "<f8")


def _with_zeros_below(upper: Floats, shape: list[Any]) -> Floats:
    side = math.isqrt(2 * len(upper))
    if shape != [side, side] or side * (side + 1) != 2 * len(upper):
        raise ValueError("is not the upper triangle of a matrix of its shape")
    square = np.zeros((side, side))
    square[~np.tri(side, k=-1, dtype=np.bool_)] = upper
    return square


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
PACKED = Codec(_pack_array, _read_array)
COUNT = _checked(int, "a count", lambda count: 0 <= count < 2**63)
FLAG = _checked(bool, "true or false")
NUMBER = Codec(_write_number, _read_number)
TEXT = _checked(str, "text")
