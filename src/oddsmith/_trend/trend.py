"""A fitted trend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import Report, Reported, number
from oddsmith._input.columns import read_column
from oddsmith._input.vectors import check_length, float_vector
from oddsmith._kernels.trend_spline import interpolate, is_finite_vector
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices
from oddsmith._plot.canvas import axes_or_new, literal, thinned
from oddsmith._results import Frozen
from oddsmith._trend.series import Clock, as_numbers, read_positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHAPES = ("constant", "linear", "quadratic", "cubic")


@dataclass(frozen=True, eq=False, repr=False)
class Trend(Frozen, Reported):
    """A curve through a series. It does not hold the series' values.

    Attributes
    ----------
    fitted, x : ndarray
        The trend and the position of each row, in the order given, gaps included.
    lam : float
        As given, or as cross-validation chose it.
    order : int
        The degree of the pieces.
    knots : ndarray or None
        The positions at which one polynomial piece gives way to the next. None for the
        Hodrick-Prescott filter, which bends everywhere.
    optimality : float
        The duality gap, as a share of the objective.
    cv_lam, cv_mean, cv_se : ndarray or None
        The lambdas that were tried, falling, with their held-out mean squared errors and the
        standard errors of those.
    """

    fitted: Floats
    x: NDArray[Any]
    lam: float
    order: int
    knots: NDArray[Any] | None
    optimality: float
    cv_lam: Floats | None
    cv_mean: Floats | None
    cv_se: Floats | None
    _clock: Clock | None
    _nodes: Indices  # A row for each position that was solved for, rising.

    def predict(self, x: Any) -> Floats:
        """Return the trend at any positions `x`. Beyond the data, the end pieces continue."""
        if self._clock is not None or not is_finite_vector(x):
            x = as_numbers(read_positions(x), self._clock)
        nodes, values = self._solved
        return interpolate(nodes, values, self.order, x)

    def plot(
        self, ax: Axes | None = None, *, y: Any = None, label: str | None = None, **style: Any
    ) -> Axes:
        """Draw the trend, over the series if `y` is passed, and return the Axes.

        `style` goes to `Axes.plot`.
        `ax` is the Axes to draw on, by default a new one, and `label` names the line in its legend.
        """
        if y is not None:
            y = float_vector(read_column(y, "y"), "y")
            check_length(len(y), len(self.x), "y")
        ax, positions = axes_or_new(ax), as_numbers(self.x, self._clock)
        rows = np.argsort(positions, kind="stable")
        if y is not None:
            ax.plot(self.x, y, ".", color="0.65", markersize=3, rasterized=len(y) > 10_000)
        rows = rows[thinned(positions[rows], self.fitted[rows])]
        style = {"drawstyle": "default" if self.order else "steps-mid", **style}
        label = f"{self._title}, λ = {self.lam:.3g}" if label is None else literal(label)
        ax.plot(self.x[rows], self.fitted[rows], label=label, **style)
        if self.x.dtype.kind == "M":
            from matplotlib.dates import ConciseDateFormatter

            dates = ConciseDateFormatter(ax.xaxis.get_major_locator(), show_offset=False)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(dates)
        ax.legend()
        return ax

    @lazy
    def _solved(self) -> tuple[Floats, Floats]:
        return as_numbers(self.x[self._nodes], self._clock), self.fitted[self._nodes]

    @property
    def _title(self) -> str:
        if self.knots is None:
            return "Hodrick-Prescott trend"
        return f"Piecewise {_SHAPES[self.order]} trend"

    def _report(self) -> Report:
        rows = [["Rows", f"{len(self.x):,}"], ["lam", number(self.lam)]]
        if self.knots is not None:
            rows += [["Knots", f"{len(self.knots):,}"]]
            rows += [["Relative duality gap", number(self.optimality, 2)]]
        below = [] if self.cv_lam is None else ["lam was chosen by cross-validation."]
        return Report([self._title], ["", "Value"], rows, below)
