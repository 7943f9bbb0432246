"""`best_subset`, `subset_path` and `cv_subset_path`: from a user's arguments to a result."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from oddsmith._errors import ConvergenceError, SeparationWarning, require_memory
from oddsmith._families import Family, total_weights
from oddsmith._held_out import held_out_scores, single_output_family
from oddsmith._input import Problem, prepare
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Matrix
from oddsmith._model import Model
from oddsmith._options import read_count, read_flag, read_number
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._resampling import find_metric, make_folds, per_row_inputs
from oddsmith._results import read_only
from oddsmith._subsets.results import CVSubsetPath, SubsetPath
from oddsmith._subsets.search import Search

_DEFAULT_SIZE = 30


class _Job:
    def __init__(
        self, problem: Problem, family: Family, l2: Any, standardize: Any, n_threads: int | None
    ) -> None:
        self.problem, self.family, self.l2 = problem, family, read_number(l2, "l2", 0, np.inf)
        penalty = Penalty(0.0, standardize=read_flag(standardize, "standardize"))
        self.objective = Objective(problem, family, penalty, thread_count(n_threads))
        self.search = Search(self.objective, self.l2)
        weights = total_weights(problem)
        n_rows = len(problem.y) if weights is None else int(np.count_nonzero(weights))
        n_usable = int(self.objective.usable.sum()) - problem.recipe.intercept
        self.largest = n_usable if self.l2 else min(n_usable, n_rows - problem.recipe.intercept)
        self.default_size = min(self.largest, _DEFAULT_SIZE, n_rows // 2)

    def path(self, max_size: int, first_polished: int = 0) -> SubsetPath:
        """Sizes below `first_polished` keep the search's own, slightly rougher, coefficients."""
        objective, surface = self.objective, self.search.surface
        max_size = min(max_size, self.largest)
        require_memory(16.0 * max_size * objective.design.n_columns, f"size {max_size:,}")
        supports = self.search.reach(max_size)
        if objective.loss.quadratic:
            supports[first_polished:] = map(surface.polish, supports[first_polished:])
        columns = np.unique(np.concatenate([support.columns for support in supports]))
        coef = np.zeros((len(supports), len(columns)))
        for row, support in zip(coef, supports, strict=True):
            row[columns.searchsorted(support.columns)] = support.coef
        values = np.array([support.value for support in supports])
        loss = values - (surface.ridge[columns] * coef**2).sum(axis=1) / 2
        sizes, n_usable = np.arange(len(supports)), len(surface.usable) - surface.n_fixed
        return SubsetPath(
            self.problem.recipe,
            self.l2,
            read_only(2 * np.maximum(loss - self.family.floor(self.problem), 0)),
            read_only(values / objective.loss.total_weight),
            read_only((sizes <= self.search.proven) | (n_usable < 2)),
            self.family,
            read_only(columns),
            read_only(objective.to_user(columns, coef[:, None])[:, :, 0]),
        )

    def is_separated(self, size: int) -> bool:
        return self.search.separated is not None and self.search.separated <= size


def _separation(size: int | None) -> str:
    return (
        f"a subset of size {size} separates the data, so its coefficients have no finite "
        "estimate; a ridge term such as l2=1e-3 gives them one"
    )


def best_subset(
    X: Any,
    y: Any,
    *,
    size: int | None = None,
    lam: float | None = None,
    l2: float = 0.0,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **data: Any,
) -> Model:
    """Fit the best model of one size, or under an L0 penalty.

    Minimises ``mean loss + lam * size + l2 * sum(b**2) / 2`` by the search of `subset_path`.

    Parameters
    ----------
    size, lam : pass exactly one
        The number of predictors, or the price of each.
    X, y, l2, standardize, family, link, n_threads, **data
        As for `subset_path`.

    Raises
    ------
    ConvergenceError
        If `l2` is 0 and the search meets a subset that separates the data.
    """
    if (size is None) == (lam is None):
        raise TypeError("pass either size or lam; cv_subset_path chooses a size from the data")
    size = None if size is None else read_count(size, "size", 0)
    price = 0.0 if lam is None else read_number(lam, "lam", 0, np.inf)
    distribution = single_output_family(family, link)
    problem = prepare(X, y, family=family, every_level=True, **data)
    job = _Job(problem, distribution, l2, standardize, n_threads)
    if size is None:
        size = _priced_size(job, price)
    available = job.largest
    if size <= available:
        found = job.path(size, first_polished=size)
        if job.is_separated(size):
            raise ConvergenceError(_separation(job.search.separated))
        if (available := found.size[-1]) == size:
            return found.at(size)
    raise ValueError(f"size is {size}, but only {available} predictors are linearly independent")


def _priced_size(job: _Job, lam: float) -> int:
    """Search on until the best size is well inside the range, or no larger one could win."""
    limit, total = 4, job.objective.loss.total_weight
    floor = job.family.floor(job.problem) / total
    while True:
        supports = job.search.reach(min(limit, job.largest))
        costs = [support.value / total + lam * size for size, support in enumerate(supports)]
        size = int(np.argmin(costs))
        if floor + lam * len(costs) >= costs[size]:
            return size
        if job.is_separated(limit):
            if job.search.separated_value / total + lam * len(costs) < costs[size]:
                raise ConvergenceError(_separation(job.search.separated))
            return size
        if len(costs) <= limit or limit >= max(2 * size, size + 20):
            return size
        limit = min(2 * limit, max(2 * size, size + 20))


def subset_path(
    X: Any,
    y: Any,
    *,
    max_size: int | None = None,
    l2: float = 0.0,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    n_threads: int | None = None,
    **data: Any,
) -> SubsetPath:
    """Find the best model of each size by adding, dropping and swapping predictors.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
        Each level of a factor counts as a predictor.
    max_size : int, optional
        By default 30, or half the rows if that is fewer. The path ends early at the predictors'
        rank, and with a warning before a subset that separates the data.
    l2 : float
        Adds ``l2 * sum(b**2) / 2`` to the mean loss.
    standardize : bool
        Whether `b` is the coefficient of the column scaled to variance 1. Only `l2` depends on it.
    family : {"binomial", "gaussian", "poisson"}
    link, n_threads, **data
        As for `glm`, with `weights`, `offset`, `intercept`, `positive` and `missing` in `data`.
    """
    distribution = single_output_family(family, link)
    problem = prepare(X, y, family=family, every_level=True, **data)
    job = _Job(problem, distribution, l2, standardize, n_threads)
    max_size = job.default_size if max_size is None else read_count(max_size, "max_size", 0)
    found = job.path(max_size)
    if job.is_separated(max_size):
        message = f"the path ends early: {_separation(job.search.separated)}"
        warnings.warn(message, SeparationWarning, stacklevel=2)
    return found


def cv_subset_path(
    X: Any,
    y: Any,
    *,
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
    n_threads: int | None = None,
    **data: Any,
) -> CVSubsetPath:
    """Choose a subset's size by cross-validation.

    `folds`, `metric`, `seed`, `groups` and `stratify` are as for `cv_path`, and the rest as for
    `subset_path`. If the last size scores best, the default range is extended; a given `max_size`,
    or separation in a fold, gives a warning.
    """
    distribution, threads = single_output_family(family, link), thread_count(n_threads)
    measure, aligned = find_metric(metric, distribution), per_row_inputs(folds, groups)
    problem = prepare(X, y, family=family, every_level=True, aligned=aligned, **data)
    splits = make_folds(problem, folds, seed, stratify)
    job = _Job(problem, distribution, l2, standardize, threads)
    limit = job.default_size if max_size is None else read_count(max_size, "max_size", 0)
    separated = []

    def predict(training: Problem, held_out: Matrix) -> Floats:
        fold = _Job(training, distribution, l2, standardize, threads)
        fits = fold.path(limit, first_polished=limit + 1)
        separated.append(fold.is_separated(limit))
        design = Design(held_out, problem.recipe.intercept, threads)
        return multiply(design, np.ascontiguousarray(fits._values), fits._columns)

    while True:
        whole = job.path(limit)
        scores = held_out_scores(problem, y, distribution, splits, measure, predict, threads)
        mean, se = (read_only(part[: len(whole.size)]) for part in scores)
        curve = CVSubsetPath(whole, mean, se, metric, len(splits.test))
        if curve.size_min < len(mean) - 1 or curve.size_min == job.largest:
            return curve
        if len(mean) <= limit:
            if any(separated) or job.is_separated(limit):
                message = (
                    f"the best size is the last that could be scored: {_separation(len(mean))}"
                )
                warnings.warn(message, SeparationWarning, stacklevel=2)
            return curve
        if max_size is not None:
            message = f"the best size is max_size, {limit}, so a larger one may be better"
            warnings.warn(message, stacklevel=2)
            return curve
        limit = min(2 * limit + 1, job.largest)
