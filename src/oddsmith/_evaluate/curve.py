"""The ROC curve, and everything that follows from one sort of the scores."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._evaluate.area import auc_of, moderated
from oddsmith._evaluate.bootstrap import bootstrap
from oddsmith._evaluate.confusion import Confusion
from oddsmith._evaluate.cutoffs import best_within_floors, criterion_values, first_reachable, locate
from oddsmith._evaluate.delong import auc_variance, delong_interval
from oddsmith._evaluate.inputs import Scores, refuse_nan
from oddsmith._evaluate.interval import Interval
from oddsmith._evaluate.profit import ProfitCurve, payoff_matrix
from oddsmith._kernels import curve_sums, sweep
from oddsmith._kernels.judged import binary_rows, score_vector, threads_for
from oddsmith._kernels.pool import thread_count
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Mask
from oddsmith._options import read_number
from oddsmith._results import Result, read_only

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Roc(Result):
    """A classifier's performance at every cutoff. All its arrays have an entry for each threshold.

    Attributes
    ----------
    thresholds : ndarray
        Infinity, where no row is predicted positive, then each distinct score in descending order.
    tp, fp : ndarray
        The total weight of the positive and of the negative rows that score at least that.
    auc : float
        The area under the curve.
    labels : tuple
        The negative and the positive label.
    """

    thresholds: Floats
    tp: Floats
    fp: Floats
    auc: float
    labels: tuple[Any, Any]

    def __init__(
        self, thresholds: Floats, tp: Floats, fp: Floats, auc: float, labels: tuple[Any, Any]
    ) -> None:
        # A frozen dataclass's own takes as long as sorting a few hundred scores.
        state = self.__dict__
        state["tp"], state["fp"], state["auc"] = read_only(tp), read_only(fp), auc
        state["thresholds"], state["labels"] = read_only(thresholds), labels

    @property
    def positive(self) -> Any:
        """The label of the positive class."""
        return self.labels[1]

    @property
    def n_positive(self) -> float:
        """The total weight of the positive rows."""
        return self.tp.item(-1)

    @property
    def n_negative(self) -> float:
        """The total weight of the negative rows."""
        return self.fp.item(-1)

    @property
    def n_rows(self) -> float:
        """The total weight of all rows."""
        return self.n_positive + self.n_negative

    @property
    def prevalence(self) -> float:
        """The share of rows that are positive."""
        return self.n_positive / self.n_rows

    @lazy
    def fpr(self) -> Floats:
        """The false positive rate, 1 - specificity."""
        return read_only(self.fp / self.n_negative)

    @lazy
    def tpr(self) -> Floats:
        """The true positive rate, or sensitivity."""
        return read_only(self.tp / self.n_positive)

    @property
    def recall(self) -> Floats:
        """`tpr`, by its name in the precision-recall curve."""
        return self.tpr

    @property
    def gain(self) -> Floats:
        """`tpr`, by its name in the gain curve, which draws it against `depth`."""
        return self.tpr

    @lazy
    def precision(self) -> Floats:
        """The share of predicted positives that are positive; 1 at the first point, by custom."""
        precision = self.tp + self.fp
        precision[0] = 1
        np.divide(self.tp[1:], precision[1:], out=precision[1:])
        return read_only(precision)

    @lazy
    def depth(self) -> Floats:
        """The share of all rows that are predicted positive."""
        return read_only((self.tp + self.fp) / self.n_rows)

    @lazy
    def lift(self) -> Floats:
        """Precision as a multiple of the prevalence; NaN at the first point."""
        lift = self.precision / self.prevalence
        lift[0] = np.nan
        return read_only(lift)

    @property
    def average_precision(self) -> float:
        """The mean, over the positive rows, of the precision at the row's score."""
        return curve_sums.average_precision(self.tp, self.fp)

    @lazy
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the two classes' scores, max |tpr - fpr|."""
        return curve_sums.widest_gap(self.tp, self.fp)

    @lazy
    def auc_variance(self) -> float:
        """DeLong's estimate of the variance of `auc`, with weights read as counts."""
        return auc_variance(self.tp, self.fp, self.auc)

    def auc_interval(self, level: float = 0.95) -> Interval:
        """Return DeLong's confidence interval for the AUC at `level`, kept within 0 and 1."""
        return delong_interval(self.auc, self.auc_variance, level)

    def partial_auc(
        self,
        max_fpr: float | None = None,
        *,
        min_tpr: float | None = None,
        standardize: bool = False,
    ) -> float:
        """Return the area of the curve's part with few false positives, or few false negatives.

        Parameters
        ----------
        max_fpr : float, optional
            Take the area under the curve up to this false positive rate.
        min_tpr : float, optional
            Or take the area to the right of the curve, from this true positive rate up.
        standardize : bool
            Rescale so that chance gives 0.5 and perfection 1 (McClish), as scikit-learn does.
        """
        if (max_fpr is None) == (min_tpr is None):
            raise ValueError("give exactly one of max_fpr and min_tpr")
        if max_fpr is None:
            width = 1 - read_number(min_tpr, "min_tpr", 0, 1)
            x, height = 1 - self.tpr[::-1], 1 - self.fpr[::-1]
        else:
            width, x, height = read_number(max_fpr, "max_fpr", 0, 1), self.fpr, self.tpr
        if not width:
            raise ValueError("max_fpr must be above 0, and min_tpr below 1")
        stop = int(np.searchsorted(x, width))
        edge = np.interp(width, x[stop - 1 : stop + 1], height[stop - 1 : stop + 1])
        area = float(np.trapezoid(np.append(height[:stop], edge), np.append(x[:stop], width)))
        chance = width**2 / 2
        return (1 + (area - chance) / (width - chance)) / 2 if standardize else area

    def at(self, cutoff: Any) -> Confusion:
        """Return the confusion matrix and its rates when scores `>= cutoff` predict positive.

        Parameters
        ----------
        cutoff : float or array-like
            Any number, or an array of them; it need not be one of the scores.
        """
        return self._confusion(*locate(self.thresholds, cutoff))

    def best_cutoff(
        self,
        criterion: str | None = None,
        *,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        gain_tp: float | None = None,
        gain_tn: float | None = None,
        cost: Any = None,
        payoff: Any = None,
        beta: float | None = None,
        min_precision: float | None = None,
        min_sensitivity: float | None = None,
        min_specificity: float | None = None,
    ) -> float:
        """Return the best cutoff for these rows, by costs or by a criterion (by default Youden's).

        Parameters
        ----------
        criterion : {"youden", "f1", "mcc", "accuracy"}, optional
            The rate to maximise.
        cost_fp, cost_fn, gain_tp, gain_tn : float, optional
            Or the cost of each kind of error, and the gain from each right decision. Those left out
            are 0, except that the cost of one error, given alone, makes the other cost 1. For
            amounts that differ by row, see `profit_curve`.
        cost, payoff : 2 by 2 array-like, optional
            Or what each outcome costs, or earns, as `[[tn, fp], [fn, tp]]`.
        beta : float, optional
            Maximise F-beta in place of F1.
        min_precision, min_sensitivity, min_specificity : float, optional
            Floors that the cutoff must reach. With no costs or criterion, the most sensitive such
            cutoff wins, or the most specific if the only floor is on sensitivity.

        Returns
        -------
        float
            One of `thresholds`, so `at` reproduces it; among equals, the highest. It is infinity
            if predicting no positives is best.
        """
        rates = "precision", "sensitivity", "specificity"
        minima = min_precision, min_sensitivity, min_specificity
        floors = {rate: low for rate, low in zip(rates, minima, strict=True) if low is not None}
        reachable = slice(first_reachable(self.thresholds), None)
        points = self._confusion(self.thresholds[reachable], reachable)
        values = None
        stakes = cost_fp, cost_fn, gain_tp, gain_tn, cost, payoff
        if any(stake is not None for stake in stakes):
            if criterion is not None or beta is not None:
                raise ValueError("give either costs or a criterion, not both")
            values = self._profits(payoff_matrix(*stakes))[reachable]
        elif criterion is not None or beta is not None or not floors:
            default = "youden" if beta is None else "f1"
            values = criterion_values(points, default if criterion is None else criterion, beta)
        return float(points.cutoff[best_within_floors(points, values, floors)])

    def profit_curve(
        self,
        *,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        gain_tp: float | None = None,
        gain_tn: float | None = None,
        cost: Any = None,
        payoff: Any = None,
    ) -> ProfitCurve:
        """Return gains less costs at every cutoff.

        Parameters
        ----------
        cost_fp, cost_fn, gain_tp, gain_tn, cost, payoff
            As for `best_cutoff`.
        """
        payoffs = payoff_matrix(cost_fp, cost_fn, gain_tp, gain_tn, cost, payoff)
        return ProfitCurve(self.thresholds, self._profits(payoffs), self.labels)

    def bootstrap(
        self,
        statistic: str | Callable[[Roc], Any] = "auc",
        *,
        replicates: int = 2000,
        level: float = 0.95,
        seed: int = 0,
        n_threads: int | None = None,
    ) -> Interval:
        """Return a percentile interval from resampling each class with replacement.

        Parameters
        ----------
        statistic : {"auc", "average_precision", "ks"} or callable
            A callable takes a replicate's `Roc` and returns a number or an array, as in
            `lambda curve: curve.at(0.2).sensitivity`. It is called from several threads.
        replicates : int
        level : float
            The confidence level.
        seed : int
        n_threads : int, optional
            The result does not depend on it.
        """
        return bootstrap(self, statistic, replicates, level, seed, thread_count(n_threads))

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "roc",
        cutoffs: Any = (),
        label: str | None = None,
        **style: Any,
    ) -> Axes:
        """Draw the curve and return the Axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            By default, a new figure's.
        kind : {"roc", "precision_recall", "gain", "lift"}
        cutoffs : float or array-like
            Cutoffs to mark on the curve.
        label : str, optional
            The curve's name in the legend.
        **style
            Passed to `Axes.plot`.
        """
        from oddsmith._plot.classifier import plot_curve

        return plot_curve(self, ax, kind, cutoffs, label, style)

    def _profits(self, payoffs: Floats) -> Floats:
        (tn, fp), (fn, tp) = payoffs
        points = self._confusion(self.thresholds, slice(None))
        profit: Floats = tp * points.tp + fp * points.fp + fn * points.fn + tn * points.tn + 0.0
        return profit

    def _confusion(self, cutoff: Any, points: Any) -> Confusion:
        tp, fp = self.tp[points], self.fp[points]
        if not np.ndim(tp):
            tp, fp = float(tp), float(fp)
        return Confusion(cutoff, tp, fp, self.n_positive - tp, self.n_negative - fp, self.labels)

    def _with_counts(self, tp: Floats, fp: Floats) -> Roc:
        """Return the curve of the same scores with other counts, less the points left empty."""
        totals = tp + fp
        kept = np.flatnonzero(np.append(True, totals[1:] > totals[:-1]))
        tp, fp = tp[kept], fp[kept]
        area = np.einsum("i,i", np.diff(fp), tp[1:] + tp[:-1])
        auc = float(auc_of(area, tp[-1], fp[-1]))
        return Roc(self.thresholds[kept], tp, fp, auc, self.labels)

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        return f"ROC curve, positive class {self.positive!r}", [
            ["", "value"],
            ["positives", self.n_positive],
            ["negatives", self.n_negative],
            ["distinct scores", float(len(self.thresholds) - 1)],
            ["AUC", self.auc],
            ["average precision", self.average_precision],
            ["KS", self.ks],
        ]


def roc(
    y: Any, score: Any, weights: Any = None, positive: Any = None, *, n_threads: int | None = None
) -> Roc:
    """The exact ROC curve, with a point for every distinct score.

    Parameters
    ----------
    y : array-like
        Two distinct labels.
    score : array-like
        Higher means more likely positive. Infinite scores are allowed; NaN is not.
    weights : array-like, optional
        Counts: weight 3 equals three copies of the row, and weight 0 leaves it out.
    positive : label, optional
        By default the last declared level, else the larger label.
    n_threads : int, optional
        By default, the cores that this process may use. The result does not depend on it.

    Returns
    -------
    Roc
    """
    is_positive, labels, weights = binary_rows(y, weights, positive, {"score": score})
    scores = score_vector(score, "score", len(is_positive))
    return checked_roc(is_positive, scores, weights, labels, threads_for(n_threads, scores))


def checked_roc(
    is_positive: Mask,
    scores: Scores,
    weights: Floats | None,
    labels: tuple[Any, Any],
    n_threads: int,
) -> Roc:
    weights, exponent = (None, 0) if weights is None else moderated(weights)
    try:
        area, n_tp, n_fp, thresholds, tp, fp = sweep.curve(is_positive, scores, weights, n_threads)
    except FloatingPointError:
        refuse_nan(scores, "score")
    auc = auc_of(area, n_tp, n_fp, labels)
    if exponent:
        if math.frexp(n_tp + n_fp)[1] + exponent >= np.finfo(float).maxexp:
            raise ValueError("weights sum to more than float64 can hold; scale them down")
        tp, fp = np.ldexp(tp, exponent), np.ldexp(fp, exponent)
    return Roc(thresholds, tp, fp, auc, labels)
