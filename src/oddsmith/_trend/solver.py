"""Fit a curve to sorted points, in units that keep every quantity near 1."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.trend_barrier import minimise
from oddsmith._kernels.trend_smoother import Smoother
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


def _power_of_two(size: float) -> float:
    """Dividing by this is exact, so close positions keep their differences."""
    return math.ldexp(0.5, math.frexp(size)[1]) if size else 1.0


class Filter:
    """Holds the polynomial that the penalty leaves free, and the scaled rest of the response."""

    def __init__(self, points: Points, order: int) -> None:
        x, y, weights = points
        self.y: Floats = y if weights.all() else np.where(weights > 0, y, y[weights.argmax()])
        count = np.count_nonzero(weights)
        if count <= order:
            raise ValueError(
                f"a trend of order {order} needs at least {order + 1} observed values at "
                f"distinct x, but there are {count}"
            )
        self.order = order
        self.x_unit = _power_of_two(float(x[-1] / len(x) - x[0] / len(x)) * 1.5)
        self.weight_unit = _power_of_two(float(weights.max()))
        self.x, self.weights = x / self.x_unit, weights / self.weight_unit
        size = _power_of_two(float(np.abs(self.y).max()))
        rest = self.y / size
        rest -= rest[weights.argmax()]
        for _ in range(2):  # The second round removes the rounding of the first.
            polynomial, dual = self._polynomial(rest)
            rest -= polynomial
        spread = _power_of_two(float(np.sqrt(np.average(rest**2, weights=self.weights))))
        self.rest, self.y_unit = rest / spread, size * spread
        self.lam_unit = self.y_unit * self.weight_unit * self.x_unit**order
        self.lam_max = float(np.abs(dual).max(initial=0)) / spread * self.lam_unit
        if not (math.isfinite(self.lam_max) and 0 < self.lam_unit < math.inf):
            raise ConvergenceError("x, y or the weights span too many magnitudes: rescale them")

    def absolute(self, lam: float) -> Curve:
        """Minimise sum(w (y - curve)^2) / 2 + lam |D curve|_1, for positive weights."""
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

    def squared(self, lam: float) -> Curve:
        """Minimise sum(w (y - curve)^2) + lam sum((D curve)^2 / span), for order 1."""
        stiffness = max(lam / self.weight_unit / self.x_unit**3, _NEGLIGIBLE)
        smooth, _ = self._smoother().smooth(self.rest, (self.x[2:] - self.x[:-2]) / (2 * stiffness))
        if not np.isfinite(smooth).all():
            raise ConvergenceError("x, y or the weights span too many magnitudes: rescale them")
        return Curve(self._from_residual(self.rest - smooth))

    def useful_range(self, squared: bool) -> tuple[float, float]:
        """Lambdas that give about the free polynomial, and about the data themselves."""
        weight = float(self.weights[self.weights > 0].mean())
        if squared:
            unit = weight * self.weight_unit * self.x_unit**3
            return 0.1 * len(self.x) ** 4 * unit, 0.01 * unit
        # Noise shows in the steps between neighbours, which a few jumps leave alone.
        steps = np.abs(np.diff(self.rest))
        noise = float(np.median(steps) or steps.mean()) if len(steps) else 0
        top = self.lam_max or 1.0
        return top, min(0.05 * noise * weight * self.lam_unit or top, 0.01 * top)

    @property
    def _lag(self) -> int:
        """A change involves order + 2 points; its knot is this far before the last of them."""
        return (self.order + 1) // 2

    def _smoother(self) -> Smoother:
        """A new one each time: it holds working memory, and fits may run side by side."""
        return Smoother(self.x, self.weights, self.order)

    def _polynomial(self, y: Floats) -> tuple[Floats | float, Floats]:
        if self.order:
            return self._smoother().smooth(y, np.zeros(len(y) - self.order - 1))
        mean = float(np.average(y, weights=self.weights))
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
