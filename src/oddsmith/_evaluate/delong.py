"""DeLong's variance of an AUC, and of the difference between two on the same rows.

A row's placement is the share of the other class that it is ranked correctly against. The AUC is
the mean placement in either class, and its variance follows from the placements' spread.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from oddsmith._evaluate.inputs import (
    Scores,
    binary_rows,
    check_class_totals,
    check_no_nan,
    score_vector,
)
from oddsmith._evaluate.interval import Interval
from oddsmith._evaluate.ranks import points_of_rows
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats, Mask
from oddsmith._options import read_share
from oddsmith._results import Result

_BLOCK = 16384  # points whose temporaries stay in cache


@dataclass(frozen=True, eq=False, repr=False)
class AucComparison(Result):
    """DeLong's test that two scores of the same rows have the same AUC.

    Attributes
    ----------
    auc_a, auc_b, difference : float
        The two AUCs, and the first less the second.
    se, low, high : float
        The standard error and the confidence interval of the difference.
    z, p_value : float
        The test statistic and its two-sided p-value.
    level : float
        The confidence level.
    labels : tuple
        The negative and the positive label.
    """

    auc_a: float
    auc_b: float
    difference: float
    se: float
    low: float
    high: float
    z: float
    p_value: float
    level: float
    labels: tuple[Any, Any]

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        names = ["auc_a", "auc_b", "difference", "se", "low", "high", "z", "p_value"]
        title = f"Paired DeLong test, {100 * self.level:g}% interval, positive class "
        rows = [[name, getattr(self, name)] for name in names]
        return title + repr(self.labels[1]), [["", "value"], *rows]


def compare_auc(
    y: Any,
    score_a: Any,
    score_b: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    level: float = 0.95,
    n_threads: int | None = None,
) -> AucComparison:
    """Compare two models' AUCs on the same rows by DeLong's paired test.

    Parameters
    ----------
    y, weights, positive, n_threads
        As for `roc`.
    score_a, score_b : array-like
        Each model's scores.
    level : float
        The confidence level for the difference.

    Returns
    -------
    AucComparison
    """
    reach = _normal_reach(level)
    named = {"score_a": score_a, "score_b": score_b}
    is_positive, labels, weights = binary_rows(y, weights, positive, **named)
    scores = [score_vector(values, name, len(is_positive)) for name, values in named.items()]
    for values, name in zip(scores, named, strict=True):
        check_no_nan(values, name)
    positives = is_positive.astype(float) if weights is None else weights * is_positive
    negatives = (1 if weights is None else weights) - positives
    totals = negatives.sum(), positives.sum()
    check_class_totals(totals, labels)
    _check_counts(*totals)
    a, b = parallel_map(
        lambda values: _row_placements(values, is_positive, positives, negatives),
        scores,
        thread_count(n_threads),
    )
    auc_a, auc_b = (float((placements * positives).sum() / totals[1]) for placements in (a, b))
    a -= b
    difference = float((a * positives).sum() / totals[1])
    a -= difference
    a *= a
    se = math.sqrt(
        sum(
            (a * counts).sum() / total / (total - 1)
            for counts, total in zip((negatives, positives), totals, strict=True)
        )
    )
    z = difference / se if se else math.copysign(math.inf, difference) if difference else 0.0
    low, high = difference - reach * se, difference + reach * se
    p_value = math.erfc(abs(z) / math.sqrt(2))
    return AucComparison(auc_a, auc_b, difference, se, low, high, z, p_value, level, labels)


def auc_variance(tp: Floats, fp: Floats, auc: float) -> float:
    """Return DeLong's variance from a curve's cumulative counts."""
    _check_counts(tp[-1], fp[-1])
    variance = 0.0
    # A positive's placement is 1 less the share of negatives above it; mirroring keeps the spread.
    for own, other, mean in (tp, fp, 1 - auc), (fp, tp, auc):
        squares = 0.0
        for start in range(0, len(own) - 1, _BLOCK):
            block = slice(start, start + _BLOCK + 1)
            deviations = _share_above(other[block], other[-1])
            deviations -= mean
            squares += np.einsum("i,i,i", deviations, deviations, np.diff(own[block]))
        variance += squares / own[-1] / (own[-1] - 1)
    return float(variance)


def delong_interval(auc: float, variance: float, level: float) -> Interval:
    se = math.sqrt(variance)
    margin = _normal_reach(level) * se
    return Interval(auc, se, max(auc - margin, 0.0), min(auc + margin, 1.0), level, "DeLong")


def _share_above(counts: Floats, total: float) -> Floats:
    """The share of a class above each point after the first, with its ties counting half."""
    shares = counts[1:] + counts[:-1]
    shares *= 0.5 / total
    return shares


def _row_placements(
    scores: Scores, is_positive: Mask, positives: Floats, negatives: Floats
) -> Floats:
    points = points_of_rows(scores)[1]
    tp, fp = (np.bincount(points, counts).cumsum() for counts in (positives, negatives))
    placements = np.column_stack([_share_above(tp, tp[-1]), 1 - _share_above(fp, fp[-1])])
    return placements.take(2 * points - 2 + is_positive)


def _check_counts(*totals: float) -> None:
    if min(totals) < 2:
        raise ValueError(
            "DeLong's variance needs at least 2 rows of each class, with weights read as counts, "
            f"but one class has {min(totals):g}"
        )


def _normal_reach(level: float) -> float:
    return -NormalDist().inv_cdf((1 - read_share(level, "level")) / 2)
