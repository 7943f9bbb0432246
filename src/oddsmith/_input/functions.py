"""The functions and operators of a formula, defined for whole columns and for one value."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from oddsmith._input.syntax import Node, spell
from oddsmith._matrix import Floats

Levels: TypeAlias = "tuple[Any, ...] | None"
# What poly() and scale() learned from the training rows, by the text of the call.
Constants: TypeAlias = Mapping[str, tuple[float, ...]]
Kind: TypeAlias = Literal["number", "truth", "text"]

MAX_DEGREE = 100


class Operation(NamedTuple):
    """`on_values` may raise ArithmeticError or ValueError where `on_columns` is not finite."""

    on_columns: Callable[..., Any]
    on_values: Callable[..., Any]


def _both(function: Callable[..., Any]) -> Operation:
    return Operation(function, function)


def _test(function: Callable[..., Any]) -> Operation:
    # Truth values travel as 0.0 and 1.0, so that they add up as they do in R.
    return _both(lambda *operands: function(*operands) * 1.0)


_SAME = _both(lambda x: x)
_PREFIX = {"(": _SAME, "+": _SAME, "-": _both(operator.neg), "!": _test(lambda x: x == 0)}
_TESTS = {
    "==": _test(operator.eq),
    "!=": _test(operator.ne),
    "<": _test(operator.lt),
    "<=": _test(operator.le),
    ">": _test(operator.gt),
    ">=": _test(operator.ge),
    "&": _test(lambda a, b: (a != 0) & (b != 0)),
    "|": _test(lambda a, b: (a != 0) | (b != 0)),
}
_INFIX = _TESTS | {
    "+": _both(operator.add),
    "-": _both(operator.sub),
    "*": _both(operator.mul),
    "/": Operation(np.divide, operator.truediv),
    "^": Operation(np.power, math.pow),
}
FACTOR_MAKERS = ("C", "factor", "as.factor", "relevel")
_FUNCTIONS = {
    "log": Operation(np.log, math.log),
    "log2": Operation(np.log2, math.log2),
    "log10": Operation(np.log10, math.log10),
    "log1p": Operation(np.log1p, math.log1p),
    "exp": Operation(np.exp, math.exp),
    "sqrt": Operation(np.sqrt, math.sqrt),
    "abs": _both(abs),
} | dict.fromkeys(("I", "offset", *FACTOR_MAKERS), _SAME)
# Each function's options, with their defaults, in the order they may be given.
_OPTIONS: dict[str, dict[str, Any]] = {name: {} for name in _FUNCTIONS}
_OPTIONS |= {name: {"ref": None} for name in FACTOR_MAKERS}
_OPTIONS |= {"poly": {"degree": 1.0, "raw": False}, "scale": {"center": True, "scale": True}}


def is_call(node: Node, *functions: str) -> bool:
    return node.kind == "call" and node.value in functions


@lru_cache(maxsize=1024)
def options(call: Node) -> Mapping[str, Any]:
    """Check a call's arguments, and return those after the first."""
    if call.value not in _OPTIONS:
        raise ValueError(
            f"formula calls {call.value}(), which is not one of {', '.join(sorted(_OPTIONS))}; "
            "compute it as a column of the data"
        )
    defaults = _OPTIONS[call.value]
    given: dict[str, Any] = {}
    usage = f"{call.value}({', '.join(['x', *defaults])})"
    problem = ValueError(f"formula has {spell(call)}, but the form is {usage}")
    if not call.args or call.args[0].kind == "=":
        raise problem
    for arg in call.args[1:]:
        key = next((key for key in defaults if key not in given), None)
        if arg.kind == "=":
            key, arg = arg.value, arg.args[0]
        if arg.kind == "-" and len(arg.args) == 1 and arg.args[0].kind == "number":
            arg = Node("number", (), -arg.args[0].value)
        kinds = ("number", "truth", "text") if key == "ref" else ("number", "truth")
        if key is None or key not in defaults or key in given or arg.kind not in kinds:
            raise problem
        given[key] = arg.value
    if given.get("degree", 1) not in range(1, MAX_DEGREE + 1):
        raise ValueError(f"{spell(call)} needs a whole degree from 1 to {MAX_DEGREE}")
    if not isinstance(given.get("raw", False), bool):
        raise problem
    return defaults | given


def operands(node: Node) -> tuple[Node, ...]:
    return node.args[:1] if node.kind == "call" else node.args


def width(node: Node) -> int:
    """Count the columns of a numeric expression."""
    return int(options(node)["degree"]) if is_call(node, "poly") else 1


def kind_of(node: Node, variables: Mapping[str, Levels]) -> Kind:
    """Check an expression, and say what it yields."""
    if node.kind == "name":
        levels = variables[node.value]
        if levels is None:
            return "number"
        if all(isinstance(level, bool) for level in levels):
            return "truth"
        return "number" if all(isinstance(level, int | float) for level in levels) else "text"
    if node.kind in ("number", "truth", "text"):
        return node.kind  # type: ignore[return-value]
    if node.kind == "call":
        options(node)
    elif node.kind not in (_INFIX if len(node.args) == 2 else _PREFIX):
        raise ValueError(f"formula cannot use {node.kind!r} inside a function or the response")
    inner = operands(node)
    if any(is_call(operand, "poly", "offset") for operand in inner):
        raise ValueError(f"formula cannot have poly() or offset() inside {spell(node)}")
    kinds = [kind_of(operand, variables) for operand in inner]
    if node.kind == "(" or is_call(node, "I", *FACTOR_MAKERS):
        return kinds[0]
    if node.kind in ("==", "!="):
        if kinds.count("text") == 1:
            raise TypeError(f"{spell(node)} compares text with a number")
    elif "text" in kinds:
        text = spell(inner[kinds.index("text")])
        raise TypeError(f"{spell(node)} needs numbers, but {text} holds text")
    return "truth" if node.kind in _TESTS or node.kind == "!" else "number"


def operation(node: Node, constants: Constants) -> Operation:
    """Look up what a checked node does to its operands. poly() yields a list."""
    if node.kind != "call":
        return (_INFIX if len(node.args) == 2 else _PREFIX)[node.kind]
    if n_constants(node):
        function = _scaled if node.value == "scale" else _orthogonal_powers
        return _both(partial(function, constants[spell(node)]))
    if node.value == "poly":
        return _both(partial(_raw_powers, width(node)))
    return _FUNCTIONS[node.value]


def n_constants(node: Node) -> int:
    if is_call(node, "poly"):
        return 0 if options(node)["raw"] else 2 + 2 * width(node)
    return 2 if is_call(node, "scale") else 0


def learn_constants(call: Node, x: Floats) -> tuple[float, ...]:
    """Return (shift, divisor) pairs; every divisor is positive."""
    constants = _learn_scale(call, x) if call.value == "scale" else _learn_poly(call, x)
    if not all(map(math.isfinite, constants)) or min(constants[1::2]) <= 0:
        raise ValueError(f"{spell(call)} needs values with a positive, finite spread")
    return constants


def _norm(x: Floats) -> float:
    largest = float(np.abs(x).max())
    return largest * math.sqrt(np.square(x / largest).sum()) if largest else 0.0


def _learn_scale(call: Node, x: Floats) -> tuple[float, ...]:
    center, scale = options(call).values()
    if center is True:
        # Relative to one value, a constant column's mean is exact.
        center = x[0] + (x - x[0]).mean()
    if isinstance(scale, bool):
        scale = _norm(x - center) / math.sqrt(max(len(x) - 1, 1)) if scale else 1.0
    return float(center), float(scale)


def _scaled(constants: tuple[float, ...], x: Any) -> Any:
    return (x - constants[0]) / constants[1]


def _learn_poly(call: Node, x: Floats) -> tuple[float, ...]:
    """Find the three-term recurrence of the polynomials that are orthonormal over `x`."""
    degree = width(call)
    if len(set(x[: 4 * degree].tolist())) <= degree and (n_distinct := len(np.unique(x))) <= degree:
        raise ValueError(
            f"{spell(call)} needs more than {degree} distinct values, but there are {n_distinct}"
        )
    constants = [float(x.mean()), math.sqrt(len(x))]
    x = x - constants[0]
    previous, current = np.zeros(len(x)), np.full(len(x), 1 / constants[1])
    for _ in range(degree):
        shift = float((x * current * current).sum())
        following = (x - shift) * current - constants[-1] * previous
        constants += shift, _norm(following)
        previous, current = current, following / constants[-1]
    return tuple(constants)


def _orthogonal_powers(constants: tuple[float, ...], x: Any) -> list[Any]:
    x = x - constants[0]
    previous, current = 0.0, 1 / constants[1]
    powers = []
    for k in range(2, len(constants), 2):
        following = (x - constants[k]) * current - constants[k - 1] * previous
        previous, current = current, following / constants[k + 1]
        powers.append(current)
    return powers


def _raw_powers(degree: int, x: Any) -> list[Any]:
    return [x**power for power in range(1, degree + 1)]
