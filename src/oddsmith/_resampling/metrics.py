"""Scores of held-out predictions, and their summary over folds.

Linear predictors include any offset, and are arranged by fit, output and row. A multinomial has an
output for every class. Binomial counts score as the single trials would.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith._evaluate.area import column_aucs, moderated
from oddsmith._families import Family
from oddsmith._kernels import loss as losses
from oddsmith._kernels.path_losses import losses_at
from oddsmith._matrix import Floats
from oddsmith._options import check_choice


class Metric(NamedTuple):
    """`score(family, y, weights, eta)` gives each fit's weighted mean over the rows."""

    name: str
    label: str
    score: Callable[[Family, Floats, Floats | None, Floats], Floats]
    sign: int = 1  # -1 if higher is better.
    needs_classes: bool = False


def find_metric(name: str, family: Family) -> Metric:
    check_choice(name, "metric", tuple(_METRICS))
    metric = _METRICS[name]
    if metric.needs_classes and family.name not in ("binomial", "multinomial"):
        raise ValueError(f"metric={name!r} needs classes, which family={family.name!r} lacks")
    return metric


def mean_deviance(family: Family, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
    loss: losses.Loss
    if family.name == "multinomial":
        loss = losses.Multinomial(y, weights, None, eta.shape[1], False)
    else:
        loss = _LOSSES[family.link](y, weights)
    return losses_at(loss, np.ascontiguousarray(eta)) * (2 / loss.total_weight)


def _average(values: Floats, weights: Floats | None) -> Floats:
    if weights is None:
        return np.asarray(values.mean(axis=-1))
    return np.asarray((np.where(weights > 0, values, 0) * weights).sum(axis=-1) / weights.sum())


def _distance(power: int) -> Callable[[Family, Floats, Floats | None, Floats], Floats]:
    def score(family: Family, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
        mean = family.mean(np.ascontiguousarray(eta.swapaxes(0, 1)))
        if family.name == "binomial":
            return _average(y * (1 - mean[0]) ** power + (1 - y) * mean[0] ** power, weights)
        if family.name == "multinomial":
            y = (y == np.arange(len(mean))[:, None, None]).astype(np.float64)
        with np.errstate(over="ignore"):
            return _average((np.abs(mean - y) ** power).sum(axis=0), weights)

    return score


def _r_squared(family: Family, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
    """The share of the squared error of the rows' own mean that the predictions remove."""
    if family.name == "multinomial":
        shares = np.bincount(y.astype(np.intp), weights)
        baseline = 1 - np.square(shares / shares.sum()).sum()
    elif family.name == "binomial":
        baseline = _average(y, weights) * _average(1 - y, weights)
    else:  # Going by way of one row makes a constant exact.
        moved = y - y[0 if weights is None else weights.argmax()]
        baseline = _average(np.square(moved - _average(moved, weights)), weights)
    if not baseline > 0:
        raise ValueError(
            "metric='r2' needs a response that varies among each fold's held-out rows; "
            "use fewer folds or another metric"
        )
    return np.asarray(1 - _distance(2)(family, y, weights, eta) / baseline)


def _error_rate(family: Family, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
    if family.name == "multinomial":
        return _average((eta.argmax(axis=1) != y).astype(np.float64), weights)
    return _average(np.where(eta[:, 0] >= 0, 1 - y, y), weights)


def _auc(family: Family, y: Floats, weights: Floats | None, eta: Floats) -> Floats:
    if family.name == "multinomial":
        shares = family.mean(np.ascontiguousarray(eta.swapaxes(0, 1)))
        areas = [_binary_auc(1.0 * (y == k), weights, share) for k, share in enumerate(shares)]
        return np.asarray(np.mean(areas, axis=0))
    return _binary_auc(y, weights, eta[:, 0])


def _binary_auc(y: Floats, weights: Floats | None, scores: Floats) -> Floats:
    counted = y if weights is None else y[weights > 0]
    if not counted.any() or (counted == 1).all():
        raise ValueError(
            "metric='auc' needs every class among each fold's held-out rows; "
            "use fewer folds, stratified folds or another metric"
        )
    if ((y > 0) & (y < 1)).any():
        weights = np.concatenate([y, 1 - y]) * (1 if weights is None else np.tile(weights, 2))
        y, scores = np.repeat([1.0, 0.0], len(y)), np.tile(scores, 2)
    return column_aucs(y > 0, scores.T, None if weights is None else moderated(weights)[0], 1)


_LOSSES: dict[str, type[losses.Loss]] = {
    "identity": losses.Gaussian,
    "logit": losses.Logit,
    "probit": losses.Probit,
    "log": losses.Poisson,
}
_METRICS = {
    metric.name: metric
    for metric in (
        Metric("deviance", "Mean deviance", mean_deviance),
        Metric("mse", "Mean squared error", _distance(2)),
        Metric("mae", "Mean absolute error", _distance(1)),
        Metric("r2", "R squared", _r_squared, -1),
        Metric("error_rate", "Error rate", _error_rate, needs_classes=True),
        Metric("auc", "AUC", _auc, -1, needs_classes=True),
    )
}
