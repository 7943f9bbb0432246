"""Plots of a classifier's curves."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oddsmith._evaluate.cutoffs import locate
from oddsmith._matrix import Floats
from oddsmith._options import check_choice
from oddsmith._plot.canvas import axes_or_new, literal, thinned
from oddsmith._results import cell

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from oddsmith._evaluate.calibration import Calibration
    from oddsmith._evaluate.curve import Roc
    from oddsmith._evaluate.profit import ProfitCurve


class _Kind(NamedTuple):
    x: str
    y: str
    x_label: str
    y_label: str
    legend: Any


_DEPTH = "Share of rows predicted positive"
_KINDS = {
    "roc": _Kind(
        "fpr",
        "tpr",
        "False positive rate (1 - specificity)",
        "True positive rate (sensitivity)",
        "lower right",
    ),
    "precision_recall": _Kind("recall", "precision", "Recall", "Precision", "best"),
    "gain": _Kind("depth", "gain", _DEPTH, "Share of positives found", "lower right"),
    "lift": _Kind("depth", "lift", _DEPTH, "Lift", "upper right"),
}
_UNIT = (-0.02, 1.02)


def plot_curve(
    curve: Roc, ax: Axes | None, kind: str, cutoffs: Any, label: str | None, style: dict[str, Any]
) -> Axes:
    check_choice(kind, "kind", tuple(_KINDS))
    marked, points = locate(curve.thresholds, np.ravel(cutoffs))
    ax, layout = axes_or_new(ax), _KINDS[kind]
    x, y = getattr(curve, layout.x), getattr(curve, layout.y)
    summary, chance = f"AUC {curve.auc:.3f}", (0.0, 1.0)
    if kind == "precision_recall":
        # Steps, whose area is the average precision; straight lines would flatter the model.
        style = {"drawstyle": "steps-pre", **style}
        summary = f"average precision {curve.average_precision:.3f}"
        chance = curve.prevalence, curve.prevalence
    elif kind == "lift":
        chance = 1.0, 1.0
    _reference(ax, chance)
    first = int(kind == "lift")
    line = _line(ax, x[first:], y[first:], _legend_text(label, summary), style)
    for cutoff, point in zip(marked, points, strict=True):
        _mark(ax, x[point], y[point], f"{cutoff:.3g}", line, above=kind not in ("roc", "gain"))
    ax.set(xlabel=layout.x_label, ylabel=layout.y_label, xlim=_UNIT)
    if kind != "lift":
        ax.set(ylim=_UNIT)
    return _finish(ax, curve.labels, layout.legend)


def plot_profit(
    curve: ProfitCurve, ax: Axes | None, label: str | None, style: dict[str, Any]
) -> Axes:
    ax = axes_or_new(ax)
    finite, best = np.isfinite(curve.thresholds), curve.best_cutoff()
    text = _legend_text(label, f"best {cell(curve.at(best))} at cutoff {best:.3g}")
    # Thresholds descend, and each one's profit holds down to the next.
    style = {"drawstyle": "steps-post", **style}
    line = _line(ax, curve.thresholds[finite], curve.profit[finite], text, style)
    if np.isfinite(best):
        _mark(ax, best, curve.at(best), "", line, above=True)
    ax.set(xlabel="Cutoff", ylabel="Profit")
    return _finish(ax, curve.labels, "best")


def plot_calibration(
    table: Calibration, ax: Axes | None, label: str | None, style: dict[str, Any]
) -> Axes:
    ax = axes_or_new(ax)
    top = max(table.predicted.max(), table.observed.max())
    ax.plot([0, top], [0, top], color="0.6", linestyle=":", linewidth=1)
    text = _legend_text(label, f"slope {table.slope:z.2f}, intercept {table.intercept:z.2f}")
    _line(ax, table.predicted, table.observed, text, {"marker": "o", **style})
    ax.set(xlabel="Mean predicted probability", ylabel="Observed share of positives")
    return _finish(ax, table.labels, "upper left")


def _reference(ax: Axes, heights: tuple[float, float]) -> None:
    ax.plot([0, 1], heights, color="0.6", linestyle=":", linewidth=1)


def _line(ax: Axes, x: Floats, y: Floats, text: str, style: dict[str, Any]) -> Line2D:
    kept = thinned(x, y)
    return ax.plot(x[kept], y[kept], label=text, **style)[0]


def _mark(ax: Axes, x: float, y: float, text: str, line: Line2D, above: bool) -> None:
    ax.plot(x, y, "o", color=line.get_color())
    backing = {"facecolor": ax.get_facecolor(), "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
    ax.annotate(text, (x, y), (6, 5 if above else -12), textcoords="offset points", bbox=backing)


def _legend_text(label: str | None, summary: str) -> str:
    return summary if label is None else f"{literal(label)} ({summary})"


def _finish(ax: Axes, labels: tuple[Any, Any], legend: Any) -> Axes:
    ax.legend(loc=legend, title=literal(f"Positive class: {labels[1]}"))
    return ax
