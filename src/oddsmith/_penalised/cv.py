"""`cv_path`: choose lambda, and perhaps the kind of penalty, by cross-validation."""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith._families import find_family
from oddsmith._input import prepare
from oddsmith._kernels.pool import thread_count
from oddsmith._options import read_flag, read_numbers, y_or_data
from oddsmith._penalised.curve import CVPath
from oddsmith._penalised.grid import read_grid
from oddsmith._penalised.penalty import read_penalty
from oddsmith._penalised.search import Search
from oddsmith._penalised.trials import Trials
from oddsmith._resampling import find_metric, make_folds, per_row_inputs
from oddsmith._resampling.folds import LEAVE_ONE_OUT
from oddsmith._resampling.recode import recoder

_RELAXES = (0.0, 0.25, 0.5, 0.75, 1.0)


def cv_path(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    folds: Any = 10,
    metric: str = "deviance",
    seed: int = 0,
    groups: Any = None,
    stratify: bool = True,
    keep: bool = False,
    progress: bool = False,
    lam: Any = None,
    n_lam: int = 100,
    lam_min_ratio: float | None = None,
    max_nonzero: int | None = None,
    l1_ratio: Any = 1.0,
    penalty_factor: Any = None,
    lower: Any = None,
    upper: Any = None,
    standardize: bool = True,
    relax: Any = False,
    family: str = "binomial",
    link: str | None = None,
    weights: Any = None,
    offset: Any = None,
    intercept: bool = True,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
) -> CVPath:
    """Cross-validate a path. Each fold is standardised and fitted from its training rows alone.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    folds : int, array, column name, "loo", scikit-learn splitter or list of (train, test)
        A number of shuffled folds, or each row's fold. "loo" leaves out each row or group in turn;
        for Gaussian ridge it has a closed form, in which the columns keep the scale of all rows.
    metric : {"deviance", "mse", "mae", "r2", "error_rate", "auc"}
    seed : int
        Decides the shuffle.
    groups : array or column name, optional
        The rows of a group are held out together.
    stratify : bool
        Spread each class evenly over a number of folds.
    keep : bool
        Keep the out-of-fold predictions and each row's fold.
    progress : bool
        Show a progress bar, which needs tqdm.
    lam, n_lam, lam_min_ratio, max_nonzero
        As for `path`. If the last lambda scores best, the default grid is extended; one set by
        `lam` or `lam_min_ratio` gives a warning.
    l1_ratio, relax : float or list of floats
        Every combination is tried on the same folds. `relax=True` tries 0, 0.25, 0.5, 0.75 and 1.
    penalty_factor, lower, upper, standardize
        As for `elastic_net`.
    family, link, weights, offset, intercept, positive, missing, n_threads
        As for `glm`. The copies that a weight stands for are held out together.

    Returns
    -------
    CVPath
    """
    y = y_or_data(X, y, data)
    distribution, grid = (
        find_family(family, link),
        read_grid(lam, n_lam, lam_min_ratio, max_nonzero),
    )
    measure, threads = find_metric(metric, distribution), thread_count(n_threads)
    keep, progress = read_flag(keep, "keep"), read_flag(progress, "progress")
    if isinstance(relax, (bool, np.bool_)):
        relax = _RELAXES if relax else 0.0
    ratios, relaxes = (
        list(dict.fromkeys(read_numbers(values, name, 0, 1).tolist()))
        for values, name in ((l1_ratio, "l1_ratio"), (relax, "relax"))
    )
    problem = prepare(
        X, y, family=family, weights=weights, offset=offset, intercept=intercept,
        positive=positive, missing=missing, every_level=True, aligned=per_row_inputs(folds, groups),
    )  # fmt: skip
    penalty = read_penalty(problem.recipe, 1.0, penalty_factor, lower, upper, standardize)
    splits = make_folds(problem, folds, seed, stratify)
    recode = recoder(problem, y)
    trials = Trials(problem, distribution, splits, measure, relaxes, keep, threads, recode)
    is_loo = isinstance(folds, str) and folds == LEAVE_ONE_OUT
    curves: list[CVPath] = []
    with ExitStack() as stack:
        bar = stack.enter_context(_progress_bar()) if progress else None
        for ratio in ratios:
            curves += Search(trials, penalty._replace(l1_ratio=ratio), grid, is_loo, bar).curves()
    if not curves:
        raise ValueError(
            "relax has no unpenalised fit to move towards, even at the largest lambda: the "
            "selected columns outnumber or separate a fold's rows"
        )
    best = min(curves, key=lambda curve: measure.sign * curve.mean[curve._choices[0]])
    n_asked = grid.n_lam if grid.given is None else len(grid.given)
    if not grid.may_grow and best._choices[0] + 1 == n_asked > 1 and best.lam_min > 0:
        warnings.warn(
            f"the best lambda, {best.lam_min:.4g}, is the last of the grid, so a smaller one may "
            "be better; extend the grid, or leave out lam and lam_min_ratio",
            stacklevel=2,
        )
    return replace(best, _candidates=tuple(curves)) if len(curves) > 1 else best


def _progress_bar() -> Any:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'oddsmith[progress]'") from error
    return tqdm(total=0, desc="Cross-validating", unit="fit")
