"""Fit a model to each fold's training rows, and predict the rows that it holds out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from oddsmith._families import Family
from oddsmith._glm.api import fit_problem
from oddsmith._glm.estimate import estimate
from oddsmith._input import Problem, Recipe, refuse_non_finite, to_dense
from oddsmith._input.syntax import spell, walk
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.spread import predictor_covariances
from oddsmith._matrix import Floats
from oddsmith._resampling import (
    Folds,
    subset,
    training_problem,
)
from oddsmith._resampling.recode import recoder
from oddsmith._selection.learners import (
    is_estimator,
    links,
    model_links,
    rows_of,
    trainer,
)
from oddsmith._selection.levels import with_every_level
from oddsmith._selection.reweighted import Reweighted, batch_size

_PER_ROW = {"weights", "offset", "cluster"}
# For each of some folds, the family whose link applies and the held-out linear predictors.
Predictor = Callable[[list[int]], Iterable[tuple[Family, Floats]]]


def glm_predictor(
    problem: Problem,
    data: Any,
    family: Family,
    folds: Folds,
    options: dict[str, Any],
    n_threads: int,
) -> tuple[Predictor, int]:
    """Fit each fold by weighting the rows. Also returns how many folds to predict at once."""
    firth = options.get("firth", False)
    recode = None if _spans_the_same(problem.recipe) else recoder(problem, data)
    if firth and family.name == "gaussian":
        raise ValueError("firth=True does not apply to family='gaussian', which has no such bias")
    is_leave_one_out = folds.train is None and len(folds.test) == folds.n_rows
    if family.name == "gaussian" and is_leave_one_out and recode is None:
        exact = _leave_one_out(problem, family, n_threads)
        if exact is not None:
            return lambda batch: [(family, exact[:, folds.test[k]]) for k in batch], folds.n_rows

    def carefully(fold: int) -> Floats:
        training = training_problem(problem, folds, fold)
        training = training if recode is None else recode(training)
        fit = fit_problem(training, family, firth, False, 1)
        if fit.aliased:
            _check_levels(training, fold, folds)
        held = subset(training, folds.test[fold])
        return model_links(fit, held.matrix, held.offset)

    def predict(batch: list[int]) -> Iterator[tuple[Family, Floats]]:
        if quick is None:
            yield from ((family, carefully(fold)) for fold in batch)
            return
        counts = np.array([folds.counts(fold) for fold in batch])
        weights = counts if problem.weights is None else counts * problem.weights
        for fold, eta in zip(batch, quick.links(weights), strict=True):
            held = eta.take(folds.test[fold], axis=1)
            yield family, held if np.isfinite(held).all() else carefully(fold)

    refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
    quick = None
    if recode is None and not firth:
        quick = Reweighted.of(problem, fit_problem(problem, family, False, False, n_threads))
    return predict, 1 if quick is None else batch_size(4 * folds.n_rows)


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
    design = found.basis.design
    leverage = predictor_covariances(design, found.root)[0, 0]
    leverage *= 1 if problem.weights is None else problem.weights
    if leverage.max() > 1 - 1e-6:
        return None
    residuals = target.loss.response - multiply(design, found.coef)
    return np.asarray(problem.y - residuals / (1 - leverage))


def any_predictor(
    model: Any,
    X: Any,
    y: Any,
    problem: Problem,
    family: Family,
    folds: Folds,
    options: dict[str, Any],
    hints: dict[str, Any],
) -> Predictor:
    """Hand the model each fold's rows as the user gave them."""
    given = np.arange(folds.n_rows) if problem.rows is None else problem.rows
    is_formula, recode = isinstance(X, str), recoder(problem, y)
    if is_estimator(model) and problem.trials is not None:
        raise ValueError("a scikit-learn estimator needs labels, not counts of successes")
    if is_estimator(model) and not is_formula and isinstance(options.get("weights"), str):
        raise ValueError("for a scikit-learn estimator and X, weights must be an array")

    train = trainer(model, options, hints)

    def predict(fold: int) -> tuple[Family, Floats]:
        rows = np.arange(folds.n_rows).repeat(folds.counts(fold).astype(np.intp))
        held = folds.test[fold]
        if is_formula and is_estimator(model):
            whole = problem if recode is None else recode(training_problem(problem, folds, fold))
            part, classes = subset(whole, rows), problem.classes and (*range(len(problem.classes)),)
            extras = {} if part.weights is None else {"weights": part.weights}
            labels = part.y.astype(np.intp) if classes else part.y
            fitted = train(to_dense(part.matrix), labels, **extras)
            return links(fitted, to_dense(subset(whole, held).matrix), None, family, classes)
        rows, held = given[rows], given[held]
        split = {k: rows_of(options[k], rows) for k in options.keys() & _PER_ROW}
        fitted = train(rows_of(X, rows), rows_of(y, rows), **split)
        fitted = with_every_level(fitted, problem.recipe)
        offset = None if isinstance(options.get("offset"), str) else options.get("offset")
        new = rows_of(y if is_formula else X, held)
        return links(fitted, new, rows_of(offset, held), family, problem.classes)

    return lambda batch: map(predict, batch)
