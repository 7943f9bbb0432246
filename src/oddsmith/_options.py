"""Checks of single arguments, with messages that name them."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from oddsmith._input.factors import listed
from oddsmith._kernels.columns import all_at_least
from oddsmith._matrix import Floats


def read_number(value: Any, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Check a finite number between `low` and `high`, both included."""
    if not isinstance(value, (float, int, Real)) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    if not low <= float(value) <= high:
        allowed = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return float(value)


def read_share(value: Any, name: str) -> float:
    """Check a number strictly between 0 and 1."""
    if type(value) is float and 0 < value < 1:
        return value
    if not 0 < read_number(value, name) < 1:
        raise ValueError(f"{name} must be above 0 and below 1, not {value}")
    return float(value)


def read_numbers(given: Any, name: str, low: float, high: float) -> Floats:
    """Read one number or a list of them."""
    if not isinstance(given, np.ndarray) and isinstance(given, (float, str, Real)):
        return np.array([read_number(given, name, low, high)])
    try:
        values = np.array(given, copy=None, ndmin=1)
    except ValueError:
        values = np.array([None])
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number or a list of numbers")
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a number or a list of numbers, not shape {values.shape}")
    values = values.astype(np.float64)
    if not all_at_least(values, low) or (high < math.inf and values.max() > high):
        for place, value in enumerate(values.tolist()):
            read_number(value, f"{name}[{place}]", low, high)
    return values


def read_count(value: Any, name: str, low: int, high: int = sys.maxsize) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        limit = f"at least {low}" if int(value) < low else f"at most {high:,}"
        raise ValueError(f"{name} must be {limit}, not {value!r}")
    return int(value)


def read_flag(value: Any, name: str) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_choice(value: Any, name: str, choices: Sequence[Any]) -> None:
    if not (isinstance(value, str) or value is None) or value not in choices:
        raise ValueError(f"{name} must be one of {listed(choices, len(choices))}, not {value!r}")


def y_or_data(X: Any, y: Any, data: Any) -> Any:
    """Return a fitting function's second argument, which after a formula may come as `data=`."""
    if data is None:
        return y
    if not isinstance(X, str):
        raise TypeError(
            "data= goes with a formula, such as 'y ~ x', but the first argument is of type "
            f"{type(X).__name__}; pass (formula, data) or (X, y)"
        )
    if y is not None:
        raise TypeError("give the data once: as the second argument or as data=, not both")
    return data
