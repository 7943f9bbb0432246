"""Choose a filter's lambda by predicting held-out points from their neighbours."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats
from oddsmith._resampling import mean_and_se
from oddsmith._trend.interpolate import interpolate
from oddsmith._trend.series import Points, Series
from oddsmith._trend.solver import Curve, Filter


class Method(NamedTuple):
    """A penalty on the absolute or the squared differences."""

    order: int
    squared: bool

    def prepare(self, points: Points) -> tuple[Floats, Filter, Callable[[float], Curve]]:
        """Return the positions that are solved for, their filter, and its fit at a lambda.

        An absolute penalty does not determine the curve in a gap, so gaps are left out of it.
        """
        points = points if self.squared else points.take(points.weights > 0)
        solver = Filter(points, self.order)
        return points.x, solver, solver.squared if self.squared else solver.absolute


def default_grid(solver: Filter, method: Method, n_lam: int) -> Floats:
    top, bottom = solver.useful_range(method.squared)
    return np.exp(np.linspace(math.log(top), math.log(bottom), n_lam))


def held_out_error(
    series: Series, method: Method, lams: Floats, n_folds: int, n_threads: int
) -> tuple[Floats, Floats]:
    """Return the mean squared error and its standard error at each lambda.

    A fold is every `n_folds`-th point, so that each has neighbours. The ends are never held out.
    """
    points = series.points
    observed = np.flatnonzero(points.weights)
    if len(observed) < max(n_folds + 2, 2 * method.order + 2):
        raise ValueError(
            f"{len(observed)} observed values at distinct x are too few to choose lam with "
            f"{n_folds} folds: pass lam, or fewer folds"
        )

    def score(fold: int) -> tuple[list[float], float]:
        test = observed[1 + fold : -1 : n_folds]
        training = points.weights.copy()
        training[test] = 0
        x, _, fit = method.prepare(points._replace(weights=training))
        at, y, weights = (part[test] for part in points)
        # The loss is a sum, so the same smoothness takes a lambda in proportion to the weight.
        share, size = training.sum() / points.weights.sum(), weights.sum()

        def error(lam: float) -> float:
            predicted = interpolate(x, fit(lam * share).values, method.order, at)
            squares = weights * (y - predicted) ** 2 + series.scatter[test]
            return float(squares.sum() / size)

        return parallel_map(error, lams, n_threads if len(x) > 300 else 1), size

    errors, sizes = zip(*map(score, range(n_folds)), strict=True)
    return mean_and_se(np.array(errors), np.array(sizes))
