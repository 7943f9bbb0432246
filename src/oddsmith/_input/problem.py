"""From a fitting function's arguments to what a solver needs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.arrays import array_matrix, incomplete_rows
from oddsmith._input.blocks import refuse_non_finite
from oddsmith._input.build import build_matrix, fewer_blocks, plain_matrix, sum_offsets
from oddsmith._input.clean import clean_arrays, clean_table
from oddsmith._input.columns import Column
from oddsmith._input.evaluate import Evaluator, lone_column
from oddsmith._input.factors import Factor, as_factor, without_unused
from oddsmith._input.functions import FACTOR_MAKERS, Constants, is_call
from oddsmith._input.layout import Layout, layout_of_columns, learn_layout
from oddsmith._input.recipe import Recipe
from oddsmith._input.response import (
    FAMILIES,
    Outcome,
    evaluate_observed,
    learn_response,
    read_observed,
    response_name,
)
from oddsmith._input.rows import Rows
from oddsmith._input.syntax import label
from oddsmith._input.tables import Table, as_predictor_table, as_table
from oddsmith._input.terms import Plan, plan_of
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.columns import are_complete
from oddsmith._matrix import Floats, Indices, Matrix

# Takes half the time of a named tuple's own constructor.
_new = tuple.__new__


class Problem(NamedTuple):
    """Checked training data. Its arrays may be the caller's own: never write to them.

    `y` is 0/1 or a proportion of `trials` (binomial), a class number (multinomial) or the value.
    `weights` does not include `trials`. `rows` holds the kept rows' numbers if any were dropped.
    """

    matrix: Matrix
    recipe: Recipe
    y: Floats
    weights: Floats | None
    offset: Floats | None
    trials: Floats | None
    classes: tuple[Any, ...] | None
    rows: Indices | None
    aligned: dict[str, NDArray[Any]]
    n_dropped: int = 0


def prepare(
    first: Any,
    second: Any,
    *,
    family: str,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    every_level: bool = False,
    aligned: Mapping[str, Any] | None = None,
    constants: Constants | None = None,
    keep_rows: bool = False,
) -> Problem:
    """Check (X, y) or (formula, data), and build the model matrix.

    Dense numbers may not be scanned for NaN or infinities: call `refuse_non_finite` when a result
    is not finite. `aligned` holds further per-row inputs; those that are None are left out.
    `constants` are those of poly() and scale(), if they come from more rows than these.
    `keep_rows` lets CSR stay CSR, for a caller that only ever reads all the columns at once.
    """
    formula, table = None, None
    if isinstance(first, str):
        formula, table = first, as_table(second)
    elif type(first) is not np.ndarray or first.dtype.names:
        table = as_predictor_table(first)
    is_bare = weights is None and offset is None and positive is None and not aligned
    if is_bare and missing == "raise" and type(intercept) is bool:
        if table is None:
            clean = clean_arrays(first, second, family, intercept)
        else:
            clean = clean_table(table, formula, second, family, intercept)
        if clean is not None:
            return _new(Problem, clean)
    check_options(family, missing, intercept)
    extras = {key: value for key, value in aligned.items() if value is not None} if aligned else {}
    if weights is not None:
        extras["weights"] = weights
    if offset is not None:
        extras["offset"] = offset

    rows = Rows(family, missing == "drop")
    layout: Layout | int
    node = evaluator = plain = None
    if formula is not None and table is None:
        kind = type(second).__name__
        raise TypeError(f"data must be a data frame or a dict of columns, not {kind}")
    if formula is None and isinstance(second, str):
        raise TypeError(f"y must hold values, not {second!r}; a formula goes before its data")

    if table is None:
        matrix = read_array(first, second, extras, rows, keep_rows)
        layout = matrix.n_columns
    else:
        plan = plan_terms(table, formula, extras, family, intercept)
        intercept, node, plain = plan.intercept, plan.response, plan.plain
        found = _read_together(table, plan, second, extras, rows)
        if found is None:
            columns, found = _read_variables(table, plan, second, extras, rows)
        if found is not None:
            matrix, layout = found, layout_of_columns(plain or ())
        else:
            evaluator, plain = _evaluator(plan, columns, rows, constants), None
            layout = learn_layout(plan, evaluator, every_level)
            matrix = build_matrix(layout, evaluator, rows.count)
    if not (matrix.n_columns or intercept):
        raise ValueError("the model has no columns and no intercept")

    name = response_name(second) if node is None else label(node)
    weights, offset, kept = rows.weights, rows.offset, rows.kept
    y, trials, classes = learn_response(rows.observed, name, family, positive, weights, kept)
    if offset is not None and family == "multinomial" and offset.shape[1] != len(classes or ()):
        raise ValueError(f"offset needs a column for each class, {classes}, not {offset.shape[1]}")
    outcome = _new(Outcome, (name, family, classes, trials is not None, node))
    recipe = Recipe(bool(intercept), layout, outcome, formula, offset is not None, plain)
    if evaluator is not None:
        offset = sum_offsets(recipe.layout, evaluator, offset)
    elif table is None and matrix.blocks and type(matrix.blocks[0]) is not np.ndarray:
        refuse_non_finite(matrix, recipe, kept)
    if trials is weights:
        weights = None
    fields = matrix, recipe, y, weights, offset, trials, classes, kept, rows.aligned
    return _new(Problem, (*fields, rows.given - rows.count))


def check_options(family: Any, missing: Any, intercept: Any) -> None:
    if family not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}, not {family!r}")
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    if not isinstance(intercept, (bool, np.bool_)):
        raise TypeError(f"intercept must be True or False, not {intercept!r}")


def read_array(
    X: Any, y: Any, extras: dict[str, Any], rows: Rows, keep_rows: bool = False
) -> Matrix:
    if extras:
        check_aligned(y=y, **extras)
    matrix = array_matrix(X, "X", keep_rows and not rows.drop)
    incomplete = incomplete_rows(matrix) if rows.drop else None
    rows.complete(matrix.n_rows, {}, read_observed(y, rows.family), extras, incomplete)
    return rows.keep(matrix)


def plan_terms(
    table: Table, formula: str | None, extras: dict[str, Any], family: str, intercept: bool = True
) -> Plan:
    """Expand the formula, and replace the column names among `extras` by the columns."""
    named = extras and {key: value for key, value in extras.items() if isinstance(value, str)}
    if named:
        plan = plan_of(table.header, formula, intercept, (*named.values(),), named.get("offset"))
        if named.pop("offset", None) is not None:
            del extras["offset"]
        extras |= {key: table.raw(name) for key, name in named.items()}
    else:
        plan = plan_of(table.header, formula, intercept, (), None)
    if plan.offsets and family == "multinomial":
        raise ValueError("a multinomial offset must be an array with a column for each class")
    return plan


def _read_together(
    table: Table, plan: Plan, y: Any, extras: dict[str, Any], rows: Rows
) -> Matrix | None:
    """Read plain columns of numbers as an array is read, if the table has a quick way."""
    node = plan.response
    matrix = table.as_matrix(False, False, plan.plain) if plan.is_direct else None
    if matrix is None or (rows.drop and not are_complete(list(matrix.blocks))):
        return None
    check_aligned(data=table.source, y=y if node is None else None, **extras)
    if node is None:
        rows.complete(matrix.n_rows, {}, read_observed(y, rows.family), extras)
    else:
        response = {node.value: table.column(node.value)}
        rows.observed = [rows.complete(matrix.n_rows, response, [], extras)[node.value]]
    return fewer_blocks(rows.keep(matrix))


def _read_variables(
    table: Table, plan: Plan, y: Any, extras: dict[str, Any], rows: Rows
) -> tuple[dict[str, Column], Matrix | None]:
    """Return the complete rows' columns, or their unscanned matrix if that is all it takes."""
    node = plan.response
    if node is None:
        columns, n_rows = table.read(plan.needed, y=y, **extras)
        observed = read_observed(y, rows.family)
    else:
        columns, n_rows = table.read(plan.needed, **extras)
        observed = []
    if rows.drop:
        columns, n_rows = rows.complete(n_rows, columns, observed, extras), rows.count
    matrix = plain_matrix(columns, plan.plain or (), n_rows) if plan.is_direct else None
    if matrix is not None:
        columns = {} if node is None else {node.value: columns[node.value]}
    if not rows.drop:
        rows.complete(n_rows, columns, observed, extras)
    if matrix is not None and node is not None:
        rows.observed = [columns[node.value]]
    return columns, matrix


def _evaluator(
    plan: Plan, columns: dict[str, Column], rows: Rows, constants: Constants | None
) -> Evaluator:
    """Settle the factors' levels, and evaluate a formula's response."""
    declared = {
        lone_column(node) for node in plan.features if node.args and is_call(node, *FACTOR_MAKERS)
    }
    for name, column in columns.items():
        if isinstance(column, Factor):
            # As in R, truth values always have both levels.
            is_truth = all(isinstance(level, bool) for level in column.levels)
            columns[name] = column if is_truth else without_unused(column)
        elif name in declared:
            columns[name] = as_factor(column)
    evaluator = Evaluator(columns, constants or {}, rows.kept)
    if plan.response is not None:
        rows.observed = evaluate_observed(plan.response, evaluator)
    return evaluator
