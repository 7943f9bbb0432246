"""Learn a formula's constants, those of `poly` and `scale`, from a fold's training rows alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oddsmith._input import Problem
from oddsmith._input.build import build_matrix
from oddsmith._input.columns import take
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.factors import as_factor, match_levels
from oddsmith._input.tables import as_table
from oddsmith._input.vectors import float_vector


def recoder(problem: Problem, data: Any) -> Callable[[Problem], Problem] | None:
    """Return a function that rebuilds every row of a training problem, if one is needed."""
    layout = problem.recipe.source
    if isinstance(layout, int) or not layout.constants or (table := as_table(data)) is None:
        return None
    columns = table.read(layout.variables)[0]
    for name, levels in layout.variables.items():
        column = columns[name] if problem.rows is None else take(columns[name], problem.rows)
        if levels is None:
            columns[name] = float_vector(column, name)
        else:
            columns[name] = match_levels(as_factor(column), levels, name)

    def recode(training: Problem) -> Problem:
        assert training.weights is not None
        rows = np.flatnonzero(training.weights)
        learner = Evaluator({name: take(column, rows) for name, column in columns.items()}, {})
        build_matrix(layout, learner, len(rows))
        evaluator = Evaluator(columns, {**layout.constants, **learner.constants})
        return training._replace(matrix=build_matrix(layout, evaluator, len(training.y)))

    return recode
