"""Proper scoring rules for predicted probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._evaluate.area import moderated
from oddsmith._evaluate.inputs import (
    as_probabilities,
    binary_rows,
    check_rows_sum_to_one,
    class_columns,
    class_rows,
    read_scores,
)
from oddsmith._input.vectors import check_length
from oddsmith._matrix import Floats, Mask


def log_loss(y: Any, probability: Any, weights: Any = None, positive: Any = None) -> float:
    """The mean negative log of the probability that was given to the observed class.

    Nothing is clipped: an outcome that was given probability 0 makes the loss infinite.

    Parameters
    ----------
    y : array-like
        The observed classes.
    probability : array-like
        Of the positive class; or 2-D, with a column for each class in declared or sorted order.
    weights : array-like, optional
        Counts.
    positive : label, optional
        The class that a 1-D `probability` refers to, by default as for `roc`.

    Returns
    -------
    float
    """
    observed, probabilities, weights = _read(y, probability, weights, positive)
    if probabilities.shape[1] == 1:
        return float(column_log_losses(observed[:, 0], probabilities, weights)[0])
    with np.errstate(divide="ignore"):
        return float(_column_means(-np.log(probabilities[observed])[:, None], weights)[0])


def brier_score(y: Any, probability: Any, weights: Any = None, positive: Any = None) -> float:
    """The mean squared difference between the probability and the 0/1 outcome.

    With three or more classes the squares are summed over the classes, so it runs from 0 to 2.

    Parameters
    ----------
    y, probability, weights, positive
        As for `log_loss`.

    Returns
    -------
    float
    """
    observed, probabilities, weights = _read(y, probability, weights, positive)
    by_class = _column_means(np.square(probabilities - observed), weights)
    return float(by_class.sum() if len(by_class) > 2 else by_class.mean())


def column_log_losses(is_positive: Mask, probabilities: Floats, weights: Floats | None) -> Floats:
    """Return the log loss of each column, for checked arrays. Rows of weight 0 are left out."""
    logs = np.empty(probabilities.shape)
    positives, negatives = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    with np.errstate(divide="ignore"):
        logs[positives] = np.log(probabilities[positives])
        logs[negatives] = np.log1p(-probabilities[negatives])
    return 0.0 - _column_means(logs, weights)


def column_brier_scores(is_positive: Mask, probabilities: Floats, weights: Floats | None) -> Floats:
    """Return the Brier score of each column, for checked arrays."""
    return _column_means(np.square(probabilities - is_positive[:, None]), weights)


def _column_means(losses: Floats, weights: Floats | None) -> Floats:
    """Average each column of `losses`, which is overwritten."""
    if weights is None:
        return np.asarray(losses.mean(axis=0))
    weights = moderated(weights)[0]
    losses[weights == 0] = 0
    losses *= weights[:, None]
    return np.asarray(losses.sum(axis=0) / weights.sum())


def _read(y: Any, probability: Any, weights: Any, positive: Any) -> tuple[Mask, Floats, Any]:
    """Return matrices of outcomes and probabilities, with one column or one for each class."""
    values = as_probabilities(read_scores(probability, "probability", None), "probability")
    if values.ndim == 1 or values.shape[1] == 1:
        is_positive, _, weights = binary_rows(y, weights, positive, probability=probability)
        check_length(len(values), len(is_positive), "probability")
        return is_positive[:, None], values.reshape(-1, 1), weights
    if positive is not None:
        raise ValueError("positive has no meaning when probability has a column for each class")
    codes, classes, weights = class_rows(y, weights, probability=probability)
    check_length(len(values), len(codes), "probability")
    values = np.asarray(class_columns(probability, values, classes, "probability"), np.float64)
    check_rows_sum_to_one(values, "probability")
    return codes[:, None] == np.arange(len(classes)), values, weights
