"""Residuals, leverage and Cook's distance. A weighted row stands for all of its copies."""

from __future__ import annotations

import numpy as np

from oddsmith._families import total_weights
from oddsmith._glm.influence import Influence
from oddsmith._glm.training import Training
from oddsmith._matrix import Floats

RESIDUAL_TYPES = ("deviance", "pearson", "response", "working")


def residuals(training: Training, type: str) -> Floats:
    if type not in RESIDUAL_TYPES:
        choices = ", ".join(map(repr, RESIDUAL_TYPES))
        raise ValueError(f"type must be one of {choices}, not {type!r}")
    eta = training.linear_predictors()
    unweighted = _of_classes if training.fit.family == "multinomial" else _of_one_output
    with np.errstate(divide="ignore", invalid="ignore"):
        values = unweighted(training, eta, type)
        weights = total_weights(training.problem)
        if weights is not None and type in ("deviance", "pearson"):
            values = np.where(weights > 0, values * np.sqrt(weights), 0)
    return training.in_place(values.T)


def _of_one_output(training: Training, eta: Floats, kind: str) -> Floats:
    family, y = training.fit._family, training.problem.y
    if kind == "response" or family.name == "gaussian":
        values: Floats = y - family.mean(eta)[0]
        return values
    separated = np.flatnonzero(np.isinf(eta[0]))
    sides = np.sign(eta[0, separated])
    eta[0, separated] = 0
    if kind == "deviance":
        values = family.unit_deviance(y, eta[0])
        np.sqrt(np.abs(values, out=values), out=values)
        np.copysign(values, y - family.mean(eta)[0], out=values)
    else:
        # The kernel's derivatives keep the digits that y - mean loses in the tails.
        _, slope, curvature = type(training.target.loss)(y).derivatives(eta, True)
        scale = curvature[0] if kind == "working" else np.sqrt(curvature[0])
        values = np.where(slope[0] == 0, 0, -slope[0] / scale)
    values[separated] = sides if kind == "working" and family.link != "probit" else 0
    return values


def _of_classes(training: Training, eta: Floats, kind: str) -> Floats:
    shares = training.fit._family.mean(eta)
    observed = np.arange(len(eta))[:, None] == training.problem.y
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
    return values


def leverage(training: Training) -> Floats:
    return training.in_place(Influence(training.found).leverage())


def cooks_distance(training: Training) -> Floats:
    influence, fit = Influence(training.found), training.fit
    score = influence.inflated_score(1)
    shift = np.einsum("ki,kmi,mi->i", score, influence.spread, score)
    with np.errstate(divide="ignore", invalid="ignore"):
        return training.in_place(shift / (fit.rank * fit.dispersion))
