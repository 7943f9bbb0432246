"""Bring a whole path to its optimum at once, by proximal Newton steps that share their passes.

A pass finds the exact loss and gradient at every unsettled lambda, so the fixed point is exact.
Hessians cost more: they are found at a few lambdas, and interpolated between them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.descent import Descent
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.loss import Gaussian
from oddsmith._kernels.passes import correlate, multiply
from oddsmith._kernels.pool import parallel_map
from oddsmith._kernels.summed import Summed
from oddsmith._matrix import Floats, Indices, Matrix
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.stream import Stream, added

_MAX_PASSES = 100
_HESSIANS = 10
_HESSIAN_BYTES = 2**27
_PREDICTOR_VALUES = 2**20  # Linear predictors held at once.
_FAST = 0.02  # A step should leave at most this share of the last one's gain.
_MODEL_TOLERANCE = 1e-15


def _measure(points: Floats, anchors: Indices, piece: Piece) -> tuple[Floats, Floats, Floats]:
    design, loss = piece.design, piece.loss
    values, gradients = np.empty(len(points)), np.empty(points.shape)
    count = max(_PREDICTOR_VALUES // (loss.n_rows * loss.n_outputs), 6)

    def to_slopes(eta: Floats) -> float:
        value, eta[:], _ = loss.derivatives(eta)
        return value

    with np.errstate(all="ignore"):  # A step may overflow, and is then shortened.
        for start in range(0, len(points), count):
            group = slice(start, start + count)
            eta = multiply(design, piece.local(points[group]))
            by_point = eta.reshape(-1, loss.n_outputs, loss.n_rows)
            values[group] = parallel_map(to_slopes, by_point, piece.n_threads)
            gradients[group] = piece.shared(correlate(design, eta)).reshape(-1, points.shape[1])
        likelihood = Likelihood(design, loss)
        hessians = [likelihood.derivatives(piece.local(points[i]))[2] for i in anchors]
        return values, gradients, np.array([piece.shared_square(h) for h in hessians])


def _merge(left: Any, right: Any) -> Any:
    with np.errstate(all="ignore"):
        return added(left, right)


def _penalty(table: Floats, coef: Floats) -> float:
    return float((table[:, 0] * np.abs(coef) + table[:, 1] * coef**2 / 2).sum())


def _minimise_model(
    value: float, gradient: Floats, hessian: Floats, start: Floats, table: Floats, n_threads: int
) -> Floats | None:
    """Minimise a quadratic plus the penalties of `table`, with the usual descent."""

    def sums(coef: Floats, expected: bool) -> Any:
        slopes = gradient + np.vecdot(hessian, coef - start)
        return value + ((gradient + slopes) * (coef - start)).sum() / 2, slopes, hessian, 1.0, 0.0

    size = len(start)
    # As many rows as columns keep the descent on the Hessian. They are never read.
    design = Design(Matrix((np.broadcast_to(0.0, (size, size)),), size, size), False, n_threads)
    model = Summed(design, Gaussian(np.zeros(size)), sums)
    model.start_at(start)
    past = [1.0, 1.0], [value, value], np.tile(start, (2, 1)), np.tile(gradient, (2, 1))
    lams, tolerances = np.array([[1.0], [_MODEL_TOLERANCE]])
    solved = Descent(model, table).run(np.arange(size), lams, tolerances, past, False, True)[-1]
    return past[2][1] if solved else None


class Refiner:
    """`coef` has a flat row for each point, and `table_at` gives a point's penalties.

    Only the `movable` coordinates change. After `run`, `loss` and `excess` describe `coef`, and
    `gradient` the points that were evaluated last.
    """

    def __init__(
        self,
        stream: Stream,
        coordinates: Coordinates,
        coef: Floats,
        movable: NDArray[np.bool_],
        table_at: Callable[[int], Floats],
    ) -> None:
        self.stream, self.coordinates, self.table_at = stream, coordinates, table_at
        self.coef, self.movable = coef, np.flatnonzero(movable)
        self.safe, self.gradient = coef.copy(), np.zeros(coef.shape)
        self.objective, self.gain = np.full((2, len(coef)), np.inf)
        self.loss, self.excess = np.zeros((2, len(coef)))

    def run(self, tolerance: float, fallback: Floats) -> None:
        """`fallback` is a point with a finite loss, towards which a bad start retreats."""
        self.safe[:] = fallback
        pending, renew = np.arange(len(self.coef)), True
        room = min(max(_HESSIAN_BYTES // (8 * self.coef.shape[1] ** 2), 2), _HESSIANS)
        for _ in range(_MAX_PASSES):
            spaced = np.linspace(0, len(pending) - 1, min(room, len(pending)) * renew)
            picks = spaced.round().astype(np.intp)
            measure = partial(_measure, self.coef[pending], picks)
            values, gradients, found = self.stream.sum(self.coordinates, measure, _merge)
            if renew:
                is_finite = np.isfinite(found).all(axis=(1, 2))
                self.anchors = pending[picks[is_finite]]
                self.hessians = found[is_finite][:, self.movable[:, None], self.movable]
            outcomes = [
                self._advance(i, value, gradient, tolerance, renew and i in self.anchors)
                for i, value, gradient in zip(pending.tolist(), values, gradients, strict=True)
            ]
            pending, renew = pending[np.not_equal(outcomes, "done")], "slow" in outcomes
            if not len(pending):
                return
        raise ConvergenceError(
            "the fit did not converge: with so little penalty on some columns, the data may be "
            "separated"
        )

    def _advance(
        self, i: int, value: float, gradient: Floats, tolerance: float, is_exact: bool
    ) -> str:
        """Take one step, and say whether the point is "done", "slow" or "fast"."""
        table, start = self.table_at(i)[self.movable], self.coef[i, self.movable]
        objective = value + _penalty(table, start)
        noise = 1e-24 * self.stream.totals.value
        if not (objective <= self.objective[i] * (1 + 1e-12) + noise and objective < np.inf):
            fraction = 0.4 if objective < 2 * self.objective[i] else 0.1
            self.coef[i] = self.safe[i] + fraction * (self.coef[i] - self.safe[i])
            self.gain[i] = np.inf
            return "slow"
        self.safe[i], self.objective[i], self.gradient[i] = self.coef[i], objective, gradient
        if not len(self.movable):
            self.loss[i] = value
            return "done"
        if not len(self.anchors):
            return "slow"
        hessian, slopes = self._hessian(i), gradient[self.movable]
        end = _minimise_model(value, slopes, hessian, start, table, self.stream.n_threads)
        if end is None:
            return "slow"
        step = end - start
        change = ((slopes + np.vecdot(hessian, step) / 2) * step).sum()
        growth = (
            table[:, 0] * (np.abs(end) - np.abs(start)) + table[:, 1] * step * (start + end) / 2
        )
        gain, previous = max(-(change + growth.sum()), 0.0), self.gain[i]
        self.coef[i, self.movable], self.loss[i], self.gain[i] = end, value + change, gain
        # A borrowed Hessian is trusted once it has been seen to work.
        allowed = tolerance * objective + noise
        is_trusted = is_exact or gain <= _FAST * previous < np.inf
        if gain <= allowed * (1 if is_trusted else 1e-3):
            self.excess[i] = gain / objective if gain > noise else 0
            return "done"
        return "fast" if gain <= _FAST * previous else "slow"

    def _hessian(self, i: int) -> Floats:
        position = float(np.interp(i, self.anchors, np.arange(len(self.anchors))))
        below, share = int(position), position % 1
        hessian: Floats = self.hessians[below]
        return np.ascontiguousarray(
            (1 - share) * hessian + share * self.hessians[below + 1] if share else hessian
        )
