"""Whether predicted probabilities can be taken at face value."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

import oddsmith
from oddsmith._evaluate.curve import Roc, checked_roc
from oddsmith._evaluate.inputs import refuse_probabilities
from oddsmith._glm.table import Table
from oddsmith._kernels.judged import binary_rows, score_vector
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_count
from oddsmith._results import Result, cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BINS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """Predicted against observed rates, with an entry for each bin that has rows.

    Attributes
    ----------
    low, high : ndarray
        The least and the greatest probability in each bin.
    count : ndarray
        Each bin's total weight.
    predicted, observed : ndarray
        Each bin's mean probability and share of positives.
    slope : float
        Of a logistic regression on the predicted log odds. It is 1 for a calibrated model, and
        below 1 if the predictions are too extreme.
    intercept : float
        Of that regression with its slope held at 1 (calibration in the large). It is 0 for a
        calibrated model, and below 0 if the predictions are too high. Both are NaN if an outcome
        occurred that was given probability 0.
    labels : tuple
        The negative and the positive label.
    """

    low: Floats
    high: Floats
    count: Floats
    predicted: Floats
    observed: Floats
    slope: float
    intercept: float
    labels: tuple[Any, Any]

    @property
    def expected_error(self) -> float:
        """The expected calibration error: the mean over rows of their bin's absolute gap."""
        return float(np.average(abs(self.observed - self.predicted), weights=self.count))

    def table(self) -> Table:
        """Tabulate each bin's `low`, `high`, `count`, `predicted` and `observed`."""
        title = (
            f"Calibration, positive class {self.labels[1]!r}: "
            f"slope {cell(self.slope)}, intercept {cell(round(self.intercept, 6) + 0.0)}"
        )
        names = "low", "high", "count", "predicted", "observed"
        return Table(title, None, {name: getattr(self, name) for name in names})

    def plot(self, ax: Axes | None = None, *, label: str | None = None, **style: Any) -> Axes:
        """Draw observed against predicted rates. `style` goes to `Axes.plot`.

        `ax` is the Axes to draw on, by default a new one, and `label` names the line in its legend.
        """
        from oddsmith._plot.classifier import plot_calibration

        return plot_calibration(self, ax, label, style)

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        table = self.table()
        return table.title, chain([table.columns], zip(*table.to_dict().values(), strict=True))


def calibration(
    y: Any,
    probability: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    bins: int = 10,
    strategy: str = "quantile",
    n_threads: int | None = None,
) -> Calibration:
    """Compare predicted probabilities with how often the positive class occurred.

    Parameters
    ----------
    y, weights, positive, n_threads
        As for `roc`.
    probability : array-like
        Of the positive class.
    bins : int
        The most bins to use. Tied probabilities share a bin, and empty bins are left out.
    strategy : {"quantile", "uniform"}
        Bins of equal weight, or of equal width. A bin includes its upper edge.

    Returns
    -------
    Calibration
    """
    check_choice(strategy, "strategy", ("quantile", "uniform"))
    bins = read_count(bins, "bins", 1, MAX_BINS)
    is_positive, labels, weights = binary_rows(y, weights, positive, {"probability": probability})
    scores = score_vector(probability, "probability", len(is_positive))
    n_threads = thread_count(n_threads)
    if not (scores.min() >= 0 and scores.max() <= 1):
        refuse_probabilities(scores, "probability")
    curve = checked_roc(is_positive, scores, weights, labels, n_threads)
    values, positives, negatives = _ascending_tallies(curve)
    counts = positives + negatives
    if strategy == "uniform":
        ends = np.searchsorted(values, np.linspace(0, 1, bins + 1)[1:-1], "right")
    else:
        # For whole counts, these are the ranks at which np.quantile puts the edges.
        ranks = np.arange(1, bins) * (curve.n_rows - min(1, counts.min())) / bins
        ends = np.searchsorted(counts.cumsum(), ranks, "right") + 1
    starts = np.unique(np.append(0, ends[ends < len(values)]))
    count = np.add.reduceat(counts, starts)
    return Calibration(
        values[starts],
        values[np.append(starts[1:], len(values)) - 1],
        count,
        np.add.reduceat(counts * values, starts) / count,
        np.add.reduceat(positives, starts) / count,
        *_slope_and_intercept(values, positives, negatives, n_threads),
        labels,
    )


def _ascending_tallies(curve: Roc) -> tuple[Floats, Floats, Floats]:
    positives, negatives = np.diff(curve.tp)[::-1], np.diff(curve.fp)[::-1]
    # A weight can be too small to change a cumulative count.
    kept = positives + negatives > 0
    return curve.thresholds[:0:-1][kept], positives[kept], negatives[kept]


def _slope_and_intercept(
    values: Floats, positives: Floats, negatives: Floats, n_threads: int
) -> tuple[float, float]:
    if positives[values == 0].any() or negatives[values == 1].any():
        return math.nan, math.nan
    # A certain prediction that came true has likelihood 1 under every rising line.
    uncertain = (values > 0) & (values < 1)
    present = [np.flatnonzero(uncertain & (counts > 0)) for counts in (negatives, positives)]
    if not all(map(len, present)):
        return math.nan, math.nan
    probabilities = values[np.concatenate(present)]
    log_odds = np.log(probabilities) - np.log1p(-probabilities)
    y = np.arange(len(log_odds)) >= len(present[0])
    weights = np.concatenate([negatives[present[0]], positives[present[1]]])
    shared: dict[str, Any] = {"weights": weights, "n_threads": n_threads, "cov": None}
    overlaps = log_odds[~y].max() > log_odds[y].min(), log_odds[y].max() > log_odds[~y].min()
    if all(overlaps):
        slope = oddsmith.glm(log_odds[:, None], y, **shared).coef[1]
    else:
        slope = math.inf if overlaps[1] else -math.inf if overlaps[0] else math.nan
    intercept = oddsmith.glm(np.empty((len(y), 0)), y, offset=log_odds, **shared).coef[0]
    return float(slope), float(intercept)
