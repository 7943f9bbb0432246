"""How the columns of a model matrix change with one raw variable."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from oddsmith._input.build import build_matrix
from oddsmith._input.columns import Column
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.factors import Factor
from oddsmith._input.functions import is_call, kind_of, operands, operation
from oddsmith._input.layout import Feature, Layout
from oddsmith._input.recipe import Recipe
from oddsmith._input.syntax import Node, label, names_in
from oddsmith._matrix import Floats, Indices, Matrix

# f(x + ih) has h f'(x) as its imaginary part, with no difference taken and so no digits lost.
_STEP = 1e-150
_FEATURE = attrgetter("feature")


def terms_with(recipe: Recipe, features: set[int]) -> tuple[Layout, Indices]:
    """Return the layout of the terms that hold any of `features`, and their columns' numbers."""
    layout = recipe.layout
    terms = [t for t in layout.terms if not features.isdisjoint(map(_FEATURE, t.parts))]
    columns = [column for term in terms for column in recipe.terms[term.label]]
    # A factor that these terms lack is then not evaluated.
    used = {part.feature for term in terms for part in term.parts}
    kept = list(layout.features)
    for j, (node, levels) in enumerate(kept):
        if levels is not None and j not in used:
            kept[j] = Feature(node, None)
    return layout._replace(terms=tuple(terms), features=tuple(kept)), np.array(columns, np.intp)


def matrix_slopes(
    recipe: Recipe, evaluator: Evaluator, n_rows: int, name: str, features: set[int]
) -> Iterator[tuple[Matrix, Indices]]:
    """Yield the summands of the product rule, each with the columns that it belongs to."""
    for number in sorted(features):
        node, levels = recipe.layout.features[number]
        if levels is None:
            part, columns = terms_with(recipe, {number})
            yield build_matrix(part, _Differentiated(evaluator, node, name), n_rows), columns


def slopes_of(node: Node, evaluator: Evaluator, name: str) -> list[Floats]:
    """Differentiate each column of an expression. Comparisons count as flat."""
    with np.errstate(all="ignore"):
        nudged = _nudged(node, evaluator, name)
    slopes = [np.imag(column) / _STEP for column in (nudged if is_call(node, "poly") else [nudged])]
    for slope in slopes:
        steep = np.where(np.abs(slope) < 1e40, slope, np.inf)
        evaluator.check(np.atleast_1d(steep), f"the derivative of {label(node)}")
    return slopes


def _nudged(node: Node, evaluator: Evaluator, name: str) -> Any:
    if name not in names_in(node) or kind_of(node, evaluator.variables) != "number":
        return evaluator.values(node)
    if node.kind == "name":
        return evaluator.values(node) + 1j * _STEP
    inputs = [_nudged(operand, evaluator, name) for operand in operands(node)]
    if is_call(node, "abs"):
        return inputs[0] * np.sign(np.real(inputs[0]))
    return operation(node, evaluator.constants).on_columns(*inputs)


class _Differentiated(Evaluator):
    """Gives one feature's derivative in place of its values."""

    def __init__(self, source: Evaluator, node: Node, name: str) -> None:
        self.source, self.node = source, node
        self.slopes = slopes_of(node, source, name)
        columns: Mapping[str, Column] = source.columns
        if node.kind == "name":
            columns = {**columns, name: self.slopes[0]}
        super().__init__(columns, source.constants, source.rows)

    def factor(self, node: Node) -> Factor:
        return self.source.factor(node)

    def numbers(self, node: Node) -> list[Floats]:
        return self.slopes if node == self.node else self.source.numbers(node)
