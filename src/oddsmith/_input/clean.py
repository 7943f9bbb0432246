"""Numbers and a response that give no cause for a message, which small fits would notice reading.

Each function returns None unless that is so, and the caller then goes the longer way.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from oddsmith._input.arrays import FEW_INTEGERS
from oddsmith._input.build import fewer_blocks
from oddsmith._input.factors import Factor
from oddsmith._input.header import Header
from oddsmith._input.labels import split_labels
from oddsmith._input.layout import layout_of_columns
from oddsmith._input.recipe import Recipe
from oddsmith._input.response import Outcome, response_name
from oddsmith._input.series import series_reader
from oddsmith._input.syntax import Node
from oddsmith._input.tables import Table
from oddsmith._input.terms import plan_of
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.columns import clean_response, exact_singles
from oddsmith._matrix import Floats, Matrix

# A `Problem`'s fields.
Fields: TypeAlias = tuple[Any, ...]

# Takes half the time of a named tuple's own constructor.
_new = tuple.__new__
_ONE_OUTPUT = ("binomial", "gaussian", "poisson")


def clean_arrays(X: Any, y: Any, family: str, intercept: bool, n_threads: int = 1) -> Fields | None:
    if type(X) is not np.ndarray or type(y) is not np.ndarray:
        return None
    if (response := clean_response(X, y, family)) is None:
        # Many integers are left for a caller that may convert them in bands.
        X = exact_singles(X, n_threads) if X.size <= FEW_INTEGERS else None
        if X is None or (response := clean_response(X, y, family)) is None:
            return None
    (y, classes), (n_rows, n_columns) = response, X.shape
    low, high = classes or (None, None)
    recipe = _recipe(n_columns, None, intercept, "y", family, low, high)
    matrix = _new(Matrix, ((X,), n_rows, n_columns))
    return matrix, recipe, y, None, None, None, classes, None, {}, 0


def clean_table(
    table: Table, formula: str | None, y: Any, family: str, intercept: bool
) -> Fields | None:
    if family not in _ONE_OUTPUT:
        return None
    plan = plan_of(table.header, formula, intercept, (), None)
    if not plan.is_direct or (matrix := table.as_matrix(False, False, plan.plain)) is None:
        return None
    if (response := _response(table, matrix, plan.response, y, family)) is None:
        return None
    name = response_name(y) if plan.response is None else plan.response.value
    y, classes = response
    low, high = classes or (None, None)
    recipe = _recipe(table.header, formula, intercept, name, family, low, high)
    matrix = fewer_blocks(matrix) if len(matrix.blocks) > 1 else matrix
    return matrix, recipe, y, None, None, None, classes, None, {}, 0


def clean_table_again(table: Table, recipe: Recipe, y: Any) -> Fields | None:
    """Read by a fit's recipe, which has already settled which columns are numbers."""
    _, family, classes, is_grouped, node = recipe.outcome
    names = recipe._plain_names
    if not names or is_grouped or family not in _ONE_OUTPUT or (node and node.kind != "name"):
        return None
    names = table.names if names == table.names else names
    has_labels = node and classes and type(classes[0]) not in (int, float)
    if has_labels or (matrix := table.as_matrix(True, False, names)) is None:
        return None
    response = _response(table, matrix, node, y, family)
    if response is None or response[1] != classes:
        return None
    return matrix, recipe, response[0], None, None, None, classes, None, {}, 0


def _response(
    table: Table, matrix: Matrix, node: Node | None, y: Any, family: str
) -> tuple[Floats, Any] | None:
    if node is not None:
        y = table.column(node.value)
    elif type(y) is not np.ndarray:
        if (reader := series_reader(type(y))) is None:  # type: ignore[arg-type]
            return None
        check_aligned(data=table.source, y=y)
        y = reader(y, "y")
    if not isinstance(y, Factor):
        return clean_response(matrix.blocks[0], y, family)  # type: ignore[arg-type]
    is_text = family == "binomial" and {str}.issuperset(map(type, y.levels))
    return split_labels(y, True) if is_text and len(y.codes) == matrix.n_rows else None


@lru_cache(maxsize=64, typed=True)
def _recipe(
    columns: Header | int, formula: str | None, intercept: bool, name: str, family: str, low: Any,
    high: Any,
) -> Recipe:  # fmt: skip
    outcome = Outcome(name, family, None if low is None else (low, high))
    if isinstance(columns, int):
        return Recipe(intercept, columns, outcome)
    plan = plan_of(columns, formula, intercept, (), None)
    layout, outcome = layout_of_columns(plan.plain or ()), outcome._replace(node=plan.response)
    return Recipe(plan.intercept, layout, outcome, formula, False, plan.plain)
