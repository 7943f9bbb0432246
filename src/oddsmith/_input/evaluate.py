"""Evaluate a formula's expressions over whole columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from oddsmith._input.columns import Column
from oddsmith._input.factors import Factor, as_factor, values_of
from oddsmith._input.functions import (
    FACTOR_MAKERS,
    Constants,
    Levels,
    is_call,
    kind_of,
    learn_constants,
    n_constants,
    operands,
    operation,
)
from oddsmith._input.syntax import Node, label, names_in, spell
from oddsmith._input.vectors import first_non_finite, float_vector
from oddsmith._matrix import Floats, Indices


def column_title(name: str) -> str:
    return f"column {name!r}"


def levels_of(columns: Mapping[str, Column]) -> dict[str, Levels]:
    return {
        name: column.levels
        if isinstance(column, Factor)
        else ((False, True) if column.dtype.kind == "b" else None)
        for name, column in columns.items()
    }


def lone_column(node: Node) -> str | None:
    """Name the column that an expression passes on unchanged, if it does."""
    while node.args and (node.kind == "(" or is_call(node, "I", *FACTOR_MAKERS)):
        node = node.args[0]
    return node.value if node.kind == "name" else None


def check_expression(node: Node, variables: Mapping[str, Levels]) -> bool:
    """Check an expression, and say whether it is categorical."""
    if node.kind == "name":
        return variables[node.value] is not None
    text = spell(node)  # This also limits the depth of what follows.
    kind = kind_of(node, variables)
    if not names_in(node):
        raise ValueError(f"formula has {text}, which uses no column")
    return kind != "number" or is_call(node, *FACTOR_MAKERS)


class Evaluator:
    """Holds complete, finite columns. It learns the constants that it is not given."""

    def __init__(
        self, columns: Mapping[str, Column], constants: Constants, rows: Indices | None = None
    ) -> None:
        self.columns = columns
        self.variables = levels_of(columns)
        self.constants = dict(constants)
        self.rows = rows
        self._values: dict[Node, Any] = {}

    def factor(self, node: Node) -> Factor:
        name = lone_column(node)
        if name is not None:
            return as_factor(self.columns[name])
        values = self.values(node)
        return as_factor(values != 0 if kind_of(node, self.variables) == "truth" else values)

    def numbers(self, node: Node) -> list[Floats]:
        """Return the columns of a numeric expression."""
        return self.values(node) if is_call(node, "poly") else [self.values(node)]

    def values(self, node: Node) -> Any:
        if node.kind == "text":
            return node.value
        if node.kind in ("number", "truth"):
            return np.float64(node.value)
        if node not in self._values:
            self._values[node] = self._read(node) if node.kind == "name" else self._apply(node)
        return self._values[node]

    def _read(self, node: Node) -> Any:
        column = self.columns[node.value]
        if isinstance(column, Factor) and kind_of(node, self.variables) == "text":
            return values_of(column)
        return float_vector(column, column_title(node.value))

    def _apply(self, node: Node) -> Any:
        inputs = [self.values(operand) for operand in operands(node)]
        with np.errstate(all="ignore"):
            if n_constants(node) and spell(node) not in self.constants:
                self.constants[spell(node)] = learn_constants(node, np.atleast_1d(inputs[0]))
            result = operation(node, self.constants).on_columns(*inputs)
        if result is not inputs[0]:
            for values in result if isinstance(result, list) else [result]:
                if first_non_finite(values := np.atleast_1d(values)) is not None:
                    self.check(values, label(node))
        return result

    def check(self, values: Floats, text: str) -> None:
        row = first_non_finite(values)
        if row is not None:
            raise ValueError(
                f"{text} is {values[row]} in row {row if self.rows is None else self.rows[row]}; "
                "it must be finite"
            )
