"""Least squares from the survey alone. Plain numeric columns need no recipe to be multiplied."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oddsmith._families import Family
from oddsmith._input import Problem, Recipe
from oddsmith._input.build import plain_matrix
from oddsmith._input.factors import Factor
from oddsmith._input.response import Outcome
from oddsmith._input.vectors import as_float64
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._kernels.estimate import Estimate, first_estimate
from oddsmith._penalised.compress import Moments, compress, moments_of
from oddsmith._streaming.reading import Part

_MAX_COLUMNS = 1000
# The cross-products are good to 1e-14, and no pass over the residuals mends what they lose.
_MAX_AMPLIFICATION = 2e3
_MAX_DISTANCE = 1e3  # Of a mean from zero, in standard deviations.


def moments_of_part(part: Part, n_threads: int) -> Moments | None:
    """Return None unless the response and every term is a column of finite numbers."""
    rows, plan, matrix = part.rows, part.plan, part.matrix
    y = rows.observed[0] if len(rows.observed) == 1 else None
    if plan is not None and plan.plain:
        matrix = plain_matrix(part.columns, plan.plain, rows.count)
        if plan.response is not None:
            y = part.columns[plan.response.value] if plan.response.kind == "name" else None
    if matrix is None or y is None or isinstance(y, Factor) or matrix.n_columns > _MAX_COLUMNS:
        return None
    recipe, y = Recipe(False, matrix.n_columns, Outcome("y", None)), as_float64(y, part.y_name)
    problem = Problem(matrix, recipe, y, rows.weights, rows.offset, None, None, None, {})
    moments = moments_of(problem, n_threads)
    return moments if np.isfinite(moments.scatter).all() else None


def estimate_of_moments(
    moments: Moments, recipe: Recipe, family: Family, n_threads: int
) -> tuple[Estimate, float] | None:
    """Return the estimate and its level, or None if only more passes can give all their digits."""
    means, scatter = moments.origin + moments.mean, moments.scatter.diagonal()
    if not (np.abs(means) < _MAX_DISTANCE * np.sqrt(scatter.clip(0) / moments.weight)).all():
        return None
    rows = compress(moments, replace(recipe, intercept=False), n_threads)._replace(recipe=recipe)
    target = family.target(rows)
    found, doubtful = first_estimate(rows, target, False, True, n_threads, True, False)
    if doubtful is not None or found.root is None:
        return None
    start = int(recipe.intercept)
    squares = scatter if start else scatter + moments.weight * means**2
    inflation = (row_lengths(found.root)[start:] ** 2 * squares[:-1]).max(initial=1)
    terms = (found.coef[0, start:] ** 2 * squares[:-1]).sum() + squares[-1]
    is_sound = inflation < _MAX_AMPLIFICATION and terms < _MAX_AMPLIFICATION * found.value
    return (found, target.level) if is_sound else None
