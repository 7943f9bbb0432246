"""The likelihood, maximised while some of the user's coefficients are held at given values.

In the coordinates of a fit's basis such a coefficient is a linear combination, so this is Newton's
method under linear constraints. It needs only the least value, which it also approaches where
the remaining coefficients have no finite estimate.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._glm.training import Training
from oddsmith._kernels.elementwise import row_lengths
from oddsmith._kernels.firth import Firth
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices

_MAX_STEPS = 300
_LEAST_DAMPING = 1e-20
_FAILURE = "the profile likelihood could not be traced; Wald intervals and tests need no profile"
_FARTHEST = 1e4  # Log odds per standard deviation, beyond which a limit counts as infinite.


class Point(NamedTuple):
    """A constrained optimum, with its derivatives by the values that are held."""

    coef: Floats
    value: float
    slope: Floats
    tangent: Floats


class Surface:
    """A likelihood over the coordinates that are `free`; the others stay at zero."""

    def __init__(self, likelihood: Likelihood, free: Indices) -> None:
        self.likelihood, self.free = likelihood, free
        self.size = likelihood.design.n_columns * likelihood.loss.n_outputs

    def derivatives(self, coef: Floats) -> tuple[float, Floats, Floats]:
        value, gradient, hessian = self.likelihood.derivatives(self._in_full(coef))
        return value, gradient[self.free], hessian.take(self.free, 0).take(self.free, 1)

    def value(self, coef: Floats) -> float:
        """The loss without any penalty, or infinity where it overflows."""
        value = self.likelihood.value_at(self._in_full(coef))
        return value if math.isfinite(value) else math.inf

    def _in_full(self, coef: Floats) -> Floats:
        point = np.zeros(self.size)
        point[self.free] = coef
        return point

    @np.errstate(over="ignore", invalid="ignore")
    def minimise(self, held: Floats, start: Floats, metric: Floats) -> Point | None:
        """Keep `held @ coef` as it is at `start`; return None if that start leads nowhere.

        `metric` is a Hessian of full rank, which damps the steps where the curvature vanishes.
        """
        coef, (value, gradient, hessian) = start, self.derivatives(start)
        if not math.isfinite(value + gradient.sum() + hessian.sum()):
            return None
        damping = _LEAST_DAMPING
        for _ in range(_MAX_STEPS):
            step, tangent = _newton_step(hessian + damping * metric, gradient, held)
            decrement = -float(gradient @ step)
            if decrement < 1e-10 + 1e-14 * abs(value):
                if damping == _LEAST_DAMPING:
                    return Point(coef + step, value - decrement / 2, gradient @ tangent, tangent)
                damping = _LEAST_DAMPING
                continue
            for _ in range(4):
                trial = self.derivatives(coef + step)
                fall, ending = -float(gradient @ step), float(trial[1] @ step)
                # A fall in value can be lost in rounding, while the slope still shows it.
                if np.isfinite(trial[2]).all() and (
                    trial[0] < value - 0.2 * fall or (fall < 1e-2 and -fall < ending < 0.2 * fall)
                ):
                    coef, (value, gradient, hessian) = coef + step, trial
                    damping = max(damping / 30, _LEAST_DAMPING)
                    break
                step *= min(max(fall / (fall + ending), 0.1), 0.7) if ending > 0 else 0.1
            else:
                damping *= 1e3
        return None


def _newton_step(hessian: Floats, gradient: Floats, held: Floats) -> tuple[Floats, Floats]:
    """Return the step that leaves `held @ coef` alone, and the optimum's derivative by it."""
    scale = hessian.diagonal() ** -0.5
    rows = held * scale
    lengths = row_lengths(rows)
    rows /= lengths[:, None]
    # Curvature along what is held changes neither result, and keeps the system regular.
    system = hessian * scale * scale[:, None] + rows.T @ rows
    system.flat[:: len(scale) + 1] += 1e-14
    solved = np.linalg.solve(system, np.concatenate([rows, [-gradient * scale]]).T).T
    across, step = solved[:-1], solved[-1]
    spread = across @ rows.T
    tangent = (across / spread if len(rows) == 1 else np.linalg.solve(spread.T, across)).T
    for _ in range(2):
        step -= tangent @ (rows @ step)
    return step * scale, tangent * scale[:, None] / lengths


class Profile:
    """Positions count through the user's coefficients, class by class."""

    def __init__(self, training: Training) -> None:
        self.fit, self.found = training.fit, training.found
        found, self.loss = self.found, training.target.loss
        size = found.coef.size
        identity = np.eye(size).reshape(*found.coef.shape, size)
        self.to_user = found.basis.to_user(identity).reshape(-1, size)
        free = np.arange(size)
        if found.separation is not None:
            free = np.flatnonzero(~found.separation.frozen)
        kind = Firth if self.fit.firth else Likelihood
        self.surface = Surface(kind(found.basis.design, found.loss), free)
        self.best = found.coef.ravel()[free]
        self.least, _, self.information = self.surface.derivatives(self.best)

    def drop(self, positions: Indices) -> float:
        """Return twice the log-likelihood that is lost by holding coefficients at zero."""
        if np.isinf(self.fit.coef.T.ravel()[positions]).any():
            surface, metric = self._whole
            point = surface.minimise(self.to_user[positions], np.zeros(surface.size), metric)
        else:
            held = self.to_user[positions][:, self.surface.free]
            point = self._best_at(held, 0)
        if point is None:
            raise ConvergenceError(_FAILURE)
        return max(2 * (point.value - self.least), 0)

    def limits(self, position: int, z: float) -> tuple[float, float]:
        """Find where the log-likelihood has fallen by z² / 2 on each side."""
        estimate = float(self.fit.coef.T.ravel()[position])
        if math.isinf(estimate):
            limit = self._only_limit(position, -math.copysign(1, estimate), z)
            return (limit, estimate) if estimate > 0 else (estimate, limit)
        held = self.to_user[[position]][:, self.surface.free]
        across = np.linalg.solve(self.information, held.T)
        variance = float((held @ across)[0, 0])
        top = Point(self.best, self.least, np.zeros(1), across / variance)
        reach = z * math.sqrt(variance)
        return self._limit(held, top, -reach, z), self._limit(held, top, reach, z)

    def _limit(self, held: Floats, top: Point, reach: float, z: float) -> float:
        limit = self._walk(self.surface, self.information, held, top, reach, z)
        # Firth's likelihood can have several ridges, unless it is close to quadratic.
        while self.fit.firth and abs((limit - held[0] @ self.best) / reach - 1) > 0.05:
            point = self._best_at(held, limit)
            if point is None or point.value - self.least > z * z / 2 - 1e-5:
                break
            limit = self._walk(self.surface, self.information, held, point, reach, z)
        return limit

    def _best_at(self, held: Floats, value: float) -> Point | None:
        """Maximise with `held @ coef` at `value`, from the quadratic guess or from near zero."""
        guesses = [self.best, np.zeros_like(self.best)]
        if self.fit.firth:
            guesses += self._other_ridges
        across = np.linalg.solve(self.information, held.T)
        starts = [x + across @ np.linalg.solve(held @ across, value - held @ x) for x in guesses]
        starts.sort(key=self.surface.value)
        tried = (self.surface.minimise(held, start, self.information) for start in starts)
        points = (point for point in tried if point is not None)
        if self.fit.firth:
            return min(points, key=lambda point: point.value, default=None)
        return next(points, None)

    @lazy
    def _other_ridges(self) -> list[Floats]:
        """Starts on both sides of the optimum, along the few axes that the data hardly decide."""
        from scipy.linalg import eigh

        at_zero = self.surface.derivatives(np.zeros_like(self.best))[2]
        shares, axes = eigh(self.information, at_zero)
        weak = np.flatnonzero((shares > 0) & (shares < 0.2))[:4]
        steps = (axes[:, weak] / np.sqrt(shares[weak])).T
        return [self.best + side * step for step in steps for side in (-6, 6)]

    @lazy
    def _whole(self) -> tuple[Surface, Floats]:
        """The likelihood with the separated rows, and its Hessian at zero."""
        likelihood = Likelihood(self.found.basis.design, self.loss)
        surface = Surface(likelihood, np.arange(self.found.coef.size))
        return surface, surface.derivatives(np.zeros(surface.size))[2]

    def _only_limit(self, position: int, side: float, z: float) -> float:
        """Find the limit on the `side` away from an infinite estimate."""
        (surface, metric), held = self._whole, self.to_user[[position]]
        variance = float((held @ np.linalg.solve(metric, held.T))[0, 0])
        unit = math.sqrt(variance * self.loss.total_weight)
        point = surface.minimise(held, np.zeros(surface.size), metric)
        if point is None:
            raise ConvergenceError(_FAILURE)
        if point.value - self.least < 1e-8:
            # The other coefficients separate the same rows without this one.
            return side * math.inf
        is_inside = point.value - self.least < z * z / 2
        step = (side if is_inside else -side) * math.sqrt(variance)
        return self._walk(surface, metric, held, point, step, z, _FARTHEST * unit)

    def _walk(
        self,
        surface: Surface,
        metric: Floats,
        held: Floats,
        near: Point,
        step: float,
        z: float,
        farthest: float = math.inf,
    ) -> float:
        """Go from `near` until the root of the deviance crosses z, by Newton's method if it helps.

        Distances are in units of `step`.
        """
        origin, starts_inside = float(held[0] @ near.coef), near.value - self.least < z * z / 2
        before, beyond, distance, retries = 0.0, math.inf, 1.0, 0
        for _ in range(_MAX_STEPS):
            start = near.coef + near.tangent[:, 0] * (
                origin + distance * step - held[0] @ near.coef
            )
            point = surface.minimise(held, start, metric)
            root = math.inf if point is None else math.sqrt(max(2 * (point.value - self.least), 0))
            if point is not None and (root < z) == starts_inside:
                near, before = point, distance
            else:
                beyond = distance
            guess = math.nan
            if point is not None and root > 1e-3 and point.slope[0]:
                guess = distance + (z - root) * root / float(point.slope[0] * step)
                if abs(z - root) < 1e-6:
                    return origin + guess * step
            if beyond - before < 1e-10 * max(before, 1):
                if abs(z - root) < 1e-2:  # Rounding in a likelihood of huge counts.
                    return origin + before * step
                # The profile is continuous, so this was a failed start or a lower ridge.
                if (retries := retries + 1) > 3:
                    break
                beyond, distance = math.inf, before + 0.01
                continue
            if abs(before * step) > farthest:
                return math.copysign(math.inf, step)
            ceiling = min(beyond, 3 * distance)
            distance = guess if before < guess < ceiling else (before + ceiling) / 2
        raise ConvergenceError(_FAILURE)
