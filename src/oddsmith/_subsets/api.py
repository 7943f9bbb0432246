"""`best_subset`, `subset_path` and `cv_subset_path`: from a user's arguments to a result."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from oddsmith._errors import SeparationWarning
from oddsmith._held_out import held_out_scores, single_output_family
from oddsmith._input import Problem, prepare
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Matrix
from oddsmith._model import Model
from oddsmith._options import read_count, read_number, y_or_data
from oddsmith._resampling import find_metric, make_folds, per_row_inputs
from oddsmith._results import read_only
from oddsmith._subsets.job import Job, read_ridge, separation_message
from oddsmith._subsets.results import CVSubsetPath, SubsetPath

# In smaller data, the folds' threads would only wait for the interpreter.
_THREADED_VALUES = 30_000
_THREADED_GAUSSIAN_VALUES = 200_000


def best_subset(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    size: int | None = None,
    lam: float | None = None,
    l2: float = 0.0,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Model:
    """Fit the best model of one size, or under an L0 penalty.

    Minimises ``mean loss + lam * size + l2 * sum(b**2) / 2`` by the search of `subset_path`.

    Parameters
    ----------
    size, lam : pass exactly one
        The number of predictors, or the price of each.
    X, y, l2, standardize, family
        As for `subset_path`.
    data : optional
        A formula's data, by name instead of in second place.
    link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    Model
        The predictors that are left out have coefficients of zero.

    Raises
    ------
    ConvergenceError
        If `l2` is 0 and the search meets a subset that separates the data.
    """
    y = y_or_data(X, y, data)
    if (size is None) == (lam is None):
        raise TypeError("pass either size or lam; cv_subset_path chooses a size from the data")
    size = None if size is None else read_count(size, "size", 0)
    price = 0.0 if lam is None else read_number(lam, "lam", 0, np.inf)
    distribution = single_output_family(family, link)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True,
    )  # fmt: skip
    job = Job(problem, distribution, read_ridge(l2, standardize), thread_count(n_threads))
    return job.model(job.priced_size(price) if size is None else size)


def subset_path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    max_size: int | None = None,
    l2: float = 0.0,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> SubsetPath:
    """Find the best model of each size by adding, dropping and swapping predictors.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
        Each level of a factor counts as a predictor.
    data : optional
        A formula's data, by name instead of in second place.
    max_size : int, optional
        By default 30, or half the rows if that is fewer. The path ends early at the predictors'
        rank, and with a warning before a subset that separates the data.
    l2 : float
        Adds ``l2 * sum(b**2) / 2`` to the mean loss.
    standardize : bool
        Whether `b` is the coefficient of the column scaled to variance 1. Only `l2` depends on it.
    family : {"binomial", "gaussian", "poisson"}
    link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    SubsetPath
    """
    y = y_or_data(X, y, data)
    distribution = single_output_family(family, link)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True,
    )  # fmt: skip
    job = Job(problem, distribution, read_ridge(l2, standardize), thread_count(n_threads))
    max_size = job.default_size if max_size is None else read_count(max_size, "max_size", 0)
    found = job.path(max_size)
    if job.is_separated(max_size):
        message = f"the path ends early: {separation_message(job.search.separated)}"
        warnings.warn(message, SeparationWarning, stacklevel=2)
    return found


def cv_subset_path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    folds: Any = 10,
    metric: str = "deviance",
    seed: int = 0,
    groups: Any = None,
    stratify: bool = True,
    max_size: int | None = None,
    l2: float = 0.0,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> CVSubsetPath:
    """Choose a subset's size by cross-validation.

    If the last size scores best, the default range is extended; a given `max_size`, or separation
    in a fold, gives a warning.

    Parameters
    ----------
    X, y, max_size, l2, standardize, family
        As for `subset_path`.
    data : optional
        A formula's data, by name instead of in second place.
    folds, metric, seed, groups, stratify
        As for `cv_path`.
    link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    CVSubsetPath
    """
    y = y_or_data(X, y, data)
    distribution, threads = single_output_family(family, link), thread_count(n_threads)
    measure, aligned = find_metric(metric, distribution), per_row_inputs(folds, groups)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True, aligned=aligned,
    )  # fmt: skip
    splits = make_folds(problem, folds, seed, stratify)
    ridge = read_ridge(l2, standardize)
    job = Job(problem, distribution, ridge, threads)
    limit = job.default_size if max_size is None else read_count(max_size, "max_size", 0)
    separated = []
    least = _THREADED_GAUSSIAN_VALUES if family == "gaussian" else _THREADED_VALUES
    at_once = threads if len(problem.y) * problem.matrix.n_columns >= least else 1

    def predict(training: Problem, held_out: Matrix) -> Floats:
        fold = Job(training, distribution, ridge, threads)
        columns, coef = fold.coefficients(fold.reach(limit))
        separated.append(fold.is_separated(limit))
        design = Design(held_out, problem.recipe.intercept, threads)
        return multiply(design, np.ascontiguousarray(coef), columns)

    while True:
        whole = job.path(limit)
        scores = held_out_scores(problem, y, distribution, splits, measure, predict, at_once)
        mean, se = (read_only(part[: len(whole.size)]) for part in scores)
        curve = CVSubsetPath(whole, mean, se, metric, len(splits.test))
        if len(mean) - 1 == job.largest or curve.size_min < len(mean) - 1:
            return curve
        if len(mean) <= limit:
            if any(separated) or job.is_separated(limit):
                cause = separation_message(len(mean))
                message = f"the best size is the last that could be scored: {cause}"
                warnings.warn(message, SeparationWarning, stacklevel=2)
            return curve
        if max_size is not None:
            message = f"the best size is max_size, {limit}, so a larger one may be better"
            warnings.warn(message, stacklevel=2)
            return curve
        limit = min(2 * limit + 1, job.largest)
