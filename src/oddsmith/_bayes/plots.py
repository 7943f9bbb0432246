"""Interval and trace plots of a posterior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oddsmith._bayes.posterior import Posterior, tails
from oddsmith._matrix import Indices
from oddsmith._plot.canvas import axes_or_new, literal, thinned

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_intervals(
    posterior: Posterior, terms: Indices, level: float, standardize: bool, ax: Axes | None
) -> Axes:
    draws, places = posterior.draws[..., terms], np.arange(len(terms))
    if standardize:
        draws = draws * posterior._column_sd[terms]
    outer, inner = (np.quantile(draws, tails(mass), axis=(0, 1)) for mass in (level, 0.5))
    ax = axes_or_new(ax)
    ax.axvline(0, color="0.7", linewidth=0.8)
    ax.hlines(places, outer[0], outer[1], linewidth=1.2)
    ax.hlines(places, inner[0], inner[1], linewidth=4)
    ax.plot(draws.mean(axis=(0, 1)), places, "o", color="black", markerfacecolor="white", ms=4)
    ax.set_yticks(places, [literal(posterior.names[j]) for j in terms])
    ax.set_ylim(len(terms) - 0.5, -0.5)
    title = "Coefficient per SD of its column" if standardize else "Coefficient"
    ax.set_xlabel(f"{title}: mean, 50% and {100 * level:g}% intervals")
    return ax


def plot_trace(posterior: Posterior, terms: Indices) -> list[Axes]:
    titles = [
        f"{literal(posterior.names[j])}: R-hat {posterior.rhat[j]:.3f}, ESS {posterior.ess[j]:.0f}"
        for j in terms
    ]
    panels = [*(posterior.draws[..., j] for j in terms), posterior.scale]
    first = axes_or_new(None)
    figure = first.figure.figure
    first.remove()
    figure.set_size_inches(7, 0.5 + 1.3 * len(panels))
    axes: list[Axes] = list(figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0])
    steps = np.arange(1.0, posterior.scale.shape[1] + 1)
    for ax, chains, title in zip(axes, panels, [*titles, "Global scale"], strict=True):
        for chain in chains:
            shown = thinned(steps, chain)
            ax.plot(steps[shown], chain[shown], linewidth=0.5, alpha=0.7)
        ax.set_title(title, loc="left", fontsize="medium")
        ax.margins(x=0)
    axes[-1].set(xlabel="Draw", yscale="log")
    return axes
