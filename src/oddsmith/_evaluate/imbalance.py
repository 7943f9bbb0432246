"""Rebalancing rare classes, and undoing its effect on probabilities."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._evaluate.inputs import check_class_totals, refuse_probabilities
from oddsmith._kernels.judged import class_rows, is_single, score_vector, threads_for
from oddsmith._kernels.shrink import reweigh
from oddsmith._matrix import Floats
from oddsmith._options import read_share


def balanced_weights(y: Any, weights: Any = None) -> Floats:
    """Row weights that give every class the same total, and keep the overall total.

    Parameters
    ----------
    y : array-like
        Two or more classes.
    weights : array-like, optional
        Existing weights, whose proportions within each class are kept.

    Returns
    -------
    ndarray
        A weight for each row, to pass as `weights`.
    """
    codes, classes, weights = class_rows(y, weights, {})
    totals = np.bincount(codes, weights).astype(np.float64)
    check_class_totals(totals, classes)
    factors: Floats = (totals.mean() / totals)[codes]
    return factors if weights is None else factors * weights


def correct_prevalence(
    probability: Any, *, trained: float, actual: float, n_threads: int | None = None
) -> Any:
    """Take probabilities from a rebalanced sample back to the population's prevalence.

    The odds are multiplied by the population's odds of a positive over the sample's.

    Parameters
    ----------
    probability : float or array-like
        Predictions of a model that was fitted to the rebalanced sample.
    trained : float
        The weighted share of positives in that sample: 0.5 after `balanced_weights`.
    actual : float
        The share of positives where the model is used.
    n_threads : int, optional
        By default, the cores that this process may use.

    Returns
    -------
    float or ndarray
    """
    trained, actual = read_share(trained, "trained"), read_share(actual, "actual")
    is_scalar = is_single(probability)
    scores = score_vector([probability] if is_scalar else probability, "probability", None)
    corrected, is_valid = reweigh(
        scores, actual / trained, (1 - actual) / (1 - trained), threads_for(n_threads, scores)
    )
    if not is_valid:
        refuse_probabilities(scores, "probability")
    return float(corrected[0]) if is_scalar else corrected
