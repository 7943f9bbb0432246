"""The relaxed lasso: blend each solution with the unpenalised fit of the predictors it uses."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._families import total_weights
from oddsmith._glm.api import fit_problem
from oddsmith._input import Recipe, take_columns
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.fitter import SINGLE_TOLERANCE, Fitter
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.solutions import Solutions
from oddsmith._resampling.metrics import mean_deviance


def relaxed(fitter: Fitter, found: Solutions, shares: Sequence[float]) -> list[Solutions]:
    """Return a blend for each share. Those above 0 end where a refit does not exist."""
    if not any(shares):
        return [found] * len(shares)
    problem, weights = fitter.problem, total_weights(fitter.problem)
    start = int(problem.recipe.intercept)
    in_use = found.in_use(problem.recipe.intercept)
    coef, excess, count = found.coef.copy(), found.excess.copy(), 0
    for used in in_use:
        places = np.concatenate([np.arange(start), start + np.flatnonzero(used)])
        if count and (used == in_use[count - 1]).all():
            coef[count] = coef[count - 1]
        elif used.any():
            refit = _refit(fitter, found.columns[places[start:]] - start)
            if refit is None:
                break
            coef[count, places] = refit
        count += 1
    design, blends = fitter.plain_design(), []
    for share in shares:
        if not share:
            blends.append(found)
            continue
        mixed = share * coef[:count] + (1 - share) * found.coef[:count]
        blend = Solutions(found.columns, mixed, np.empty(count), excess[:count])
        for first in range(0, count, 10):
            eta = blend.part(lams := slice(first, first + 10)).link(design, problem.offset)
            blend.loss[lams] = mean_deviance(fitter.family, problem.y, weights, eta)
        blend.loss[:] *= fitter.objective.loss.total_weight / 2
        blends.append(blend)
    return blends


def _refit(fitter: Fitter, predictors: Indices) -> Floats | None:
    """Fit with bounds but no penalty. None if there are too few rows, or they are separated."""
    problem, weights = fitter.problem, total_weights(fitter.problem)
    intercept, threads = problem.recipe.intercept, fitter.n_threads
    n_rows = len(problem.y) if weights is None else np.count_nonzero(weights)
    if len(predictors) + intercept > n_rows:
        return None
    chosen = problem._replace(
        matrix=take_columns(problem.matrix, predictors),
        recipe=Recipe(intercept, len(predictors), problem.recipe.outcome),
    )
    try:
        fit = fit_problem(chosen, fitter.family, False, False, threads)
    except ConvergenceError:  # On the very edge of separation.
        return None
    if fit.separated:
        return None
    coef = np.where(np.isnan(fit.coef), 0, fit.coef).reshape(len(fit.coef), -1)
    if fitter.objective.loss.coupled:
        coef = np.insert(coef, 0, 0, axis=1)
        coef -= coef.mean(axis=1, keepdims=True)
    lower, upper = fitter.objective.table[predictors + intercept, 2:].T.copy()
    if ((lower <= coef[int(intercept) :].T) & (upper >= coef[int(intercept) :].T)).all():
        return coef
    bounded = Fitter(chosen, fitter.family, Penalty(1.0, 0.0, lower, upper), threads)
    found = bounded.solve(np.zeros(1), SINGLE_TOLERANCE)
    coef[:] = 0
    coef[found.columns] = found.coef[0]
    return coef
