"""What every plot needs: an Axes, users' text kept literal, and long lines thinned."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from oddsmith._matrix import Floats, Indices

if TYPE_CHECKING:
    from matplotlib.axes import Axes

THINNING_CELLS = 2000


def axes_or_new(ax: Axes | None) -> Axes:
    """Return the user's Axes, or those of a new figure."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install 'oddsmith[plot]'") from error
    if ax is None:
        import matplotlib.pyplot as plt

        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be a matplotlib Axes or None, not {ax!r}")
    return ax


def literal(text: Any) -> str:
    """Return text that matplotlib shows as it is: no mathtext, and not hidden from a legend."""
    escaped = str(text).replace("$", r"\$")
    return " " + escaped if escaped.startswith("_") else escaped


def thinned(x: Floats, y: Floats) -> Indices:
    """Choose the points that draw a line the same as all of them do. `x` is finite and monotone.

    Each narrow strip of `x` keeps its first, last, lowest and highest point.
    """
    if len(x) <= 4 * THINNING_CELLS:
        return np.arange(len(x))
    rising = x if x[0] <= x[-1] else -x
    shares = np.linspace(0, 1, THINNING_CELLS, endpoint=False)
    edges = np.sort(rising[0] * (1 - shares) + rising[-1] * shares)
    bounds = np.unique([0, *np.searchsorted(rising, edges), len(x)])
    kept = [
        (start, start + y[start:stop].argmin(), start + y[start:stop].argmax(), stop - 1)
        for start, stop in pairwise(bounds)
    ]
    return np.unique(np.array(kept, np.intp))
