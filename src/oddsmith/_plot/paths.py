"""Plots of a coefficient path and of its cross-validation curve. Lambda falls to the right."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._input.factors import listed
from oddsmith._matrix import Floats
from oddsmith._options import read_count
from oddsmith._penalised.reports import penalty_name
from oddsmith._plot.canvas import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from oddsmith._penalised.curve import CVPath
    from oddsmith._penalised.path import Path

_MAX_LINES = 2000
_LONGEST_NAME = 32


def plot_path(path: Path, ax: Axes | None, n_labels: int, label: Any) -> Axes:
    n_labels, output = read_count(n_labels, "n_labels", 0), _output_of(path, label)
    ax, start = axes_or_new(ax), int(path.recipe.intercept)
    from matplotlib.collections import LineCollection

    coef, columns = path._coef[:, start:, output], path._columns[start:]
    order = np.lexsort((-np.abs(coef[-1]), (coef != 0).argmax(axis=0)))
    order = order[coef[:, order].any(axis=0)][:_MAX_LINES]
    ax.axhline(0, color="0.3", linewidth=0.6)
    others = [np.column_stack([path.lam, coef[:, j]]) for j in order[n_labels:]]
    ax.add_collection(LineCollection(others, colors="0.75", linewidths=0.6), autolim=bool(others))
    for j in order[:n_labels]:
        name = path.names[columns[j]]
        name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        ax.plot(path.lam, coef[:, j], label=literal(name), marker="o" if len(coef) == 1 else None)
    title = "Coefficient"
    if path._coef.shape[2] > 1:
        title += literal(f" for {(path.recipe.outcome.classes or ())[output]}")
    ax.set_ylabel(title)
    if n_labels and len(order):
        ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize="small")
    return _lambda_axis(ax, path.lam, path)


def plot_validation(cv: CVPath, ax: Axes | None) -> Axes:
    ax, is_alone = axes_or_new(ax), len(cv.candidates) == 1
    name = f"{penalty_name(cv.path)} (best)" if not is_alone else "mean ± standard error"
    (line,) = ax.plot(cv.lam, cv.mean, marker=".", markersize=4, label=name, zorder=3)
    with np.errstate(invalid="ignore"):
        low, high = cv.mean - cv.se, cv.mean + cv.se
    ax.fill_between(cv.lam, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    for other in cv.candidates:
        if other.path is not cv.path:
            ax.plot(other.lam, other.mean, linewidth=1, label=penalty_name(other.path))
    for rule, lam, style in (("lam_1se", cv.lam_1se, "--"), ("lam_min", cv.lam_min, ":")):
        ax.axvline(lam, color="0.3", linestyle=style, linewidth=1, label=f"{rule} = {lam:.3g}")
    ax.set_ylabel(f"{cv._metric.label}, held out")
    ax.legend(fontsize="small")
    return _lambda_axis(ax, np.concatenate([curve.lam for curve in cv.candidates]), cv.path)


def _output_of(path: Path, label: Any) -> int:
    classes = path.recipe.outcome.classes or ()
    if label is None:
        return int(path._coef.shape[2]) - 1
    if path._coef.shape[2] == 1:
        raise ValueError("label chooses a class of a multinomial path, which this is not")
    if label not in classes:
        raise ValueError(f"label must be one of {listed(classes)}, not {label!r}")
    return classes.index(label)


def _lambda_axis(ax: Axes, lams: Floats, path: Path) -> Axes:
    """Put lambda on a falling log scale, with the number of nonzeros along the top."""
    if lams.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min(initial=1), linscale=0.3)
    ax.set_xlabel("λ")
    ax.autoscale_view()
    ax.xaxis.set_inverted(True)
    marks = np.unique(np.linspace(0, len(path.lam) - 1, 9).round().astype(np.intp))
    top = ax.secondary_xaxis("top")
    top.set_ticks(path.lam[marks], [f"{count:,}" for count in path.n_nonzero[marks]])
    top.set_ticks([], minor=True)
    top.set_xlabel("Nonzero coefficients")
    return ax
