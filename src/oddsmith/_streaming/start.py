"""Starting points from the sample. They save passes, and have no say in the answer."""

from __future__ import annotations

import copy

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError
from oddsmith._families import Family
from oddsmith._input import Problem
from oddsmith._input.blocks import column_spans
from oddsmith._matrix import Codes, Floats
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.solver import Solver

_TOLERANCE = 1e-6
_RARE_EFFECT = 3.0  # The few sampled rows of a rare level may well be separated.
_FEW_ROWS = 100


def rough_fit(sample: Problem, family: Family, n_threads: int) -> Floats:
    """Fit with a light ridge, which is well defined whatever the sample aliases or separates."""
    objective = Objective(sample, family, Penalty(l1_ratio=0.0), n_threads)
    unit = objective.loss.total_weight / objective.loss.n_rows
    table = objective.table / [1, objective.loss.n_rows, 1, 1]
    table[_indicators(sample) < np.inf, 1] = unit
    coef: Floats = rough_path(objective, table, np.array([0.25]))[0]
    return coef[1:] - coef[0] if objective.loss.coupled else coef


def rough_path(objective: Objective, table: Floats, lams: Floats) -> Floats:
    """Return the sample's coefficients under the penalties of `table`, by lambda."""
    objective = copy.copy(objective)
    objective.table = table = table.copy()
    rare = _indicators(objective.problem) < _FEW_ROWS
    if not objective.loss.quadratic:
        table[rare, 2:] = table[rare, 2:].clip(-_RARE_EFFECT, _RARE_EFFECT)
    coef, done = np.zeros((len(lams), *objective.start.shape)), 0
    try:
        for columns, values, *_ in Solver(objective).follow(lams, _TOLERANCE):
            coef[done : done + len(values), :, columns] = values
            done += len(values)
    except ConvergenceError:
        coef[done:] = coef[done - 1] if done else objective.start
    return coef


def _indicators(sample: Problem) -> NDArray[np.float64]:
    """Count the rows of each indicator column. Other columns get infinity."""
    counts = np.full(sample.recipe.intercept + sample.matrix.n_columns, np.inf)
    for block, span in column_spans(sample.matrix):
        if isinstance(block, Codes) and block.values is None:
            rows = np.bincount(block.codes + 1, minlength=block.n_columns + 1)[1:]
            counts[int(sample.recipe.intercept) :][span] = rows
    return counts
