"""Proper scoring rules for predicted probabilities."""

from __future__ import annotations

from typing import Any

from oddsmith._evaluate.area import moderated
from oddsmith._evaluate.inputs import (
    SUM_TOLERANCE,
    class_columns,
    read_scores,
    refuse_probabilities,
)
from oddsmith._input.vectors import check_length
from oddsmith._kernels.judged import binary_rows, class_rows
from oddsmith._kernels.pool import thread_count
from oddsmith._kernels.probabilities import mean_loss


def log_loss(
    y: Any,
    probability: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    n_threads: int | None = None,
) -> float:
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
    n_threads : int, optional
        By default, the cores that this process may use.

    Returns
    -------
    float
    """
    return _score(y, probability, weights, positive, n_threads, squared=False)


def brier_score(
    y: Any,
    probability: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    n_threads: int | None = None,
) -> float:
    """The mean squared difference between the probability and the 0/1 outcome.

    With three or more classes the squares are summed over the classes, so it runs from 0 to 2.

    Parameters
    ----------
    y, probability, weights, positive, n_threads
        As for `log_loss`.

    Returns
    -------
    float
    """
    return _score(y, probability, weights, positive, n_threads, squared=True)


def _score(
    y: Any, probability: Any, weights: Any, positive: Any, n_threads: int | None, squared: bool
) -> float:
    given = values = read_scores(probability, "probability", None)
    observed: Any
    if values.ndim == 1 or values.shape[1] == 1:
        observed, _, weights = binary_rows(y, weights, positive, {"probability": probability})
        values = values if values.ndim == 1 else values[:, 0]
    elif positive is not None:
        raise ValueError("positive has no meaning when probability has a column for each class")
    else:
        observed, classes, weights = class_rows(y, weights, {"probability": probability})
        values = class_columns(probability, values, classes, "probability")
    check_length(len(values), len(observed), "probability")
    weights = None if weights is None else moderated(weights)[0]
    try:
        loss = mean_loss(observed, values, weights, squared, SUM_TOLERANCE, thread_count(n_threads))
    except FloatingPointError:
        refuse_probabilities(given, "probability")
    # Two columns hold the same error twice.
    return loss / 2 if squared and values.shape[1:] == (2,) else loss
