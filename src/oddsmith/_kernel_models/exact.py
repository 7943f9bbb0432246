"""The span of every row's kernel function, in which the optimum lies.

A Newton step solves (K + lam / curvature) step = right, by conjugate gradients. A few landmarks
precondition them well if the kernel is smooth; where that is slow, a full factor takes over.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._kernel_models.kernel import Kernel, Landmarks
from oddsmith._kernel_models.newton import Function, inner
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.kernel_algebra import Factor, packed_product
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.passes import correlate, multiply
from oddsmith._matrix import Floats
from oddsmith._penalised.solutions import design_of

_DIRECT_ROWS = 500
_DIRECT_ROWS_ONCE = 1100  # If a single factor serves every step.
_ROWS_PER_LANDMARK = 10
_ROWS_PER_PRODUCT = 25  # A factor costs as much as one product for each this many rows.


class ExactSpace:
    def __init__(
        self, kernel: Kernel, rows: Floats, loss: Loss, intercept: bool, n_threads: int
    ) -> None:
        n = len(rows)
        require_memory(12.0 * n * n, f"an exact kernel fit to {n:,} rows", "; pass n_landmarks")
        self.centres, self.intercept, self.n_threads = rows, intercept, n_threads
        self.matrix, self.quadratic = kernel.matrix(rows, None, n_threads), loss.quadratic
        self.least_curvature = 1e-14 * (1 if loss.row_weights is None else loss.row_weights)
        self.is_direct = n <= (_DIRECT_ROWS_ONCE if loss.quadratic else _DIRECT_ROWS)
        self.last: tuple[float, Callable[[Floats], Floats]] | None = None
        if not self.is_direct:
            chosen = np.random.default_rng(0).choice(n, n // _ROWS_PER_LANDMARK, replace=False)
            features, _ = Landmarks(kernel, rows[chosen], n_threads).orthonormal_features(rows)
            self.features = design_of(features.T, n_threads)
            explained = np.einsum("ji,ji->i", features, features)
            self.unexplained = np.maximum(kernel.diagonal(rows) - explained, 0)

    def constant(self, intercept: float) -> Function:
        zeros = np.zeros(len(self.centres))
        return Function(zeros, intercept, zeros + intercept, zeros)

    def on_centres(self, function: Function) -> Floats:
        return function.coef

    def step(
        self, at: Function, slope: Floats, curvature: Floats, lam: float, value: float
    ) -> Function:
        curvature = np.maximum(curvature, self.least_curvature)
        right = -(slope + lam * at.coef) / curvature
        while True:
            if not (self.quadratic and self.last and self.last[0] == lam):
                self.last = None  # Frees the old factor before the new one is made.
                self.last = lam, self._preconditioner(lam / curvature)
            coef, intercept, solved = self._solve(right, curvature, lam, value, self.last[1])
            if solved:
                break
            if self.is_direct:
                return self.constant(np.nan)
            self.is_direct, self.last = True, None
        # From the whole coefficients, so that rounding in their sum is seen and corrected.
        dual = packed_product(self.matrix, at.coef + coef, self.n_threads) - at.dual
        return Function(coef, intercept, dual + intercept, dual)

    def _preconditioner(self, diagonal: Floats) -> Callable[[Floats], Floats]:
        if self.is_direct:
            return Factor(self.matrix, diagonal, self.n_threads).solve
        features, inverse = self.features, 1 / (diagonal + self.unexplained)
        core = Factor(weighted_gram(features, inverse), np.ones(features.n_columns), self.n_threads)

        def woodbury(residual: Floats) -> Floats:
            weights = core.solve(correlate(features, (inverse * residual)[None])[0])
            return np.asarray(inverse * (residual - multiply(features, weights[None])[0]))

        return woodbury

    def _solve(
        self,
        right: Floats,
        curvature: Floats,
        lam: float,
        value: float,
        precondition: Callable[[Floats], Floats],
    ) -> tuple[Floats, float, bool]:
        """An intercept is the multiplier of the constraint that the coefficients sum to zero."""
        n, diagonal = len(right), lam / curvature
        coef, image, direction = np.zeros((3, n))
        residual, intercept, previous = right.copy(), 0.0, np.inf
        of_ones = precondition(np.ones(n)) if self.intercept else coef
        share = 0 if self.quadratic else 1e-3
        for _ in range(8 if self.is_direct else n // _ROWS_PER_PRODUCT + 10):
            smoothed = precondition(residual)
            if self.intercept:
                shift = smoothed.sum() / of_ones.sum()
                smoothed, residual = smoothed - shift * of_ones, residual - shift
                intercept += shift
            # In the Hessian's norm, `error` bounds the step's squared error, and `size` its square.
            size = inner(curvature * (image + intercept), image + intercept)
            error = inner(curvature * residual, residual)
            if error <= max(share * size, 1e-14 * value):
                return coef, intercept, True
            progress = inner(residual, smoothed)
            direction, previous = smoothed + progress / previous * direction, progress
            moved = packed_product(self.matrix, direction, self.n_threads)
            change = moved + diagonal * direction
            bend = inner(direction, change)
            if not (bend > 0 and progress > 0):
                break
            coef = coef + progress / bend * direction
            image, residual = image + progress / bend * moved, residual - progress / bend * change
        # With nothing better to turn to, a rough step will do: the next one corrects it.
        return coef, intercept, self.is_direct and error <= max(0.1 * size, 1e-9 * value)
