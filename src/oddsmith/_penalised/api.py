"""`elastic_net` and `path`: from a user's arguments to a result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._families import Family, find_family
from oddsmith._input import Problem, prepare
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats
from oddsmith._model import Model
from oddsmith._options import read_number, y_or_data
from oddsmith._penalised.fitter import PATH_TOLERANCE, SINGLE_TOLERANCE, Fitter
from oddsmith._penalised.grid import Grid, read_grid
from oddsmith._penalised.path import Path, assemble, model_of
from oddsmith._penalised.penalty import read_penalty, read_relax
from oddsmith._penalised.relax import relaxed
from oddsmith._penalised.solutions import Solutions
from oddsmith._streaming.detect import is_streamed

if TYPE_CHECKING:
    from oddsmith._streaming.stream import Stream


def elastic_net(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lam: float,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    relax: float = 0.0,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Model:
    """Fit the lasso, ridge or elastic net at one lambda.

    Minimises the weighted mean of the negative log-likelihood (half the squared residual, for
    Gaussian) plus ``lam * sum(v * (a * abs(b) + (1 - a) * b**2 / 2))``, where `a` is `l1_ratio`,
    `v` is `penalty_factor` and `b` holds the standardised coefficients.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
        X is an array, a SciPy sparse array or a frame. Every level of a categorical gets a column.
    data : optional
        A formula's data, by name instead of in second place.
    lam : float
        The strength of the penalty, 0 or more.
    l1_ratio : float
        From 0 (ridge) to 1 (lasso).
    penalty_factor : float, array or dict by term or column name, optional
        Multiplies each column's penalty, as given: 0 leaves it unpenalised, inf excludes it.
    lower, upper : float, array or dict by term or column name, optional
        Bounds on the coefficients, in the data's units. They must allow 0.
    standardize : bool
        Penalise the coefficients of columns scaled to variance 1. Results are in the data's units.
    relax : float or bool
        How far to move, from 0 to 1, towards the unpenalised fit of the selected columns.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    Model
    """
    y = y_or_data(X, y, data)
    distribution, lams = find_family(family, link), np.array([read_number(lam, "lam", 0, np.inf)])
    relax, threads = read_relax(relax), thread_count(n_threads)
    problem = _read(
        X, y, distribution, relax, n_threads, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing,
    )  # fmt: skip
    options = l1_ratio, penalty_factor, lower, upper, standardize
    if not isinstance(problem, Problem):
        from oddsmith._streaming.path import streamed_path

        return streamed_path(problem, Grid(lams, 1, None, None), options).at(lam)
    penalty = read_penalty(problem.recipe, *options)
    fitter = Fitter(problem, distribution, penalty, threads)
    found = relaxed(fitter, fitter.solve(lams, SINGLE_TOLERANCE), [relax])[0]
    require_refits(found, lams)
    return model_of(found.columns, found.coef[0], problem.recipe, distribution)


def path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lam: Any = None,
    n_lam: int = 100,
    lam_min_ratio: float | None = None,
    max_nonzero: int | None = None,
    l1_ratio: float = 1.0,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    relax: float = 0.0,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> Path:
    """Fit `elastic_net`'s objective along a grid of lambdas.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    lam : array, optional
        Your own grid, in any order. All of it is solved, from the largest value down.
    n_lam : int
        The length of the default grid, which starts where the first predictor enters.
    lam_min_ratio : float, optional
        Its last value over its first: 1e-4 with more rows than columns, or else 1e-2.
    max_nonzero : int, optional
        End the path before the first lambda that uses more predictor columns than this.
    l1_ratio, penalty_factor, lower, upper, standardize, relax
        As for `elastic_net`. A relaxed default grid ends where the selected columns outnumber or
        separate the rows.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    Path
    """
    y = y_or_data(X, y, data)
    distribution, grid = (
        find_family(family, link),
        read_grid(lam, n_lam, lam_min_ratio, max_nonzero),
    )
    relax, threads = read_relax(relax), thread_count(n_threads)
    problem = _read(
        X, y, distribution, relax, n_threads, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing,
    )  # fmt: skip
    options = l1_ratio, penalty_factor, lower, upper, standardize
    if not isinstance(problem, Problem):
        from oddsmith._streaming.path import streamed_path

        found_path = streamed_path(problem, grid, options)
        require_start(found_path.lam, grid.max_nonzero)
        return found_path
    penalty = read_penalty(problem.recipe, *options)
    fitter = Fitter(problem, distribution, penalty, threads)
    lams = grid.lams(fitter.lam_max, problem) if grid.given is None else grid.given
    found = fitter.solve(lams, PATH_TOLERANCE, grid.max_nonzero)
    lams, found = lams[: len(found.loss)], relaxed(fitter, found, [relax])[0]
    require_start(lams, grid.max_nonzero)
    require_refits(found, lams[:1] if grid.given is None else lams)
    return assemble(problem, distribution, lams, found, fitter.scales, relax)


def _read(
    X: Any, y: Any, family: Family, relax: float, n_threads: int | None, **data: Any
) -> Problem | Stream:
    """`data` holds `prepare`'s options."""
    if type(X) is np.ndarray or not is_streamed(X, y, data["missing"], not relax):
        return prepare(X, y, family=family.name, every_level=True, keep_rows=not relax, **data)
    from oddsmith._streaming.stream import Stream

    if relax:
        raise ValueError("relax needs the data in memory; refit the selected columns with om.glm")
    stream = Stream(X, y, family, n_threads, every_level=True, **data)
    return stream.whole or stream


def require_start(lams: Floats, max_nonzero: int | None) -> None:
    if not len(lams):
        raise ValueError(
            f"even the largest lambda uses more than max_nonzero={max_nonzero} columns"
        )


def require_refits(found: Solutions, lams: Floats) -> None:
    if len(found.loss) < len(lams):
        raise ValueError(
            f"relax has no unpenalised fit to move towards at lam={lams[len(found.loss)]:.6g}: "
            "the selected columns outnumber or separate the rows"
        )
