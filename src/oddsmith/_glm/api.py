"""`glm`: from a user's arguments to a Fit."""

from __future__ import annotations

import math
import warnings
from typing import Any

import numpy as np

from oddsmith._errors import SeparationWarning
from oddsmith._families import Family, find_family
from oddsmith._glm.estimate import estimate, limits
from oddsmith._glm.fit import Fit
from oddsmith._input import Problem, prepare
from oddsmith._input.factors import listed
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats
from oddsmith._model import read_only


def glm(
    X: Any,
    y: Any,
    *,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    firth: bool = False,
    cov: str | None = "model",
    n_threads: int | None = None,
) -> Fit:
    """Fit a generalised linear model by maximum likelihood.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
        X is an array, a SciPy sparse array or a frame.
    family : {"binomial", "gaussian", "multinomial", "poisson"}
    link : {"logit", "probit"}, optional
        For the binomial family. The others use their canonical links.
    weights, offset : array, or a column's name
        Weights are counts: a weight of 3 equals three copies of the row.
    intercept : bool
    positive : label, optional
        The class to model; by default the last declared level, or else the larger label.
    missing : {"raise", "drop"}
    firth : bool
        Maximise Firth's penalised likelihood, whose estimates are finite under separation.
    cov : "model" or None
        None skips the standard errors, which saves time when there are many columns.
    n_threads : int, optional
        By default, the cores that this process may use. Results do not depend on it.
    """
    distribution = find_family(family, link)
    if cov not in ("model", None):
        raise ValueError(f"cov must be 'model' or None, not {cov!r}")
    if firth and family == "gaussian":
        raise ValueError("firth=True does not apply to family='gaussian', which has no such bias")
    problem = prepare(
        X,
        y,
        family=family,
        weights=weights,
        offset=offset,
        intercept=intercept,
        positive=positive,
        missing=missing,
    )
    fit = fit_problem(problem, distribution, firth, cov is not None, thread_count(n_threads))
    if fit._direction is not None:
        warnings.warn(
            f"the data are separated: {listed(fit.separated)} have no finite estimate, and are "
            "reported as infinite; firth=True gives finite estimates",
            SeparationWarning,
            stacklevel=2,
        )
    return fit


def fit_problem(
    problem: Problem, family: Family, firth: bool, want_cov: bool, n_threads: int
) -> Fit:
    """Fit data that is already checked. Separation raises no warning here."""
    target = family.target(problem)
    found = estimate(problem, target, firth=firth, want_root=want_cov, n_threads=n_threads)
    basis, floor = found.basis, family.floor(problem)
    finite = basis.to_user(found.coef[..., None].copy())[..., 0]
    if target.level:
        finite[:, 0] += target.level
    coef, direction = finite, None
    if found.separation is not None:
        direction, is_free = limits(found, problem)
        coef = np.where(is_free, np.copysign(np.inf, direction), coef)
    if basis.aliased is not None:
        coef = np.where(basis.aliased, np.nan, coef)

    n_obs, value = _count_observations(problem), max(found.value, floor)
    dispersion, root = 1.0, found.root
    if family.name == "gaussian":
        spare = n_obs - found.coef.size
        dispersion = 2 * value / spare if spare > 0 else math.nan
    if root is not None:
        root = basis.to_user(root.reshape(*found.coef.shape, -1)).reshape(coef.size, -1)
        if dispersion != 1:
            root *= math.sqrt(dispersion)

    def public(by_output: Floats) -> Floats:
        return read_only(by_output.T if family.name == "multinomial" else by_output[0])

    return Fit(
        public(coef),
        problem.recipe,
        family,
        None if coef is finite else public(finite),
        None if direction is None else public(direction),
        deviance=2 * (value - floor),
        null_deviance=2 * max(found.null_value - floor, 0),
        loglik=family.log_likelihood(problem, value),
        n_obs=n_obs,
        rank=found.coef.size,
        dispersion=dispersion,
        iterations=found.iterations,
        firth=bool(firth),
        _root=root,
    )


def _count_observations(problem: Problem) -> float:
    weights, trials = problem.weights, problem.trials
    if trials is not None:
        return float((trials > 0).sum() if weights is None else weights[trials > 0].sum())
    return len(problem.y) if weights is None else float(weights.sum())
