"""Run Newton's method on sums over the batches."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.newton import Newton, Status
from oddsmith._kernels.summed import Summed, measure
from oddsmith._matrix import Floats, Matrix
from oddsmith._streaming.pieces import Coordinates, Piece, Step
from oddsmith._streaming.stream import Stream, added
from oddsmith._streaming.totals import by_output, null_from_totals


def _measure(coef: Floats, previous: Floats | None, expected: bool, piece: Piece) -> Any:
    value, gradient, hessian, curvature, move = measure(
        Likelihood(piece.design, piece.loss),
        piece.local(coef),
        None if previous is None else piece.local(previous),
        expected,
    )
    with np.errstate(all="ignore"):  # A step may overflow, which the solver expects.
        return value, piece.shared(gradient), piece.shared_square(hessian), curvature, move


def _merge(left: Any, right: Any) -> Any:
    with np.errstate(all="ignore"):
        return *added(left[:-1], right[:-1]), max(left[-1], right[-1])


class Attempt:
    """One run of Newton's method, which can be resumed. `design` is the sample's."""

    def __init__(
        self,
        stream: Stream,
        coordinates: Coordinates,
        design: Design,
        coef: Floats,
        frozen: NDArray[np.bool_] | None = None,
    ) -> None:
        self.coordinates, self.coef, self.sums = coordinates, coef, _Sums(stream, coordinates)
        loss = coordinates.loss_of(stream.sample)
        self.newton = Newton(Summed(design, loss, self.sums), coef, frozen)
        if not loss.quadratic:
            self.newton.remainder = self.sums.remainder
        self.root: Floats | None = None
        self.inflation = 0.0

    def run(self, want_root: bool = True) -> bool:
        # The last pass brings the Hessian anyway, and with it the check of the conditioning.
        self.status = Status(self.newton.minimise(want_root))
        if self.status == Status.CONVERGED and want_root:
            self.root, self.inflation = self.newton.covariance_root()
        return self.status == Status.CONVERGED


class _Sums:
    """Makes a pass, unless the last one already tells the answer."""

    def __init__(self, stream: Stream, coordinates: Coordinates) -> None:
        self.stream, self.coordinates = stream, coordinates
        self.point: Floats | None = None
        self.last: Any = None
        self.expected, self.is_quadratic = False, stream.target.loss.quadratic

    def __call__(self, coef: Floats, expected: bool) -> Any:
        if self.point is not None and expected == self.expected:
            if (coef == self.point).all():
                return self.last
            if self.is_quadratic and (nearby := _nearby(self.last, coef - self.point)):
                return nearby
        task = partial(_measure, coef, None if self.is_quadratic else self.point, expected)
        self.last = self.stream.sum(self.coordinates, task, _merge)
        self.point, self.expected = coef.copy(), expected
        return self.last

    def remainder(self, coef: Floats, step: Floats) -> Floats:
        """The sample's third derivatives are good enough to save most fits a pass."""
        piece = Piece(self.stream.sample, self.coordinates, self.stream.n_threads)
        _, before, hessian, *_ = _measure(coef, None, False, piece)
        after = _measure(coef.ravel() + step, None, False, piece)[1]
        with np.errstate(all="ignore"):
            missed = after - before - np.vecdot(hessian, step)
            scale = self.last[2].diagonal() / hessian.diagonal()
            return np.where(hessian.diagonal() > 0, missed * scale, 0)


def _nearby(sums: Any, step: Floats) -> Any:
    """Move the sums of a quadratic loss by a step, or return None if that would cost digits."""
    value, gradient, hessian, *rest = sums
    with np.errstate(all="ignore"):
        change = np.vecdot(hessian, step)
        moved = value + ((gradient + change / 2) * step).sum()
        # The Hessian's rounding counts in proportion to this, whatever cancels in the step.
        reach = (np.abs(step) * np.sqrt(hessian.diagonal())).sum() ** 2
    return (moved, gradient + change, hessian, *rest) if reach < 30 * moved else None


def null_fit(stream: Stream, coordinates: Coordinates) -> tuple[Floats, float]:
    """After a pass, return coefficients with only the best intercepts, and their loss."""
    sample, start, width = stream.sample, stream.target.start, len(coordinates.shift)
    coef = np.zeros((coordinates.loss_of(sample).n_outputs, width))
    if not sample.recipe.intercept:
        return coef, stream.totals.value
    found = null_from_totals(stream.totals, sample, coordinates, start)
    if found is None:
        step = Step(coordinates.shift, np.arange(width) == 0, np.zeros((0, width)))
        alone = coordinates._replace(shift=np.zeros(1), baseline=True, steps=(step,))
        design = Design(Matrix((), len(sample.y), 0), True, 1)
        attempt = Attempt(stream, alone, design, np.array(start, ndmin=1)[:, None].copy())
        attempt.newton.watch_divergence = False
        if attempt.newton.minimise(want_hessian=False) != Status.CONVERGED:
            raise ConvergenceError("the offset is too extreme: even the intercept cannot be fitted")
        found = by_output(attempt.coef, len(coef)), attempt.newton.value
    coef[:, :1] = found[0]
    return coef, found[1]
