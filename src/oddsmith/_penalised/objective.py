"""A penalised objective in the solver's terms. Standardising rescales the penalty, not the data."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._families import Family
from oddsmith._glm.basis import Basis, refuse_extreme
from oddsmith._glm.estimate import null_intercepts
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.passes import moments
from oddsmith._kernels.standardise import null_moments, spreads, tabulate
from oddsmith._matrix import Floats, Indices, Mask
from oddsmith._penalised.penalty import Penalty, without_mirrors


class Objective:
    """The summed loss plus lambda times `table`'s penalties, on the columns of `design`.

    `table` has a row (l1, l2, lower, upper) for each column. A column that is constant or excluded
    stays at zero. The others are `kept`, and are either `free` of any penalty or `shrunk`.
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
        self.null_gradient, self.mean, self.spread = self._moments()
        self.table, self.scale, self.kept, self.free, self.shrunk = tabulate(
            self.mean, self.spread, intercept, self.loss.total_weight,
            *without_mirrors(penalty, problem.recipe),
        )  # fmt: skip

    @cached_property
    def usable(self) -> Mask:
        return self._marked(self.kept)

    @cached_property
    def penalised(self) -> Mask:
        return self._marked(self.shrunk)

    @property
    def empty(self) -> Indices:
        """The predictors that are zero throughout or, beside an intercept, constant."""
        if len(self.kept) == self.design.n_columns:
            return np.empty(0, np.intp)
        return np.flatnonzero((self.spread == 0) & (self.design.intercept | (self.mean == 0)))

    @property
    def is_bounded(self) -> bool:
        return any(
            math.isfinite(bound) if isinstance(bound, float) else np.isfinite(bound).any()
            for bound in (self.penalty.lower, self.penalty.upper)
        )

    @property
    def n_counted(self) -> int:
        """The rows that have weight."""
        weights = self.loss.row_weights
        return self.design.n_rows if weights is None else int(np.count_nonzero(weights))

    def _marked(self, columns: Indices) -> Mask:
        marks = np.zeros(self.design.n_columns, np.bool_)
        marks[columns] = True
        return marks

    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """Return the gradient, and each predictor's mean (less its shift) and spread."""
        problem, design, weights = self.problem, self.design, self.loss.row_weights
        sums = null_moments(self.likelihood)
        gradient, total = sums[1:-1].copy(), self.loss.total_weight
        if not design.intercept:  # Its columns are not shifted, so their variances could cancel.
            design = Design(problem.matrix, True, design.n_threads, True, weights)
            sums = moments(design, np.ones(design.n_rows) if weights is None else weights)
        mean, spread, is_ordinary = spreads(design, sums, total, not self.design.intercept)
        if not is_ordinary:
            refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
            first = 1 - self.design.intercept
            square = sums[-1, first:] / total
            suspects = (square > 1e200) | (square < 1e-200) & (sums[0, first:] != 0)
            refuse_extreme(Basis(problem.matrix, self.design), problem.recipe, suspects)
        return gradient, mean, spread

    def to_user(self, columns: Indices, coef: Floats) -> Floats:
        """Turn coefficients by lambda, output and column into the user's, by column and output.

        `coef` may be overwritten.
        """
        coef = np.ascontiguousarray(coef.transpose(0, 2, 1))
        if self.design.intercept:
            coef[:, 0] += self.level
            if self.design.shifted:
                coef[:, 0] -= np.einsum("j,ljk->lk", self.design.shift[columns], coef)
        if self.loss.coupled:
            # Only differences between classes are identified, so these are made to sum to zero.
            loose = ~self.penalised[columns] & np.isinf(self.table[columns, 2:]).all(axis=1)
            coef[:, loose] -= coef[:, loose].mean(axis=2, keepdims=True)
        return coef
