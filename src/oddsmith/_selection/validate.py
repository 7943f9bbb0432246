"""`cross_validate`: the out-of-sample error of any model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._display import Report, Reported, number
from oddsmith._families import find_family, total_weights
from oddsmith._glm.api import glm
from oddsmith._input import Problem, prepare
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats
from oddsmith._options import read_count, y_or_data
from oddsmith._resampling import (
    find_metric,
    make_folds,
    mean_and_se,
    per_row_inputs,
)
from oddsmith._results import Frozen, read_only
from oddsmith._selection.fold_fits import any_predictor, glm_predictor
from oddsmith._selection.learners import (
    is_estimator,
    without_columns,
)
from oddsmith._selection.splits import random_folds


@dataclass(frozen=True, eq=False, repr=False)
class Validation(Frozen, Reported):
    """Out-of-sample error.

    Attributes
    ----------
    metric : str
    mean, se : float
        Over the folds, each counted by its held-out weight.
    scores, sizes : ndarray
        Each fold's score and held-out weight.
    """

    metric: str
    mean: float
    se: float
    scores: Floats
    sizes: Floats

    @property
    def n_folds(self) -> int:
        """The number of folds, random splits or bootstrap samples."""
        return len(self.scores)

    def _report(self) -> Report:
        row = [self.metric, number(self.mean), number(self.se)]
        return Report([f"Out of sample, over {self.n_folds:,} folds"], ["", "mean", "se"], [row])


def cross_validate(
    X: Any,
    y: Any = None,
    *,
    data: Any = None,
    model: Any = glm,
    folds: Any = 10,
    metric: str = "deviance",
    seed: int = 0,
    repeats: int | None = None,
    test_size: float | None = None,
    groups: Any = None,
    stratify: bool = True,
    family: str | None = None,
    positive: Any = None,
    missing: str = "raise",
    n_threads: int | None = None,
    **options: Any,
) -> Validation:
    """Estimate a model's error on rows that it was not fitted to. Folds run in parallel.

    Parameters
    ----------
    X, y : predictors and response, or a formula and its data
    data : optional
        A formula's data, by name instead of in second place.
    model : function or scikit-learn estimator
        A function takes the training rows in the form of `X` and `y`, and returns a model.
    folds : "random", "bootstrap", or anything that `cv_path` takes
        "random" repeats a split; "bootstrap" scores the rows that each sample misses.
    metric, seed, groups, stratify
        As for `cv_path`.
    repeats : int, optional
        The number of random splits or bootstrap samples; by default 100.
    test_size : float, optional
        The share that a random split holds out; by default 0.2.
    family : str, optional
        By default "binomial", or for an estimator, what suits it and `y`.
    positive, missing, n_threads
        As for `glm`.
    **options
        Passed to `model`: `link`, `intercept`, `lam` and so on. `weights`, `offset` and `cluster`
        are split with the rows, and the first two are used in scoring.

    Returns
    -------
    Validation
    """
    y = y_or_data(X, y, data)
    threads, seed = thread_count(n_threads), read_count(seed, "seed", 0)
    scheme = folds if isinstance(folds, str) and folds in ("random", "bootstrap") else None
    if repeats is not None and scheme is None:
        raise ValueError("repeats applies only to folds='random' and folds='bootstrap'")
    if test_size is not None and scheme != "random":
        raise ValueError("test_size applies only to folds='random'")
    bound = getattr(model, "keywords", {})
    if bound.keys() & {"weights", "offset"}:
        raise ValueError("pass weights and offset to cross_validate, which splits them by row")
    if is_estimator(model) and "offset" in options:
        raise ValueError("offset does not apply to a scikit-learn estimator")
    options = {key: v for key, v in options.items() if v is not None or key == "cov"}
    aligned = per_row_inputs(2 if scheme else folds, groups)
    reading = {"positive": positive, "missing": missing, "aligned": aligned}
    reading |= {key: options[key] for key in ("weights", "offset", "intercept") if key in options}
    problem = _read(model, X, y, family or bound.get("family"), reading)
    distribution = find_family(problem.recipe.outcome.family or "", options.get("link"))
    measure = find_metric(metric, distribution)
    has_no_odds = problem.classes and is_estimator(model) and not hasattr(model, "predict_proba")
    if has_no_odds and not measure.needs_classes:
        raise ValueError(f"metric={metric!r} needs predict_proba; use 'auc' or 'error_rate'")
    if scheme is None:
        splits = make_folds(problem, folds, seed, stratify)
    else:
        share = None if scheme == "bootstrap" else 0.2 if test_size is None else test_size
        count = read_count(100 if repeats is None else repeats, "repeats", 2)
        splits = random_folds(problem, count, share, seed, stratify)

    if model is glm and options.keys() <= {"weights", "offset", "intercept", "link", "firth"}:
        predict, step = glm_predictor(problem, y, distribution, splits, options, threads)
    else:
        hints = {"family": distribution.name, "positive": positive, "seed": seed}
        X, y = without_columns(X, y, problem, *aligned.values())
        predict = any_predictor(model, X, y, problem, distribution, splits, options, hints)
        step = 1
    weights = total_weights(problem)
    sizes = splits.sums(weights)

    def score(batch: list[int]) -> list[float]:
        found = []
        for fold, (fitted, eta) in zip(batch, predict(batch), strict=True):
            rows = splits.test[fold]
            held = None if weights is None else weights[rows]
            found.append(measure.score(fitted, problem.y[rows], held, eta[None])[0])
        return found

    live, scores = sizes.nonzero()[0], np.full(len(sizes), np.nan)
    batches = [live[at : at + step].tolist() for at in range(0, len(live), step)]
    scores[live] = np.concatenate(parallel_map(score, batches, threads))
    mean, se = (float(value[0]) for value in mean_and_se(scores[:, None], sizes))
    if scheme is not None:
        # Nadeau and Bengio's correction: more splits of the same rows are not more rows.
        total = len(problem.y) if weights is None else weights.sum()
        se *= float(np.sqrt(1 + sizes.sum() / (total - sizes.mean())))
    return Validation(metric, mean, se, read_only(scores), read_only(sizes))


def _read(model: Any, X: Any, y: Any, family: str | None, reading: dict[str, Any]) -> Problem:
    if not is_estimator(model):
        return prepare(X, y, family=family or "binomial", **reading)
    from sklearn.base import is_classifier

    per_row = [*reading["aligned"].values(), reading.get("weights")]
    if not (reading["missing"] == "drop" or any(isinstance(v, str) for v in [X, *per_row])):
        # An estimator's own steps may deal with text and gaps, so X is left unread.
        check_aligned(X=X, y=y)
        X = np.zeros((X.shape[0] if hasattr(X, "shape") else len(X), 1))
    if family is None and is_classifier(model):
        unsigned: dict[str, Any] = {**reading, "positive": None}
        problem = prepare(X, y, family="multinomial", **unsigned)
        if len(problem.classes or ()) > 2:
            return problem
        family = "binomial"
    return prepare(X, y, family=family or "gaussian", **reading)
