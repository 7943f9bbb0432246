"""Fit a curve to sorted points, in units that keep every quantity near 1."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.trend_barrier import minimise
from oddsmith._kernels.trend_smoother import Smoother
from oddsmith._kernels.trend_squared import extent, hodrick_prescott, power_of_two
from oddsmith._kernels.trend_steps import fit_steps
from oddsmith._matrix import Floats, Indices
from oddsmith._trend.series import Points

_AIM = 1e-11
_CERTIFIED = 1e-7
_NEGLIGIBLE = 1e-100  # A scaled lambda that moves no digit of y.


class Curve(NamedTuple):
    """Values at the points, the numbers of the points that are knots, and the relative gap."""

    values: Floats
    knots: Indices | None = None
    gap: float = 0.0


def _over(values: Floats, unit: float) -> Floats:
    return values if unit == 1 else values / unit


def _out_of_range() -> ConvergenceError:
    return ConvergenceError("x, y or the weights span too many magnitudes: rescale them")


class Filter:
    """The points that are solved for, at `positions`, with `x` and `weights` scaled."""

    def __init__(self, points: Points, order: int) -> None:
        (x, y, weights), self.positions = points, points.x
        count, heaviest, largest = extent(y, weights)
        if count <= order:
            raise ValueError(
                f"a trend of order {order} needs at least {order + 1} observed values at "
                f"distinct x, but there are {count}"
            )
        self.order = order
        self.y: Floats = y if count == len(y) else np.where(weights > 0, y, y[heaviest])
        self.x_unit = power_of_two((x.item(-1) / len(x) - x.item(0) / len(x)) * 1.5)
        self.weight_unit = power_of_two(weights.item(heaviest))
        self.x, self.weights = _over(x, self.x_unit), _over(weights, self.weight_unit)
        self.y_unit = power_of_two(largest)
        self.level = y.item(heaviest) / self.y_unit

    def fit(self, lam: float) -> Curve:
        raise NotImplementedError

    def useful_range(self) -> tuple[float, float]:
        """Lambdas that give about the free polynomial, and about the data themselves."""
        raise NotImplementedError

    def _smoother(self, precise: bool = False) -> Smoother:
        """A new one each time: it holds working memory, and fits may run side by side."""
        return Smoother(self.x, self.weights, self.order, precise)


class SquaredFilter(Filter):
    """Minimises sum(w (y - curve)^2) + lam sum((D curve)^2 / span), for order 1."""

    def fit(self, lam: float) -> Curve:
        stiffness = max(lam / self.weight_unit / self.x_unit**3, _NEGLIGIBLE)
        curve = hodrick_prescott(self._smoother(), self.y, self.y_unit, self.level, stiffness)
        if curve is None:
            raise _out_of_range()
        return Curve(curve)

    def useful_range(self) -> tuple[float, float]:
        unit = float(self.weights[self.weights > 0].mean()) * self.weight_unit * self.x_unit**3
        return 0.1 * len(self.x) ** 4 * unit, 0.01 * unit


class AbsoluteFilter(Filter):
    """Minimises sum(w (y - curve)^2) / 2 + lam |D curve|_1.

    That does not determine the curve in a gap, so gaps are left out. `rest` is the response less
    the polynomial that the penalty leaves free.
    """

    def __init__(self, points: Points, order: int) -> None:
        super().__init__(points.take(points.weights > 0), order)
        self.rest = self.y / self.y_unit - self.level
        for _ in range(2):  # The second round removes the rounding of the first.
            polynomial, dual = self._polynomial(self.rest)
            self.rest -= polynomial
        spread = power_of_two(math.sqrt(self._mean(self.rest**2)))
        self.rest /= spread
        self.y_unit *= spread
        self.lam_unit = self.y_unit * self.weight_unit * self.x_unit**order
        self.lam_max = float(np.abs(dual).max(initial=0)) / spread * self.lam_unit
        if not (math.isfinite(self.lam_max) and 0 < self.lam_unit < math.inf):
            raise _out_of_range()

    def fit(self, lam: float) -> Curve:
        scaled = lam / self.lam_unit
        if lam >= self.lam_max:
            values = self._from_residual(self.rest)
            return Curve(values if self.order else np.full_like(values, values[0]), np.arange(0))
        if scaled < (_NEGLIGIBLE if self.order else 1e-20 * self.weights.min()):
            return Curve(self.y.copy(), np.arange(self.order + 1, len(self.y)) - self._lag)
        curve = self._bends(scaled) if self.order else self._steps(scaled)
        if not curve.gap <= _CERTIFIED:
            raise ConvergenceError(
                f"the trend at lam={lam:.6g} could not be certified (relative duality gap "
                f"{curve.gap:.1g}): lam is too small to tell from rounding, or the weights or "
                "the gaps in x span too many magnitudes"
            )
        return curve

    def useful_range(self) -> tuple[float, float]:
        weight = float(self.weights.mean())
        # Noise shows in the steps between neighbours, which a few jumps leave alone.
        steps = np.abs(np.diff(self.rest))
        noise = float(np.median(steps) or steps.mean()) if len(steps) else 0
        top = self.lam_max or 1.0
        return top, min(0.05 * noise * weight * self.lam_unit or top, 0.01 * top)

    @property
    def _lag(self) -> int:
        """A change involves order + 2 points; its knot is this far before the last of them."""
        return (self.order + 1) // 2

    def _mean(self, values: Floats) -> float:
        return float((self.weights * values).sum() / self.weights.sum())

    def _polynomial(self, y: Floats) -> tuple[Floats | float, Floats]:
        if self.order:
            return self._smoother().smooth(y, np.zeros(len(y) - self.order - 1))
        mean = self._mean(y)
        return mean, np.cumsum(self.weights * (mean - y))[:-1]

    def _from_residual(self, residual: Floats) -> Floats:
        return self.y - self.y_unit * residual

    def _steps(self, lam: float) -> Curve:
        levels = fit_steps(self.rest, self.weights, lam)
        pull, jumps = self.weights * (levels - self.rest), np.diff(levels)
        dual = np.where(jumps == 0, np.cumsum(pull)[:-1].clip(-lam, lam), np.copysign(lam, jumps))
        defect = np.diff(dual, prepend=0, append=0) - pull
        objective = (pull**2 / self.weights).sum() + 2 * lam * np.abs(jumps).sum()
        gap = float((defect**2 / self.weights).sum() / objective)
        values = self.y[0] + self.y_unit * (levels - self.rest[0])
        return Curve(values, np.flatnonzero(jumps) + 1, gap)

    def _bends(self, lam: float) -> Curve:
        residual, changes, gap = minimise(self._smoother(), self.rest, lam, _AIM)
        if not gap <= _CERTIFIED:
            residual, changes, gap = minimise(self._smoother(True), self.rest, lam, _AIM)
        if not gap <= _CERTIFIED:
            return Curve(residual, None, gap)
        sizes = np.abs(changes)
        objective = (self.weights * residual**2).sum() / 2 + lam * sizes.sum()
        knots = np.flatnonzero(lam * sizes > max(gap, _AIM) * objective)
        if len(knots):
            # An interior point leaves a faint skirt of changes on both sides of a knot.
            starts = np.flatnonzero(np.diff(knots, prepend=-2) > 1)
            peaks = np.maximum.reduceat(sizes[knots], starts)
            knots = knots[sizes[knots] > 1e-4 * peaks.repeat(np.diff(starts, append=len(knots)))]
        return Curve(self._from_residual(residual), knots + self.order + 1 - self._lag, gap)
