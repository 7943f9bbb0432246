"""Read a fit's training data once more, with the fit's own recipe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith._input.arrays import array_matrix, incomplete_rows
from oddsmith._input.clean import clean_arrays, clean_table_again
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.problem import Problem
from oddsmith._input.recipe import Recipe
from oddsmith._input.response import (
    apply_outcome,
    evaluate_observed,
    read_observed,
    without_weightless,
)
from oddsmith._input.rows import Rows
from oddsmith._input.syntax import names_in
from oddsmith._input.tables import as_predictor_table, as_table
from oddsmith._input.vectors import check_aligned
from oddsmith._matrix import Floats, Matrix


def prepare_again(
    recipe: Recipe, data: Any, y: Any, extras: Mapping[str, Any], drop: bool, n_threads: int = 1
) -> tuple[Problem, int]:
    """Read training data with a fit's own recipe. Also return its length before any dropping.

    The matrix is as from `Recipe.matrix(..., once=True)`. `extras` holds no None.
    """
    outcome = recipe.outcome
    if not (drop or extras or recipe.needs_offset) and (y is None) != (outcome.node is None):
        clean = None
        if type(recipe.source) is int:
            clean = clean_arrays(data, y, outcome.family or "", recipe.intercept, n_threads)
            if clean and clean[1] is not recipe and clean[1] != recipe:
                clean = None
        elif (table := as_predictor_table(data)) is not None:
            data, clean = table, clean_table_again(table, recipe, y)
        if clean:
            return tuple.__new__(Problem, clean), clean[0].n_rows
    if outcome.node is not None and y is not None:
        raise ValueError("the formula finds the response in the data: leave out y")
    if outcome.node is None and y is None:
        table = as_table(data)
        if table is None or outcome.name not in table.names:
            raise ValueError("the model was fitted to X and y: pass y too")
        y = table.raw(outcome.name)
    needed = () if outcome.node is None else names_in(outcome.node)
    matrix, offset, data, rows = read_again(recipe, data, y, extras, drop, needed, True)
    observed, weights = rows.observed, rows.weights
    if outcome.node is not None and outcome.node.kind == "name":
        observed = [data[outcome.node.value]]
    elif outcome.node is not None:
        evaluator = Evaluator(data, recipe.layout.constants, rows.kept)
        observed = evaluate_observed(outcome.node, evaluator)
    if outcome.classes and not outcome.grouped:
        observed = [without_weightless(observed[0], outcome.name, weights), *observed[1:]]
    values, trials, classes = apply_outcome(outcome, observed)
    if outcome.grouped and trials is None:
        weights, trials = None, weights
    fields = matrix, recipe, values, weights, offset, trials, classes, rows.kept
    return tuple.__new__(Problem, (*fields, {}, 0)), rows.given


def read_again(
    recipe: Recipe,
    data: Any,
    y: Any,
    extras: Mapping[str, Any],
    drop: bool,
    also: Sequence[str] = (),
    once: bool = False,
) -> tuple[Matrix, Floats | None, Any, Rows]:
    """Return the complete rows' matrix, total offset and data, which `also` has those columns."""
    family = recipe.outcome.family or ""
    rows, given = Rows(family, drop), dict(extras)
    observed = [] if y is None else read_observed(y, family)
    table = recipe._table(data)
    if table is None:
        check_aligned(y=y, **given)
        if not drop and getattr(data, "ndim", None) == 2:  # `recipe.matrix` will convert it.
            rows.complete(data.shape[0], {}, observed, given)
        else:
            matrix = array_matrix(data, "X")
            incomplete = incomplete_rows(matrix) if drop else None
            rows.complete(matrix.n_rows, {}, observed, given, incomplete)
            if rows.kept is not None:
                kept: Any = rows.keep(matrix).blocks[0]
                data = kept.tocsr() if getattr(data, "format", None) == "csr" else kept
        return *recipe.matrix(data, rows.offset, once=once), data, rows
    for key, name in given.items():
        given[key] = table.raw(name) if isinstance(name, str) else name
    has_labels = also and not {int, float}.issuperset(map(type, recipe.outcome.classes or ()))
    if not (drop or has_labels) and (whole := recipe.whole_matrix(table, once)):
        check_aligned(data=table.source, y=y, **given)
        columns = {name: table.column(name) for name in also}
        rows.complete(whole.n_rows, columns, observed, given)
        return whole, recipe.total_offset(rows.offset, None, rows.count), columns or table, rows
    names = dict.fromkeys([*recipe.variables, *also])
    columns, n_rows = table.read(names, recipe.has_only_numbers and not has_labels, y=y, **given)
    # The variables are checked as the matrix is built, or as it is multiplied.
    doubted = columns if drop else {name: columns[name] for name in also}
    columns |= rows.complete(n_rows, doubted, observed, given)
    matrix, evaluator = recipe.matrix_of_columns(columns, rows.count, True)
    return matrix, recipe.total_offset(rows.offset, evaluator, rows.count), columns, rows
