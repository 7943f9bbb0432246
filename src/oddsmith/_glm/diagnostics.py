"""Residuals, leverage and Cook's distance. A weighted row stands for all of its copies."""

from __future__ import annotations

import numpy as np

from oddsmith._glm.training import Training
from oddsmith._kernels.residuals import Kind, to_residuals
from oddsmith._matrix import Floats
from oddsmith._options import check_choice

_KINDS = {kind.name.lower(): kind for kind in Kind}
_TYPES = tuple(_KINDS)


def residuals(training: Training, type: str) -> Floats:
    check_choice(type, "type", _TYPES)
    find = _of_classes if training.fit.coef.ndim == 2 else _of_one_output
    return training.in_place(find(training, type))


def _of_one_output(training: Training, kind: str) -> Floats:
    family, problem, loss = training.fit._family, training.given, training.target.loss
    options = _KINDS[kind], problem.trials is not None, training.n_threads
    values: Floats = training.evaluated(lambda eta: (to_residuals(loss, eta, *options), eta[0]))
    if (moves := training.moves()) is not None:
        separated = np.flatnonzero(np.abs(moves[0]) > 1)
        sides = np.sign(moves[0, separated])
        if kind == "response":
            values[separated] = problem.y[separated] - family.mean(sides * np.inf)
        else:
            values[separated] = sides if kind == "working" and family.link != "probit" else 0
    return values


@np.errstate(divide="ignore", invalid="ignore")
def _of_classes(training: Training, kind: str) -> Floats:
    fit, problem, loss = training.fit, training.given, training.target.loss
    outputs = training.evaluated(lambda eta: (2 * loss.derivatives(eta)[0], eta))
    eta = np.vstack([np.zeros(loss.n_rows), outputs])
    if problem.offset is not None:
        eta += problem.offset.T
    shares = fit._family.mean(fit._at_limit(eta, training.moves()))
    observed = np.arange(len(eta))[:, None] == problem.y
    values: Floats
    if kind == "response":
        values = observed - shares
    elif kind == "pearson":
        values = np.where(observed, (1 - shares) / np.sqrt(shares), -np.sqrt(shares))
    elif kind == "working":
        ratios = np.where(observed, 1 / shares, 0)
        values = ratios[1:] - ratios[0]
    else:
        values = np.sqrt(-2 * np.log(shares.T[observed.T]))
    if problem.weights is not None and kind in ("deviance", "pearson"):
        values = np.where(problem.weights > 0, values * np.sqrt(problem.weights), 0)
    return values.T


def leverage(training: Training) -> Floats:
    return training.in_place(training.influence().leverage())


def cooks_distance(training: Training) -> Floats:
    influence, fit = training.influence(), training.fit
    score = influence.inflated_score(1)
    shift = np.einsum("ki,kmi,mi->i", score, influence.spread, score)
    with np.errstate(divide="ignore", invalid="ignore"):
        return training.in_place(shift / (fit.rank * fit.dispersion))
