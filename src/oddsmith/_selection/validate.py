"""`cross_validate`: the out-of-sample error of any model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._display import Report, Reported, number
from oddsmith._families import Family, find_family, total_weights
from oddsmith._glm.api import fit_problem, glm
from oddsmith._glm.estimate import estimate
from oddsmith._input import Problem, Recipe, prepare, refuse_non_finite, to_dense
from oddsmith._input.syntax import spell, walk
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats
from oddsmith._options import read_count
from oddsmith._resampling import (
    Folds,
    find_metric,
    make_folds,
    mean_and_se,
    per_row_inputs,
    subset,
    training_problem,
)
from oddsmith._resampling.recode import recoder
from oddsmith._results import Frozen, read_only
from oddsmith._selection.learners import (
    is_estimator,
    links,
    model_links,
    rows_of,
    train,
    without_columns,
)
from oddsmith._selection.splits import random_folds

_PER_ROW = {"weights", "offset", "cluster"}
_Predictor = Callable[[int], tuple[Family, Floats]]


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

    def _report(self) -> Report:
        row = [self.metric, number(self.mean), number(self.se)]
        return Report(
            [f"Out of sample, over {len(self.scores):,} folds"], ["", "mean", "se"], [row]
        )


def cross_validate(
    X: Any,
    y: Any,
    *,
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
        Passed to `model`. `weights` and `offset` are split with the rows, and used in scoring.
    """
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
        predict = _glm_predictor(problem, y, distribution, splits, options, threads)
    else:
        hints = {"family": distribution.name, "positive": positive, "seed": seed}
        X, y = without_columns(X, y, problem, *aligned.values())
        predict = _any_predictor(model, X, y, problem, distribution, splits, options, hints)
    weights = total_weights(problem)
    sizes = splits.sums(weights)

    def score(fold: int) -> float:
        if not sizes[fold]:
            return np.nan
        rows, (fitted, eta) = splits.test[fold], predict(fold)
        held = None if weights is None else weights[rows]
        return float(measure.score(fitted, problem.y[rows], held, eta[None])[0])

    scores = np.array(parallel_map(score, range(len(sizes)), threads))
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


def _glm_predictor(
    problem: Problem,
    data: Any,
    family: Family,
    folds: Folds,
    options: dict[str, Any],
    n_threads: int,
) -> _Predictor:
    """Read the data once, and fit each fold by weighting its rows."""
    firth = options.get("firth", False)
    recode = None if _spans_the_same(problem.recipe) else recoder(problem, data)
    if firth and family.name == "gaussian":
        raise ValueError("firth=True does not apply to family='gaussian', which has no such bias")
    is_leave_one_out = folds.train is None and len(folds.test) == folds.n_rows
    if family.name == "gaussian" and is_leave_one_out and recode is None:
        exact = _leave_one_out(problem, family, n_threads)
        if exact is not None:
            return lambda fold: (family, exact[:, folds.test[fold]])

    def predict(fold: int) -> tuple[Family, Floats]:
        training = training_problem(problem, folds, fold)
        training = training if recode is None else recode(training)
        fit, held = (
            fit_problem(training, family, firth, False, 1),
            subset(training, folds.test[fold]),
        )
        if fit.aliased:
            _check_levels(training, fold, folds)
        return family, model_links(fit, held.matrix, held.offset)

    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    return predict


def _spans_the_same(recipe: Recipe) -> bool:
    """Whether poly() and scale() are only whole terms, whose constants an intercept absorbs."""
    if isinstance(layout := recipe.source, int):
        return True
    crossed = {part.feature for term in layout.terms if len(term.parts) > 1 for part in term.parts}
    others = list(layout.offsets)
    for at, (node, _) in enumerate(layout.features):
        others += [node] if at in crossed else node.args
    inner = (spell(each) for node in others for each in walk(node))
    return recipe.intercept and layout.constants.keys().isdisjoint(inner)


def _check_levels(training: Problem, fold: int, folds: Folds) -> None:
    """Refuse a held-out level that no training row has, as prediction would."""
    assert training.weights is not None
    layout = training.recipe.layout
    for term, span in layout.spans():
        if len(term.parts) > 1 or layout.features[term.parts[0].feature].levels is None:
            continue
        numbers = np.zeros((1, training.matrix.n_columns))
        numbers[0, span] = 1 + np.arange(len(span))
        codes = multiply(Design(training.matrix, False, 1), numbers)[0].astype(np.intp)
        unseen = np.setdiff1d(codes[folds.test[fold]], codes[training.weights > 0])
        if len(unseen):
            feature, skip = term.parts[0]
            level = (layout.features[feature].levels or ())[unseen[0] - 1 + skip]
            raise ValueError(
                f"fold {fold} holds out every row with {term.label} = {level!r}, so it cannot "
                "predict them; merge rare levels"
            )


def _leave_one_out(problem: Problem, family: Family, n_threads: int) -> Floats | None:
    """Least squares' held-out predictions from its leverages, unless one is nearly 1."""
    target = family.target(problem)
    found = estimate(problem, target, firth=False, want_root=True, n_threads=n_threads)
    assert found.root is not None
    design, leverage = found.basis.design, np.zeros(len(problem.y))
    for start in range(0, len(found.root), 16):
        batch = np.ascontiguousarray(found.root.T[start : start + 16])
        leverage += np.square(multiply(design, batch)).sum(axis=0)
    leverage *= 1 if problem.weights is None else problem.weights
    if leverage.max() > 1 - 1e-6:
        return None
    return problem.y - (target.loss.response - multiply(design, found.coef)) / (1 - leverage)


def _any_predictor(
    model: Any,
    X: Any,
    y: Any,
    problem: Problem,
    family: Family,
    folds: Folds,
    options: dict[str, Any],
    hints: dict[str, Any],
) -> _Predictor:
    """Hand the model each fold's rows as the user gave them."""
    given = np.arange(folds.n_rows) if problem.rows is None else problem.rows
    is_formula, recode = isinstance(X, str), recoder(problem, y)
    if is_estimator(model) and problem.trials is not None:
        raise ValueError("a scikit-learn estimator needs labels, not counts of successes")
    if is_estimator(model) and not is_formula and isinstance(options.get("weights"), str):
        raise ValueError("for a scikit-learn estimator and X, weights must be an array")

    def predict(fold: int) -> tuple[Family, Floats]:
        rows = np.arange(folds.n_rows).repeat(folds.counts(fold).astype(np.intp))
        held = folds.test[fold]
        if is_formula and is_estimator(model):
            whole = problem if recode is None else recode(training_problem(problem, folds, fold))
            part, classes = subset(whole, rows), problem.classes and (*range(len(problem.classes)),)
            extras = options if part.weights is None else options | {"weights": part.weights}
            labels = part.y.astype(np.intp) if classes else part.y
            fitted = train(model, to_dense(part.matrix), labels, extras, hints)
            return links(fitted, to_dense(subset(whole, held).matrix), None, family, classes)
        rows, held = given[rows], given[held]
        split = {k: rows_of(options[k], rows) for k in options.keys() & _PER_ROW}
        fitted = train(model, rows_of(X, rows), rows_of(y, rows), options | split, hints)
        offset = None if isinstance(options.get("offset"), str) else options.get("offset")
        new = rows_of(y if is_formula else X, held)
        return links(fitted, new, rows_of(offset, held), family, problem.classes)

    return predict
