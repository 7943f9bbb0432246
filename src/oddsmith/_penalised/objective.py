"""A penalised objective in the solver's terms. Standardising rescales the penalty, not the data."""

from __future__ import annotations

import math

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._families import Family
from oddsmith._glm.basis import Basis, refuse_extreme
from oddsmith._glm.estimate import null_intercepts
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.passes import moments
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.penalty import Penalty


class Objective:
    """The summed loss plus lambda times `table`'s penalties, on the columns of `design`.

    `table` has a row (l1, l2, lower, upper) for each column. A column that is not `usable`, being
    constant or excluded, keeps a coefficient of zero.
    """

    def __init__(self, problem: Problem, family: Family, penalty: Penalty, n_threads: int) -> None:
        self.problem, self.penalty = problem, penalty
        target, intercept = family.target(problem, baseline=False), problem.recipe.intercept
        self.loss, self.level = target.loss, target.level
        self.design = Design(problem.matrix, intercept, n_threads, True, self.loss.row_weights)
        self.likelihood = Likelihood(self.design, self.loss)
        self.start = np.zeros((self.loss.n_outputs, self.design.n_columns))
        if intercept and self.loss.coupled:
            self.start[1:, 0] = null_intercepts(family.target(problem))
        elif intercept:
            self.start[:, 0] = null_intercepts(target)

        leading = np.arange(int(intercept))
        self.null_loss = self.likelihood.value_at(self.start[:, :intercept].copy(), leading)
        if not math.isfinite(self.null_loss):
            raise ConvergenceError("the loss overflows: rescale y, the weights or the offset")
        self.null_gradient, self.mean, spread = self._moments()
        self.usable = np.ones(self.design.n_columns, np.bool_)
        self.usable[intercept:] = spread > 0 if intercept else (spread > 0) | (self.mean != 0)
        factor = penalty.factor
        if not isinstance(factor, float) or factor == np.inf:
            self.usable[intercept:] &= np.less(factor, np.inf)
            factor = np.where(np.isinf(factor), 1, factor)
        self.scale = np.where(spread > 0, spread, 1) if penalty.standardize else 1.0
        self.table = np.zeros((self.design.n_columns, 4))
        self.table[:intercept, 2:] = -np.inf, np.inf
        columns, weight = self.table[intercept:], factor * self.loss.total_weight
        columns[:, 0] = weight * penalty.l1_ratio * self.scale
        if penalty.l1_ratio < 1:
            columns[:, 1] = weight * (1 - penalty.l1_ratio) * self.scale**2
        columns[:, 2], columns[:, 3] = penalty.lower, penalty.upper
        self.penalised = self.table[:, 0] + self.table[:, 1] > 0

    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """Return the gradient, and each predictor's mean (less its shift) and spread."""
        problem, design, weights = self.problem, self.design, self.loss.row_weights
        rows = np.empty((1 + self.loss.n_outputs, design.n_rows))
        rows[0], rows[1:] = 1 if weights is None else weights, self.likelihood.slopes
        sums = moments(design, rows)
        gradient = sums[1:-1]
        if not design.intercept:  # Its columns are not shifted, so their variances could cancel.
            design = Design(problem.matrix, True, design.n_threads, True, weights)
            sums = moments(design, rows[0])
        mean, square = sums[:: len(sums) - 1, 1:] / self.loss.total_weight
        if not 1e-200 < square.min(initial=1) <= square.max(initial=1) < 1e200:
            refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
            suspects = (square > 1e200) | (square < 1e-200) & (mean != 0)
            refuse_extreme(
                Basis(problem.matrix, self.design),
                problem.recipe,
                np.insert(suspects, 0, [False] * self.design.intercept),
            )
        variance = square - mean * mean
        # What varies by no more than rounding is constant.
        noise = 1e-12 * square
        if design.shifted:
            noise += (2e-15 * design.shift[1:]) ** 2
            mean = mean if self.design.intercept else mean + design.shift[1:]
        return gradient, mean, np.sqrt(variance * (variance > noise))

    def pull(self, gradient: Floats) -> Floats:
        """How hard each column is pulled from zero, given gradients with outputs second last."""
        if self.penalty.lower is Penalty().lower and self.penalty.upper is Penalty().upper:
            pulls = np.abs(gradient)
        else:
            pulls = np.maximum(
                gradient * (self.table[:, 2] < 0), -gradient * (self.table[:, 3] > 0)
            )
        strongest: Floats = pulls.max(axis=-2) if pulls.shape[-2] > 1 else pulls[..., 0, :]
        return strongest

    def to_user(self, columns: Indices, coef: Floats) -> Floats:
        """Turn coefficients by lambda, output and column into the user's, by column and output."""
        coef = coef.transpose(0, 2, 1).copy()
        if self.design.intercept:
            coef[:, 0] += self.level
            if self.design.shifted:
                coef[:, 0] -= np.einsum("j,ljk->lk", self.design.shift[columns], coef)
        if self.loss.coupled:
            # Only differences between classes are identified, so these are made to sum to zero.
            loose = ~self.penalised[columns] & np.isinf(self.table[columns, 2:]).all(axis=1)
            coef[:, loose] -= coef[:, loose].mean(axis=2, keepdims=True)
        return coef
