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

from oddsmith._evaluate.area import auc_of, moderated
from oddsmith._evaluate.inputs import check_no_nan, refuse_nan
from oddsmith._evaluate.interval import Interval
from oddsmith._kernels import curve_sums, ranks
from oddsmith._kernels.judged import binary_rows, score_vector
from oddsmith._kernels.pool import parallel_map, thread_count
from oddsmith._matrix import Floats
from oddsmith._options import read_share
from oddsmith._results import Result

_ROWS_FOR_THREADS = 5000


@dataclass(frozen=True, eq=False, repr=False)
class AucComparison(Result):
    """DeLong's test that two scores of the same rows have the same AUC.

    Attributes
    ----------
    auc_a, auc_b, difference : float
        The two AUCs, and the first less the second.
    se, low, high : float
        The standard error and the confidence interval of the difference.
    statistic, p_value : float
        The z statistic and its two-sided p-value.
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
    statistic: float
    p_value: float
    level: float
    labels: tuple[Any, Any]

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        names = ["auc_a", "auc_b", "difference", "se", "low", "high", "statistic", "p_value"]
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
    is_positive, labels, weights = binary_rows(y, weights, positive, named)
    scores = [score_vector(values, name, len(is_positive)) for name, values in named.items()]
    counts, exponent = (None, 0) if weights is None else moderated(weights)
    n_threads = thread_count(n_threads)
    try:
        a, b = parallel_map(
            lambda values: ranks.placements(is_positive, values, counts, n_threads),
            scores,
            n_threads if len(is_positive) >= _ROWS_FOR_THREADS else 1,
        )
    except FloatingPointError:
        check_no_nan(scores[0], "score_a")
        refuse_nan(scores[1], "score_b")
    auc_a, auc_b = auc_of(*a[:3], labels), auc_of(*b[:3], labels)
    difference, (tp, fp), one_row = auc_a - auc_b, a[1:3], 2.0 ** min(-exponent, 1023)
    _check_counts(tp / one_row, fp / one_row)
    # A positive's placement is 1 less the share of negatives above it, so its gaps change sign.
    squares = ranks.paired_squares(
        is_positive, a[3], b[3], counts, (0.5 / tp, 0.5 / fp), (difference, -difference)
    )
    se = math.sqrt(one_row * (squares[0] / fp / (fp - one_row) + squares[1] / tp / (tp - one_row)))
    z = difference / se if se else math.copysign(math.inf, difference) if difference else 0.0
    low, high = difference - reach * se, difference + reach * se
    p_value = math.erfc(abs(z) / math.sqrt(2))
    return AucComparison(auc_a, auc_b, difference, se, low, high, z, p_value, level, labels)


def auc_variance(tp: Floats, fp: Floats, auc: float) -> float:
    """Return DeLong's variance from a curve's cumulative counts."""
    _check_counts(tp[-1], fp[-1])
    # A positive's placement is 1 less the share of negatives above it; mirroring keeps the spread.
    return sum(
        curve_sums.placement_squares(own, other, mean) / own.item(-1) / (own.item(-1) - 1)
        for own, other, mean in ((tp, fp, 1 - auc), (fp, tp, auc))
    )


def delong_interval(auc: float, variance: float, level: float) -> Interval:
    se = math.sqrt(variance)
    margin = _normal_reach(level) * se
    return Interval(auc, se, max(auc - margin, 0.0), min(auc + margin, 1.0), level, "DeLong")


def _check_counts(*totals: float) -> None:
    if min(totals) < 2:
        raise ValueError(
            "DeLong's variance needs at least 2 rows of each class, with weights read as counts, "
            f"but one class has {min(totals):g}"
        )


def _normal_reach(level: float) -> float:
    return -NormalDist().inv_cdf((1 - read_share(level, "level")) / 2)
