"""Parse and print the part of R's syntax that formulas use. Nothing is executed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple, NoReturn


class Node(NamedTuple):
    """A piece of syntax.

    `kind` is an operator, "(", ".", or one of these, which have a `value`: "name", "number",
    "text", "truth", "call" (the function's name) and "=" (a keyword argument's name).
    """

    kind: str
    args: tuple[Node, ...] = ()
    value: Any = None


MAX_DEPTH = 100

_COMPARISONS = ("==", "!=", "<=", ">=", "<", ">")
_INFIX = {"~": 1, "|": 2, "&": 3, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, ":": 9, "^": 11}
_INFIX |= dict.fromkeys(_COMPARISONS, 5)
_PREFIX = {"!": 4, "+": 10, "-": 10}
_TRUTHS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_NAME = r"(?:[^\W\d]|\.(?![0-9]))[\w.]*"
_PLAIN_NAME = re.compile(_NAME).fullmatch
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    |(?P<word>{_NAME})
    |(?P<quoted>`(?:[^`\\]|\\.)*`)
    |(?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<symbol>\*\*|%in%|[=!<>]=|[-+*/:^~|&!<>=(),])
    |(?P<other>\S)""",
    re.VERBOSE | re.DOTALL,
)


def parse(text: str) -> Node:
    parser = _Parser(text)
    node = parser.expression(0, 0)
    parser.expect("")
    return node


def name_node(name: str) -> Node:
    return tuple.__new__(Node, ("name", (), name))  # Quicker than the constructor.


def walk(node: Node) -> Iterator[Node]:
    """Yield every node, left to right, each before its arguments."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack.extend(reversed(node.args))


def names_in(*nodes: Node) -> list[str]:
    names: dict[str, None] = {}
    for node in nodes:
        if node.kind == "name":
            names[node.value] = None
        else:
            names.update(_names_in_call(node) if node.kind == "call" else _names_within(node))
    return list(names)


def _names_within(node: Node) -> dict[str, None]:
    return {part.value: None for part in walk(node) if part.kind == "name"}


_names_in_call = lru_cache(maxsize=1024)(_names_within)


def label(node: Node) -> str:
    """Name an expression as R would, except that a lone column needs no backticks."""
    return str(node.value) if node.kind == "name" else spell(node)


def spell(node: Node) -> str:
    """Print an expression as R would; `parse` reads it back."""
    if node.kind == "name":
        name: str = node.value
        is_plain = _PLAIN_NAME(name) and name not in _TRUTHS and name != "."
        return name if is_plain else _quoted(name, "`")
    return _spell_call(node) if node.kind == "call" else _spell(node, 0)


@lru_cache(maxsize=1024)
def _spell_call(call: Node) -> str:
    return _spell(call, 0)


def _spell(node: Node, depth: int) -> str:
    if depth > MAX_DEPTH:
        raise ValueError(f"formula has an expression nested more than {MAX_DEPTH} deep")
    kind, value = node.kind, node.value
    args = [_spell(arg, depth + 1) for arg in node.args]
    match kind:
        case "name":
            return spell(node)
        case "number":
            return spell_number(value)
        case "text":
            return _quoted(value, '"')
        case "truth":
            return str(value).upper()
        case "call" | "(":
            return f"{value or ''}({', '.join(args)})"
        case "=":
            return f"{spell(name_node(value))} = {args[0]}"
    if len(args) < 2:
        return kind + "".join(args)
    return (kind if kind in "/:^" else f" {kind} ").join(args)


def spell_number(value: float) -> str:
    """Use the fewest digits that identify the number, in the shorter of the two notations."""
    exact = Decimal(repr(value + 0.0)).normalize()
    fixed = f"{exact:f}"
    scientific = f"{value:.{len(exact.as_tuple().digits) - 1}e}"
    return scientific if len(scientific) < len(fixed) and float(scientific) == value else fixed


def _quoted(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


def _unquoted(token: str) -> str:
    return re.sub(r"\\([\\`\"'])", r"\1", token[1:-1])


class _Parser:
    """Precedence climbing over a list of (kind, token, position)."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            (match.lastgroup, "^" if match[0] == "**" else match[0], match.start())
            for match in _TOKEN.finditer(text)
        ]
        self.tokens.append((None, "", len(text)))
        self.at = 0

    def peek(self) -> str:
        return self.tokens[self.at][1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.at += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            self.fail(repr(token) if token else "an operator (put `backticks` around odd names)")

    def fail(self, expected: str) -> NoReturn:
        _, token, position = self.tokens[self.at]
        found = f"{token!r} at character {position + 1}" if token else "the end"
        context = self.text[max(position - 60, 0) : position + 20]
        raise ValueError(f"cannot read the formula {context!r}: expected {expected}, found {found}")

    def expression(self, floor: int, depth: int) -> Node:
        if depth > MAX_DEPTH:
            self.fail(f"no more than {MAX_DEPTH} levels of nesting")
        node = self.operand(depth + 1)
        while (power := _INFIX.get(symbol := self.peek(), 0)) > floor:
            if symbol in _COMPARISONS and node.kind in _COMPARISONS:
                self.fail("& between two comparisons")
            self.at += 1
            node = Node(symbol, (node, self.expression(power - (symbol == "^"), depth + 1)))
        return node

    def operand(self, depth: int) -> Node:
        kind, token, _ = self.tokens[self.at]
        if kind in (None, "symbol", "other") and token not in _PREFIX and token != "(":
            self.fail("a column, number or function")
        if kind == "number" and not isfinite(float(token.rstrip("L"))):
            self.fail("a finite number")
        self.at += 1
        if token in _PREFIX:
            return Node(token, (self.expression(_PREFIX[token], depth),))
        if token == "(":
            inner = self.expression(0, depth)
            self.expect(")")
            return Node("(", (inner,))
        if kind == "number":
            return Node("number", (), float(token.rstrip("L")))
        if kind != "word":
            return Node("name" if kind == "quoted" else "text", (), _unquoted(token))
        if self.accept("("):
            call = Node("call", self.arguments(depth), token)
            # Calls are hashed, which recurses without a limit. Printing one checks its depth.
            _spell(call, 0)
            return call
        if token in _TRUTHS:
            return Node("truth", (), _TRUTHS[token])
        return Node(".") if token == "." else name_node(token)

    def arguments(self, depth: int) -> tuple[Node, ...]:
        args: list[Node] = []
        while not self.accept(")"):
            if args and not self.accept(","):
                self.fail("',' or ')'")
            arg = self.expression(0, depth)
            if arg.kind == "name" and self.accept("="):
                arg = Node("=", (self.expression(0, depth),), arg.value)
            args.append(arg)
        return tuple(args)
