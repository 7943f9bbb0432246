"""What each cutoff earns, given what each outcome is worth."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._evaluate.cutoffs import best_point, first_reachable, locate
from oddsmith._evaluate.inputs import read_scores, refuse_nan
from oddsmith._input.vectors import numeric_vector
from oddsmith._kernels.judged import (
    binary_rows,
    is_single,
    score_vector,
    threads_for,
)
from oddsmith._kernels.ranks import profits
from oddsmith._matrix import Floats
from oddsmith._options import read_number
from oddsmith._results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ProfitCurve(Result):
    """Total gains less total costs at every cutoff.

    Attributes
    ----------
    thresholds : ndarray
        Infinity, then each distinct score in descending order.
    profit : ndarray
        The total when scores at or above each threshold predict the positive class.
    labels : tuple
        The negative and the positive label.
    """

    thresholds: Floats
    profit: Floats
    labels: tuple[Any, Any]

    def at(self, cutoff: Any) -> Any:
        """Return the profit at any `cutoff`, or at each of an array of them."""
        return self.profit[locate(self.thresholds, cutoff)[1]]

    def best_cutoff(self) -> float:
        """Return the most profitable cutoff; among equals, the highest."""
        first = first_reachable(self.thresholds)
        profit = self.profit[first:]
        return float(self.thresholds[first + best_point(profit, abs(profit).max())])

    def plot(self, ax: Axes | None = None, *, label: str | None = None, **style: Any) -> Axes:
        """Draw profit against cutoff and mark the best. `style` goes to `Axes.plot`.

        `ax` is the Axes to draw on, by default a new one, and `label` names the line in its legend.
        """
        from oddsmith._plot.classifier import plot_profit

        return plot_profit(self, ax, label, style)

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        best = self.best_cutoff()
        return f"Profit curve, positive class {self.labels[1]!r}", [
            ["", "value"],
            ["best cutoff", best],
            ["profit there", self.at(best)],
            ["with no row predicted positive", self.profit[0]],
            ["with every row predicted positive", self.profit[-1]],
        ]


def profit_curve(
    y: Any,
    score: Any,
    weights: Any = None,
    positive: Any = None,
    *,
    cost_fp: Any = None,
    cost_fn: Any = None,
    gain_tp: Any = None,
    gain_tn: Any = None,
    cost: Any = None,
    payoff: Any = None,
    n_threads: int | None = None,
) -> ProfitCurve:
    """Total the gains and costs at every cutoff, where they may differ from row to row.

    Parameters
    ----------
    y, score, weights, positive, n_threads
        As for `roc`.
    cost_fp, cost_fn, gain_tp, gain_tn : float or array-like, optional
        What a row costs as a false positive or a false negative, and earns as a true positive or a
        true negative: one number, or one for each row, such as its loan's amount. Those left out
        are 0, except that the cost of one error, given alone, makes the other cost 1.
    cost, payoff
        As for `Roc.best_cutoff`.

    Returns
    -------
    ProfitCurve
    """
    given = {"cost_fp": cost_fp, "cost_fn": cost_fn, "gain_tp": gain_tp, "gain_tn": gain_tn}
    is_positive, labels, weights = binary_rows(y, weights, positive, {"score": score, **given})
    scores = score_vector(score, "score", len(is_positive))
    stakes = _stakes(given, cost, payoff, len(scores))
    for stake in stakes:
        if stake if isinstance(stake, float) else stake.any():
            break
    else:
        raise ValueError("cost_fp, cost_fn, gain_tp and gain_tn are all zero; give at least one")
    threads = threads_for(n_threads, scores)
    try:
        thresholds, profit = profits(is_positive, scores, weights, stakes, threads)
    except FloatingPointError:
        refuse_nan(scores, "score")
    return ProfitCurve(thresholds, profit, labels)


def calibrated_cutoff(
    *,
    cost_fp: Any = None,
    cost_fn: Any = None,
    gain_tp: Any = None,
    gain_tn: Any = None,
    cost: Any = None,
    payoff: Any = None,
) -> float:
    """The cutoff with the least expected cost when the scores are true probabilities.

    With costs for the errors alone it is `cost_fp / (cost_fp + cost_fn)`.

    Parameters
    ----------
    cost_fp, cost_fn, gain_tp, gain_tn, cost, payoff
        As for `Roc.best_cutoff`.

    Returns
    -------
    float
    """
    (tn, fp), (fn, tp) = payoff_matrix(cost_fp, cost_fn, gain_tp, gain_tn, cost, payoff)
    return float((tn - fp) / ((tn - fp) + (tp - fn)))


def payoff_matrix(
    cost_fp: Any, cost_fn: Any, gain_tp: Any, gain_tn: Any, cost: Any, payoff: Any
) -> Floats:
    """Return what each outcome earns, as `[[tn, fp], [fn, tp]]`."""
    given = {"cost_fp": cost_fp, "cost_fn": cost_fn, "gain_tp": gain_tp, "gain_tn": gain_tn}
    fp, fn, tp, tn = _stakes(given, cost, payoff, None)
    if cost is None and payoff is None:
        fp, fn = read_number(fp, "cost_fp", 0), read_number(fn, "cost_fn", 0)
        _check_regrets(tn + fp, tp + fn, "set of costs and gains")
    return np.array([[tn, -fp], [-fn, tp]])


def _stakes(given: dict[str, Any], cost: Any, payoff: Any, n_rows: int | None) -> list[Any]:
    """Return cost_fp, cost_fn, gain_tp and gain_tn, which may be vectors if there are rows."""
    named = {
        name: _stake(name, value, n_rows) for name, value in given.items() if value is not None
    }
    if bool(named) + (cost is not None) + (payoff is not None) != 1:
        raise ValueError(
            "give exactly one of: cost, payoff, or some of cost_fp, cost_fn, gain_tp and gain_tn"
        )
    if named:
        other = 0.0 if "gain_tp" in named or "gain_tn" in named else 1.0
        costs = named.get("cost_fp", other), named.get("cost_fn", other)
        return [*costs, named.get("gain_tp", 0.0), named.get("gain_tn", 0.0)]
    name, values, sign = ("payoff", payoff, 1) if cost is None else ("cost", cost, -1)
    matrix = sign * read_scores(values, name, None).astype(np.float64)
    if matrix.shape != (2, 2) or not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be a 2 by 2 matrix of finite numbers, [[tn, fp], [fn, tp]]")
    (tn, fp), (fn, tp) = matrix.tolist()
    _check_regrets(tn - fp, tp - fn, name, " and its layout, [[tn, fp], [fn, tp]]")
    return [-fp, -fn, tp, tn]


def _check_regrets(of_fp: float, of_fn: float, name: str, layout: str = "") -> None:
    if min(of_fp, of_fn) < 0:
        raise ValueError(
            f"this {name} makes an error better than the right decision; check its signs{layout}"
        )
    if max(of_fp, of_fn) == 0:
        raise ValueError(f"with this {name}, every cutoff is as good as any other")


def _stake(name: str, value: Any, n_rows: int | None) -> float | Floats:
    if is_single(value):
        return read_number(value, name)
    if n_rows is None:
        raise TypeError(
            f"{name} must be one number, since a curve keeps no rows; for a value for each row, "
            f"use profit_curve(y, score, {name}=...).best_cutoff()"
        )
    return numeric_vector(value, name, n_rows)
