"""Score one row of plain Python values, without building any array."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import isfinite, prod
from operator import getitem, itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from oddsmith._input.blocks import to_dense
from oddsmith._input.evaluate import lone_column
from oddsmith._input.functions import is_call, operands, operation, width
from oddsmith._input.layout import Layout, Term
from oddsmith._input.syntax import Node, spell
from oddsmith._kernels.scores import plain_numbers, sum_of_products
from oddsmith._matrix import Floats, Matrix

if TYPE_CHECKING:
    from oddsmith._input.recipe import Recipe

_Step: TypeAlias = Callable[[list[Any]], Any]

_NUMBER_TYPES = frozenset(
    {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.bool_}
)


def row_scorer(recipe: Recipe, coef: ArrayLike) -> Callable[..., Any]:
    """Compile a recipe into a short list of steps.

    The steps handle ordinary rows only. Anything doubtful goes through `Recipe.matrix`, which
    therefore decides every error.
    """
    given = np.array(coef, np.float64)
    if given.ndim not in (1, 2) or len(given) != len(recipe.names):
        raise ValueError(f"coef must have {len(recipe.names)} rows, not shape {given.shape}")
    given[np.isnan(given)] = 0
    is_single = given.ndim == 1
    # Two more rows: the coefficient of an offset, and that of a reference level.
    table = np.concatenate([given, np.ones((1, *given.shape[1:])), np.zeros((1, *given.shape[1:]))])
    program = _Program(recipe.layout, recipe.intercept, len(given))
    if not is_single and not np.isfinite(table).all():
        return lambda row, offset=None: _score_carefully(recipe, given, row, offset)

    # With one output, look up the coefficients themselves; with more, their row numbers.
    entries = table.tolist() if is_single else range(len(table))
    fixed = [entries[position] for _, position in program.fixed]
    lookups = [
        (key, {cell: entries[position] for cell, position in cells.items()})
        for _, key, cells in program.coded
    ]
    get_values = _getter([slot for slot, *_ in (*program.fixed, *program.coded)])
    numeric, get_labels = program.numeric, _getter(list(program.known))
    known, steps, needs_offset = list(program.known.values()), program.steps, recipe.needs_offset

    def score(row: Any, offset: Any = None) -> Any:
        if type(row) is not dict or needs_offset or offset is not None:
            return _score_carefully(recipe, given, row, offset)
        try:
            slots = plain_numbers(row, numeric, _NUMBER_TYPES)
            if slots is not None:
                slots += map(getitem, known, get_labels(row))
                for step in steps:
                    slots.append(step(slots))
                chosen = fixed.copy()
                for key, cells in lookups:
                    chosen.append(cells[key(slots)])
                values = get_values(slots)
                if is_single:
                    total = sum_of_products(chosen, values)
                    if isfinite(total):
                        return total
                elif isfinite(sum(values)):
                    return np.dot(values, table.take(chosen, 0))
        except (KeyError, TypeError, ValueError, ArithmeticError):
            pass
        return _score_carefully(recipe, given, row, offset)

    return score


def matrix_of_row(recipe: Recipe, row: Any, offset: Any) -> tuple[Matrix, Floats | None]:
    if hasattr(row, "keys"):
        data = {key: [row[key]] for key in row.keys()}  # noqa: SIM118 (a Series iterates values)
    elif isinstance(recipe.source, int) and np.shape(row) == (recipe.source,):
        data = {name: [value] for name, value in zip(recipe.variables, row, strict=True)}
    else:
        raise TypeError(f"a row must be a dict of single values, not {type(row).__name__}")
    matrix, total_offset = recipe.matrix(data, None if offset is None else [offset])
    if matrix.n_rows != 1:
        raise ValueError("a row must hold a single value for each column")
    return matrix, total_offset


def _score_carefully(recipe: Recipe, coef: Floats, row: Any, offset: Any) -> Any:
    matrix, total_offset = matrix_of_row(recipe, row, offset)
    x = np.concatenate([np.ones(int(recipe.intercept)), to_dense(matrix)[0]])
    with np.errstate(over="ignore", invalid="ignore"):
        total = x[x != 0] @ coef[x != 0]
    if total_offset is not None:
        total = total + total_offset[0]
    return float(total) if np.ndim(total) == 0 else total


def _getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    """`itemgetter`, always returning a tuple."""
    if len(keys) > 1:
        return itemgetter(*keys)
    if not keys:
        return lambda source: ()
    key = keys[0]
    return lambda source: (source[key],)


class _Program:
    """Steps that each append a value to a list of slots, and the slots that the terms use.

    The list starts with 1.0, the numeric variables and the categorical ones.
    """

    def __init__(self, layout: Layout, intercept: bool, n_coef: int) -> None:
        self.layout = layout
        self.numeric = [name for name, levels in layout.variables.items() if levels is None]
        self.known = {
            name: {level: level for level in levels}
            for name, levels in layout.variables.items()
            if levels is not None
        }
        self.inputs = {name: 1 + i for i, name in enumerate([*self.numeric, *self.known])}
        self.computed: dict[Any, int] = {}
        self.steps: list[_Step] = []
        # (value's slot, coefficient's position), and (value's slot, key, key -> position).
        self.fixed = [(0, 0)] if intercept else []
        self.coded: list[tuple[int, _Step, Mapping[Any, int]]] = []
        for term, span in layout.spans():
            self.add_term(term, intercept + span.start, n_coef + 1)
        self.fixed += [(self.slot(node), n_coef) for node in layout.offsets]

    def add_step(self, key: Any, step: _Step) -> int:
        if key not in self.computed:
            self.steps.append(step)
            self.computed[key] = len(self.inputs) + len(self.steps)
        return self.computed[key]

    def slot(self, node: Node) -> int:
        name = lone_column(node)
        if name is not None:
            return self.inputs[name]
        if node.kind == "(" or is_call(node, "I", "offset"):
            return self.slot(node.args[0])
        if not node.args:
            constant = node.value
            return self.add_step(spell(node), lambda slots: constant)
        function = operation(node, self.layout.constants).on_values
        if len(operands(node)) == 1:
            i = self.slot(node.args[0])
            return self.add_step(spell(node), lambda slots: function(slots[i]))
        i, right = self.slot(node.args[0]), node.args[1]
        if right.kind in ("number", "text"):
            value = right.value
            return self.add_step(spell(node), lambda slots: function(slots[i], value))
        j = self.slot(right)
        return self.add_step(spell(node), lambda slots: function(slots[i], slots[j]))

    def element(self, i: int, k: int) -> int:
        return self.add_step(("element", i, k), lambda slots: slots[i][k])

    def times(self, i: int, j: int) -> int:
        return self.add_step(("times", i, j), lambda slots: slots[i] * slots[j]) if i else j

    def add_term(self, term: Term, start: int, nowhere: int) -> None:
        widths = self.layout.widths(term)
        values = [(0, start)]
        keys, choices = [], []
        for i, (feature, skip) in enumerate(term.parts):
            node, levels = self.layout.features[feature]
            slot, stride = self.slot(node), prod(widths[:i])
            if levels is not None:
                keys.append(slot)
                choices.append([(level, (k - skip) * stride) for k, level in enumerate(levels)])
                continue
            is_poly = is_call(node, "poly")
            columns = [self.element(slot, k) for k in range(width(node))] if is_poly else [slot]
            values = [
                (self.times(value, column), position + k * stride)
                for k, column in enumerate(columns)
                for value, position in values
            ]
        if not keys:
            self.fixed += values
            return
        for value, position in values:
            cells = {}
            for combination in product(*choices):
                cell, shifts = zip(*combination, strict=True)
                at = nowhere if min(shifts) < 0 else position + sum(shifts)
                cells[cell if len(keys) > 1 else cell[0]] = at
            self.coded.append((value, itemgetter(*keys), cells))
