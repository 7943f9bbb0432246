"""The span of a few landmarks' kernel functions: Nyström's approximation."""

from __future__ import annotations

import math

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._kernel_models.kernel import Kernel, Landmarks
from oddsmith._kernel_models.newton import Function, inner
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.kernel_algebra import Factor
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.passes import correlate, multiply
from oddsmith._matrix import Floats, Matrix

_SAMPLE_ROWS = 10  # For each landmark, in the Hessians of the first steps.
_SAMPLED_STEPS = 5


class NystromSpace:
    """`least_lam` is the smallest lambda, on the mean loss's scale, that will be solved."""

    def __init__(
        self,
        kernel: Kernel,
        rows: Floats,
        candidates: Floats,
        loss: Loss,
        intercept: bool,
        least_lam: float,
        n_threads: int,
    ) -> None:
        n, m = len(rows), len(candidates)
        require_memory(8.0 * m * (n + 5 * m), f"{m:,} landmarks for {n:,} rows", "; use fewer")
        landmarks = Landmarks(kernel, candidates, n_threads)
        self.centres, self.start, self.quadratic = landmarks.rows, int(intercept), loss.quadratic
        self.root: Floats | None = None
        # Making the features orthonormal costs as much as a Hessian, so it is done only if the
        # Hessian's rounding would otherwise swamp the penalty.
        if landmarks.independence * least_lam > 1e-11 * landmarks.matrix.max(initial=0):
            features, self.penalty = landmarks.features(rows), landmarks.matrix
        else:
            features, self.root = landmarks.orthonormal_features(rows)
            self.penalty = np.eye(len(features))
        self.design = Design(Matrix((features.T,), n, len(features)), intercept, n_threads)
        self.every = 1 if loss.quadratic else max(n // (_SAMPLE_ROWS * len(features) + 100), 1)
        if self.every > 1:
            sample = np.ascontiguousarray(features[:, :: self.every]).T
            self.sample = Design(Matrix((sample,), *sample.shape), intercept, n_threads)
        self.sampled_steps = _SAMPLED_STEPS * (self.every > 2)
        self.hessian: Floats | None = None
        self.factor: Factor | None = None
        self.lam, self.decrement = math.nan, math.inf

    def constant(self, intercept: float) -> Function:
        zeros = np.zeros(len(self.penalty))
        return Function(zeros, intercept, np.full(self.design.n_rows, intercept), zeros)

    def on_centres(self, function: Function) -> Floats:
        return (
            function.coef if self.root is None else np.einsum("j,jk->k", function.coef, self.root)
        )

    def step(
        self, at: Function, slope: Floats, curvature: Floats, lam: float, value: float
    ) -> Function:
        pull, start = -correlate(self.design, slope[None])[0], self.start
        pull[start:] -= lam * at.dual
        if self.sampled_steps and self.decrement > 5e-3 * value:
            self.sampled_steps -= 1
            rough = weighted_gram(self.sample, curvature[:: self.every] * self.every)
            direction = self._factor(rough, lam).solve(pull)
        else:
            self.sampled_steps = 0
            direction = self._direction(pull, curvature, lam)
        self.decrement = inner(pull, direction)
        coef, values = direction[start:], multiply(self.design, direction[None])[0]
        dual = np.einsum("jk,k->j", self.penalty, coef)
        return Function(coef, direction[0] if start else 0.0, values, dual)

    def _direction(self, pull: Floats, curvature: Floats, lam: float) -> Floats:
        """Keep the last Hessian for as long as the steps shrink quickly."""
        if self.factor is not None and lam == self.lam:
            direction = self.factor.solve(pull)
            if self.quadratic or inner(pull, direction) < 0.04 * self.decrement:
                return direction
        if self.hessian is None or not self.quadratic:
            self.hessian = weighted_gram(self.design, curvature)
        self.factor, self.lam = self._factor(self.hessian.copy(), lam), lam
        return self.factor.solve(pull)

    def _factor(self, hessian: Floats, lam: float) -> Factor:
        hessian[self.start :, self.start :] += lam * self.penalty
        return Factor(hessian, np.zeros(len(hessian)), self.design.n_threads)
