"""The ROC curve and its area in plain NumPy. `y` is 0/1 or boolean."""

import numpy as np


def roc(y, score, weights=None):
    """Return thresholds, fpr and tpr: infinity, 0 and 0, then a point for each distinct score."""
    y, score = np.asarray(y, bool), np.asarray(score)
    if weights is not None:
        kept = np.asarray(weights) > 0
        y, score, weights = y[kept], score[kept], np.asarray(weights, float)[kept]
    order = np.argsort(score)[::-1]
    y, score = y[order], score[order]
    ends = np.append(np.flatnonzero(score[1:] != score[:-1]), len(score) - 1)
    if weights is None:
        tp = np.cumsum(y)[ends]
        fp = ends + 1 - tp
    else:
        weights = weights[order]
        tp, fp = np.cumsum(weights * y)[ends], np.cumsum(weights * ~y)[ends]
    return np.append(np.inf, score[ends]), np.append(0, fp / fp[-1]), np.append(0, tp / tp[-1])


def auc(y, score, weights=None):
    if weights is not None:
        _, fpr, tpr = roc(y, score, weights)
        return float(np.trapezoid(tpr, fpr))
    y, score = np.asarray(y, bool), np.asarray(score)
    positives, negatives = np.sort(score[y]), np.sort(score[~y])
    below, not_above = (
        np.searchsorted(negatives, positives, side).sum() for side in ("left", "right")
    )
    return float((below + not_above) / (2 * len(positives) * len(negatives)))
