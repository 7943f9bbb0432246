"""Check one batch, and turn it into a Problem with the whole data's recipe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._input import Problem, Recipe
from oddsmith._input.build import build_matrix, sum_offsets
from oddsmith._input.columns import Column, take
from oddsmith._input.evaluate import Evaluator, column_title
from oddsmith._input.factors import Factor, as_factor, match_levels
from oddsmith._input.problem import plan_terms, read_array
from oddsmith._input.response import (
    apply_outcome,
    check_whole,
    evaluate_observed,
    read_observed,
    response_name,
)
from oddsmith._input.rows import Rows
from oddsmith._input.tables import Table, as_predictor_table, as_table
from oddsmith._input.terms import Plan
from oddsmith._input.vectors import check_not_negative
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._streaming.sources import Batch

# Which tables' numbers need no scan for missing values: "plain" ones have no transforms.
Trust = Literal["none", "plain", "all"]


class _NoRowsLeft(Exception):
    pass


class _SomeRows(Rows):
    """Unlike the whole data, a batch may have no complete row, or no weight."""

    def check_weights(self, weights: Floats) -> None:
        check_not_negative(weights, "weights", self.kept)

    def _find_kept(self, columns: list[Column], incomplete: NDArray[np.bool_] | None) -> None:
        try:
            super()._find_kept(columns, incomplete)
        except ValueError:
            raise _NoRowsLeft from None


class Part(NamedTuple):
    """A batch's complete rows: a table's `columns` with their `plan`, or an array's `matrix`."""

    rows: Rows
    names: tuple[str, ...] = ()
    plan: Plan | None = None
    columns: dict[str, Column] = {}  # noqa: RUF012
    matrix: Matrix | None = None
    y_name: str = "y"
    is_checked: bool = True


class Reader(NamedTuple):
    """`named` holds the weights and offset that are columns. `names` overrides a batch's own."""

    formula: str | None
    family: str
    named: dict[str, str]
    drop: bool
    names: tuple[str, ...] | None = None

    def needed(self, names: Sequence[str]) -> list[str]:
        """Choose the columns to read."""
        return list(dict.fromkeys([*self._plan(names).needed, *self.named.values()]))

    def read(self, batch: Batch, trust: Trust = "none") -> Part:
        """Check a batch. If no rows are left, the part's `rows.count` is 0."""
        rows = _SomeRows(self.family, self.drop)
        table = as_predictor_table(batch.data) if self.formula is None else as_table(batch.data)
        if table is None and self.formula is not None:
            kind = type(batch.data).__name__
            raise TypeError(f"data must be a data frame or a dict of columns, not {kind}")
        if table is None and self.named:
            raise TypeError(f"{next(iter(self.named))} names a column, but X is not a frame")
        try:
            if table is not None:
                return self._read_table(table, batch, rows, trust)
            if np.shape(batch.data)[:1] == (0,) == np.shape(batch.y)[:1]:
                rows.given = 0
                raise _NoRowsLeft
            matrix = read_array(batch.data, batch.y, dict(batch.extras), rows)
            return Part(rows, matrix=matrix, y_name=response_name(batch.y))
        except _NoRowsLeft:
            rows.count = 0
            return Part(rows)

    def _plan(self, names: Sequence[str]) -> Plan:
        table = Table(dict.fromkeys(names), names, 0)
        return plan_terms(table, self.formula, dict(self.named), self.family)

    def _read_table(self, table: Table, batch: Batch, rows: Rows, trust: Trust) -> Part:
        if table.n_rows == 0:
            rows.given = 0
            raise _NoRowsLeft
        names, extras = self.names or table.names, dict(batch.extras)
        plan = self._plan(names)
        if "weights" in self.named:
            extras["weights"] = table.raw(self.named["weights"])
        columns, rows.given = table.read(plan.needed, y=batch.y, **extras)
        if not rows.given:
            raise _NoRowsLeft
        observed = read_observed(batch.y, self.family) if plan.response is None else []
        known = {}
        if not self.drop and (trust == "all" or (trust == "plain" and plan.plain)):
            known = {name: c for name, c in columns.items() if not isinstance(c, Factor)}
        doubted = {name: column for name, column in columns.items() if name not in known}
        columns |= rows.complete(rows.given, doubted, observed, extras)
        return Part(rows, names, plan, columns, None, response_name(batch.y), not known)


def problem_of(part: Part, recipe: Recipe) -> Problem | None:
    """Build a batch's matrix and response, or return None if it has no weight."""
    rows, outcome, matrix = part.rows, recipe.outcome, part.matrix
    observed, weights, offset = rows.observed, rows.weights, rows.offset
    if weights is not None and not weights.any():
        return None
    if matrix is None:
        columns = dict(part.columns)
        for name, levels in recipe.variables.items():
            if levels is not None:
                columns[name] = match_levels(as_factor(columns[name]), levels, column_title(name))
        evaluator = Evaluator(columns, recipe.layout.constants, rows.kept)
        matrix = build_matrix(recipe.layout, evaluator, rows.count)
        offset = sum_offsets(recipe.layout, evaluator, offset)
        if outcome.node is not None:
            observed = evaluate_observed(outcome.node, evaluator)
    if outcome.classes and not outcome.grouped and weights is not None and not weights.all():
        # A row without weight may hold a label that is no class.
        counted: Indices = np.where(weights > 0, np.arange(rows.count), weights.argmax())
        observed = [take(observed[0], counted)]
    y, trials, classes = apply_outcome(outcome, observed)
    if outcome.grouped and trials is None and weights is not None:
        check_whole(weights, "weights, as the trials of proportions,", rows.kept)
        check_whole(y * weights, f"{outcome.name} times weights, as successes,", rows.kept)
        weights, trials = None, weights
    return Problem(matrix, recipe, y, weights, offset, trials, classes, rows.kept, {})


def split_extras(weights: Any, offset: Any) -> tuple[dict[str, str], dict[str, Any]]:
    """Separate those given as a column's name from those given as values."""
    given = {"weights": weights, "offset": offset}
    named = {key: value for key, value in given.items() if isinstance(value, str)}
    return named, {key: v for key, v in given.items() if v is not None and key not in named}
