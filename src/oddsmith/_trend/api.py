"""`trend_filter` and `hp_filter`: from a user's arguments to a result."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.trend_spline import interpolate
from oddsmith._options import check_choice, read_count, read_number, read_numbers
from oddsmith._resampling import one_se_choice
from oddsmith._results import read_only
from oddsmith._trend.series import Series, read_series
from oddsmith._trend.solver import AbsoluteFilter, Filter, SquaredFilter
from oddsmith._trend.trend import Trend
from oddsmith._trend.validate import default_grid, held_out_error


def trend_filter(
    y: Any,
    lam: Any = None,
    order: int = 1,
    x: Any = None,
    *,
    weights: Any = None,
    missing: str = "raise",
    n_lam: int = 30,
    folds: int = 5,
    rule: str = "min",
    n_threads: int | None = None,
) -> Trend:
    """Fit a piecewise polynomial whose knots are chosen by the data.

    Minimises ``sum(w * (y - trend)**2) / 2 + lam * sum(abs(D @ trend))``, where D takes
    differences of order `order + 1`, divided by the spacing of `x`.

    Parameters
    ----------
    y : array
        The series.
    lam : float or array, optional
        The penalty. Cross-validation chooses from an array, or from `n_lam` values by default.
    order : {0, 1, 2, 3}
        The degree of the pieces.
    x : array, optional
        Numbers or times, in any order and with any repeats; by default 0, 1, 2 and so on. Times
        are measured in their median spacing.
    weights : array, optional
        Counts. A row of weight 0 is a gap, which the trend is interpolated across.
    missing : {"raise", "drop"}
        "drop" treats a missing `y` as a gap.
    folds : int
        Each fold holds out every `folds`-th position.
    n_lam : int
        The number of lambdas to try if `lam` is left out.
    rule : {"min", "1se"}
        The lambda of least error, or the largest within a standard error of that.
    n_threads : int, optional
        For cross-validation.

    Returns
    -------
    Trend

    Raises
    ------
    ConvergenceError
        If the duality gap cannot be brought under 1e-7 of the objective.
    """
    order, series = read_count(order, "order", 0, 3), read_series(y, x, weights, missing)
    return _fit(series, AbsoluteFilter(series.points, order), lam, n_lam, folds, rule, n_threads)


def hp_filter(
    y: Any,
    lam: Any = 1600.0,
    x: Any = None,
    *,
    weights: Any = None,
    missing: str = "raise",
    n_lam: int = 30,
    folds: int = 5,
    rule: str = "min",
    n_threads: int | None = None,
) -> Trend:
    """Fit the Hodrick-Prescott trend; the cycle is ``y - fitted``.

    Minimises ``sum(w * (y - trend)**2) + lam * sum(diff(trend, 2)**2)``. With `x`, each change
    of slope is squared and divided by half the distance that it spans.

    Parameters
    ----------
    lam : float, array or None
        The default is the custom for quarterly data. None or an array asks for cross-validation.
    y, x, weights, missing, n_lam, folds, rule, n_threads
        As for `trend_filter`.

    Returns
    -------
    Trend
    """
    series = read_series(y, x, weights, missing)
    return _fit(series, SquaredFilter(series.points, 1), lam, n_lam, folds, rule, n_threads)


def _fit(
    series: Series, solver: Filter, lam: Any, n_lam: int, folds: int, rule: str, n_threads: Any
) -> Trend:
    check_choice(rule, "rule", ("min", "1se"))
    n_lam, folds = read_count(n_lam, "n_lam", 1, 100_000), read_count(folds, "folds", 2)
    n_threads, points = thread_count(n_threads), series.points
    lams = mean = se = None
    if lam is None or (not isinstance(lam, (float, int)) and np.ndim(lam)):
        if lam is None:
            lam = default_grid(solver, n_lam)
        lams = read_only(np.unique(read_numbers(lam, "lam", 0, np.inf))[::-1])
        mean, se = map(read_only, held_out_error(series, solver, lams, folds, n_threads))
        lam = lams[one_se_choice(mean, se)[rule == "1se"]]
    lam = read_number(lam, "lam", 0, np.inf)
    values, knots, gap = solver.fit(lam)

    x, nodes = solver.positions, np.arange(len(points.x))
    if series.point_of_row is not None:
        nodes[series.point_of_row] = np.arange(len(series.x))
    if len(x) < len(points.x):
        nodes, values = nodes[points.weights > 0], interpolate(x, values, solver.order, points.x)
    return Trend(
        read_only(series.by_row(values)),
        read_only(series.x),
        lam,
        solver.order,
        None if knots is None else read_only(series.x[nodes[knots]]),
        max(gap, 0.0),
        lams,
        mean,
        se,
        series.clock,
        read_only(nodes),
    )
