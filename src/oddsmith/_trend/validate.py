"""Choose a filter's lambda by predicting held-out points from their neighbours."""

from __future__ import annotations

import math

import numpy as np

from oddsmith._kernels.pool import parallel_map
from oddsmith._kernels.trend_spline import interpolate
from oddsmith._matrix import Floats
from oddsmith._resampling import mean_and_se
from oddsmith._trend.series import Series
from oddsmith._trend.solver import Filter, SquaredFilter

_THREADED_WORK = 5000  # Points, times the passes that a fit makes over them.


def default_grid(solver: Filter, n_lam: int) -> Floats:
    top, bottom = solver.useful_range()
    return np.exp(np.linspace(math.log(top), math.log(bottom), n_lam))


def held_out_error(
    series: Series, solver: Filter, lams: Floats, n_folds: int, n_threads: int
) -> tuple[Floats, Floats]:
    """Return the mean squared error and its standard error at each lambda.

    A fold is every `n_folds`-th point, so that each has neighbours. The ends are never held out.
    """
    points = series.points
    observed = np.flatnonzero(points.weights)
    if len(observed) < max(n_folds + 2, 2 * solver.order + 2):
        raise ValueError(
            f"{len(observed)} observed values at distinct x are too few to choose lam with "
            f"{n_folds} folds: pass lam, or fewer folds"
        )

    if len(observed) * (1 if isinstance(solver, SquaredFilter) else 20) < _THREADED_WORK:
        n_threads = 1

    def score(fold: int) -> tuple[list[float], float]:
        test = observed[1 + fold : -1 : n_folds]
        training = points.weights.copy()
        training[test] = 0
        trained = type(solver)(points._replace(weights=training), solver.order)
        at, y, weights = (part[test] for part in points)
        # The loss is a sum, so the same smoothness takes a lambda in proportion to the weight.
        share, size = training.sum() / points.weights.sum(), weights.sum()

        scatter = 0.0 if series.scatter is None else series.scatter[test].sum()

        def error(lam: float) -> float:
            values = trained.fit(lam * share).values
            misses = interpolate(trained.positions, values, solver.order, at) - y
            return float(((weights * misses * misses).sum() + scatter) / size)

        return parallel_map(error, lams.tolist(), n_threads), size

    errors, sizes = zip(*map(score, range(n_folds)), strict=True)
    return mean_and_se(np.array(errors), np.array(sizes))
