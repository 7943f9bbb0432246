"""`kernel_regression` and `cv_kernel_regression`: from a user's arguments to a result."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from oddsmith._held_out import held_out_scores, single_output_family
from oddsmith._input import Problem, prepare
from oddsmith._kernel_models.results import CVKernel, KernelModel
from oddsmith._kernel_models.training import Training, read_settings
from oddsmith._matrix import Floats, Matrix
from oddsmith._options import read_number, read_numbers, y_or_data
from oddsmith._resampling import find_metric, make_folds, one_se_choice, per_row_inputs
from oddsmith._results import read_only

_TINY = 1e-300
_TINY_ROWS = 150  # Threads would only wait for the interpreter.
_SMALL_ROWS = 2000  # Up to here the folds run side by side, each with its own kernel matrix.


def kernel_regression(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    lam: float,
    kernel: str = "gaussian",
    gamma: float | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    n_landmarks: int | None = None,
    standardize: bool = True,
    seed: int = 0,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> KernelModel:
    """Fit kernel logistic regression or, with family="gaussian", kernel ridge regression.

    Minimises ``mean loss + lam * |f|**2 / 2`` over the kernel's functions f. The intercept is free.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    lam : float
        Above 0. scikit-learn's `alpha` is ``n * lam``, and its `C` is ``1 / (n * lam)``.
    kernel : {"gaussian", "polynomial"}
        ``exp(-gamma * |a - b|**2)`` or ``(gamma * a @ b + coef0)**degree``.
    gamma, degree, coef0 : optional
        By default 1 over the columns' summed variance, 3 and 1.
    n_landmarks : int, optional
        Restrict f to the span of this many rows, drawn at random. By default the fit is exact
        up to 10,000 rows and has 1,000 landmarks beyond. The number of rows or more is exact.
    seed : int
        Decides the landmarks.
    standardize : bool
        Centre the columns and scale them to variance 1 before the kernel is applied.
    family : {"binomial", "gaussian", "poisson"}
    link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    KernelModel
    """
    y = y_or_data(X, y, data)
    distribution, lam = single_output_family(family, link), read_number(lam, "lam", _TINY, np.inf)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True,
    )  # fmt: skip
    settings = read_settings(
        problem, kernel, degree, coef0, n_landmarks, standardize, seed, n_threads
    )
    training = Training(problem, distribution, settings)
    gamma = training.default_gamma if gamma is None else read_number(gamma, "gamma", _TINY, np.inf)
    return training.models(gamma, np.array([lam]))[0]


def cv_kernel_regression(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    folds: Any = 10,
    metric: str = "deviance",
    seed: int = 0,
    groups: Any = None,
    stratify: bool = True,
    lam: Any = None,
    kernel: str = "gaussian",
    gamma: Any = None,
    degree: int | None = None,
    coef0: float | None = None,
    n_landmarks: int | None = None,
    standardize: bool = True,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> CVKernel:
    """Choose `lam`, and `gamma` if it is a list, by cross-validation.

    Parameters
    ----------
    lam : array, optional
        By default 17 values from 1 down to 1e-8. If the least of those given scores best, there is
        a warning.
    gamma : float or array, optional
    X, y, kernel, degree, coef0, n_landmarks, standardize, family
        As for `kernel_regression`.
    data : optional
        A formula's data, by name instead of in second place.
    folds, metric, seed, groups, stratify
        As for `cv_path`. `seed` also decides the landmarks.
    link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`.

    Returns
    -------
    CVKernel
    """
    y = y_or_data(X, y, data)
    distribution = single_output_family(family, link)
    measure, aligned = find_metric(metric, distribution), per_row_inputs(folds, groups)
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True, aligned=aligned,
    )  # fmt: skip
    settings = read_settings(
        problem, kernel, degree, coef0, n_landmarks, standardize, seed, n_threads
    )
    splits = make_folds(problem, folds, seed, stratify)
    whole = Training(problem, distribution, settings)
    lams = np.logspace(0, -8, 17) if lam is None else read_numbers(lam, "lam", _TINY, np.inf)
    gammas = read_numbers(whole.default_gamma if gamma is None else gamma, "gamma", _TINY, np.inf)
    lams, gammas = (np.array(sorted({*each.tolist()})) for each in (lams, gammas))
    lams = lams[::-1]

    def predict(problem: Problem, held_out: Matrix) -> Floats:
        training = Training(problem, distribution, settings)
        return np.concatenate([training.links(width, lams, held_out) for width in gammas.tolist()])

    at_once = settings.n_threads if _TINY_ROWS < len(problem.y) <= _SMALL_ROWS else 1
    scores = held_out_scores(problem, y, distribution, splits, measure, predict, at_once)
    row = one_se_choice(*scores, measure.sign)[0] // len(lams)
    mean, se = (read_only(part.reshape(len(gammas), -1)) for part in scores)
    best, simplest = one_se_choice(mean[row], se[row], measure.sign)
    if lam is not None and best + 1 == len(lams) > 1:
        message = f"the best lambda, {lams[best]:.4g}, is the last, so a smaller one may be better"
        warnings.warn(message, stacklevel=2)
    simple, sharp = whole.models(float(gammas[row]), lams[[simplest, best]])
    grids = read_only(gammas), read_only(lams)
    return CVKernel(*grids, mean, se, metric, len(splits.test), (sharp, simple))
