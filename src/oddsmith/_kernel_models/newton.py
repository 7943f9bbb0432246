"""Newton's method for a loss plus lam / 2 times a function's squared norm."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

AIM = 1e-11
_CERTIFIED = 1e-7
_MAX_STEPS = 200
_MAX_MOVE = 30


class Function(NamedTuple):
    """Coefficients and an intercept, their `values` at the rows, and `dual`, which is such that
    the squared norm is `coef @ dual`. All four are linear in the function."""

    coef: Floats
    intercept: float
    values: Floats
    dual: Floats

    def plus(self, fraction: float, step: Function) -> Function:
        return Function(
            self.coef + fraction * step.coef,
            self.intercept + fraction * step.intercept,
            self.values + fraction * step.values,
            self.dual + fraction * step.dual,
        )


class Fits(NamedTuple):
    """For each of some lambdas, coefficients on the centres, an intercept and the loss."""

    centres: Floats
    coef: Floats
    intercepts: Floats
    losses: Floats


class Space(Protocol):
    """A set of functions. `lam` multiplies the summed loss's penalty."""

    centres: Floats

    def constant(self, intercept: float) -> Function: ...

    def step(
        self, at: Function, slope: Floats, curvature: Floats, lam: float, value: float
    ) -> Function:
        """Return a Newton step, or NaN. Its error is judged against `value`, the objective."""

    def on_centres(self, function: Function) -> Floats:
        """Return the coefficient of each centre's kernel function."""


def inner(a: Floats, b: Floats) -> float:
    """A dot product that leaves BLAS's threads asleep."""
    return float(a.dot(b) if len(a) < 4096 else np.einsum("i,i->", a, b))


@np.errstate(all="ignore")  # What overflows ends in ConvergenceError.
def minimise(loss: Loss, space: Space, lam: float, start: Function) -> tuple[Function, float]:
    """Return the minimiser and its loss."""

    def evaluate(function: Function) -> tuple[float, float, Floats, Floats]:
        fit, slope, curvature = loss.derivatives(function.values)
        return fit + lam / 2 * inner(function.coef, function.dual), fit, slope, curvature

    at, previous = start, math.inf
    value, _, slope, curvature = evaluate(at)
    noise = 1e-13 * value
    for _ in range(_MAX_STEPS if math.isfinite(value) else 0):
        step = space.step(at, slope, curvature, lam, value + noise)
        # Twice the fall that the quadratic model predicts.
        decrement = inner(curvature * step.values, step.values) + lam * inner(step.coef, step.dual)
        if not math.isfinite(decrement):
            break
        is_stalled = decrement > 0.5 * previous and decrement <= _CERTIFIED * (value + noise)
        if decrement <= AIM * (value + noise) or is_stalled:
            at = at.plus(1, step)
            return at, evaluate(at)[1]
        move = 0.0 if loss.quadratic else float(np.abs(step.values).max())
        fraction = min(1, (_MAX_MOVE + np.abs(at.values).max()) / max(move, 1))
        for _ in range(50):
            tried = evaluate(trial := at.plus(fraction, step))
            if tried[0] <= value - 1e-4 * fraction * decrement + 1e-10 * value:
                break
            fraction /= 2
        else:
            break
        at, previous, (value, _, slope, curvature) = trial, decrement, tried
    raise ConvergenceError(
        f"the kernel fit did not converge at lam={lam / loss.total_weight:.6g}: with so little "
        "penalty its equations are lost in rounding"
    )
