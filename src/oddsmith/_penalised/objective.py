"""A penalised objective in the solver's terms. Standardising rescales the penalty, not the data."""

from __future__ import annotations

import math

import numpy as np

from oddsmith._errors import ConvergenceError
from oddsmith._families import Family
from oddsmith._glm.basis import refuse_extreme
from oddsmith._input import Problem, refuse_non_finite
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import Basis, null_intercepts
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.passes import moments
from oddsmith._kernels.screening import Screen
from oddsmith._kernels.standardise import null_moments, spreads, tabulate, unshifted
from oddsmith._lazy import lazy
from oddsmith._matrix import Floats, Indices, Mask
from oddsmith._penalised.penalty import Penalty, without_mirrors


class Scales:
    """What is known of the columns before any fit. `weight` is that of all rows.

    `table` has a row (l1, l2, lower, upper) for each column. A column that is constant or excluded
    stays at zero. The others are `kept`, and are either `free` of any penalty or `shrunk`.
    """

    null_loss: float

    def __init__(
        self, problem: Problem, penalty: Penalty, mean: Floats, spread: Floats, weight: float
    ) -> None:
        self.problem, self.penalty = problem, penalty
        self.mean, self.spread, self.weight = mean, spread, weight
        recipe = problem.recipe
        self.table, self.scale, self.kept, self.free, self.shrunk = tabulate(
            mean, spread, recipe.intercept, weight, *without_mirrors(penalty, recipe)
        )

    @property
    def empty(self) -> Indices:
        """The predictors that are zero throughout or, beside an intercept, constant."""
        if len(self.kept) == len(self.table):
            return np.empty(0, np.intp)
        is_absorbed = self.problem.recipe.intercept | (self.mean == 0)
        return np.flatnonzero((self.spread == 0) & is_absorbed)

    def screen(self, n_outputs: int) -> Screen:
        return Screen(self.table, self.shrunk, self.scale, self.penalty.l1_ratio, n_outputs)


class Objective(Scales):
    """The summed loss plus lambda times `table`'s penalties, on the columns of `design`.

    `whole` is as for `Design`.
    """

    def __init__(
        self,
        problem: Problem,
        family: Family,
        penalty: Penalty,
        n_threads: int,
        whole: bool = False,
    ) -> None:
        target, intercept = family.target(problem, baseline=False), problem.recipe.intercept
        self.loss, self.level = target.loss, target.level
        self.design = Design(
            problem.matrix, intercept, n_threads, True, self.loss.row_weights, whole
        )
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
        self.null_gradient, mean, spread = self._moments(problem)
        super().__init__(problem, penalty, mean, spread, self.loss.total_weight)

    @lazy
    def usable(self) -> Mask:
        return self._marked(self.kept)

    @lazy
    def penalised(self) -> Mask:
        return self._marked(self.shrunk)

    def _marked(self, columns: Indices) -> Mask:
        marks = np.zeros(self.design.n_columns, np.bool_)
        marks[columns] = True
        return marks

    def _moments(self, problem: Problem) -> tuple[Floats, Floats, Floats]:
        """Return the gradient, and each predictor's mean (less its shift) and spread."""
        design, weights = self.design, self.loss.row_weights
        sums = null_moments(self.likelihood)
        gradient, total = sums[1:-1].copy(), self.loss.total_weight
        if not design.intercept:  # Its columns are not shifted, so their variances could cancel.
            design = Design(problem.matrix, True, design.n_threads, True, weights, design.by_rows)
            sums = moments(design, np.ones(design.n_rows) if weights is None else weights)
        mean, spread, is_ordinary = spreads(design, sums, total, not self.design.intercept)
        if not is_ordinary:
            refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
            first = 1 - self.design.intercept
            square = sums[-1, first:] / total
            suspects = (square > 1e200) | (square < 1e-200) & (sums[0, first:] != 0)
            # `self.design` may be one that cannot read a choice of its columns.
            design = Design(problem.matrix, self.design.intercept, design.n_threads, True, weights)
            refuse_extreme(Basis(problem.matrix, design), problem.recipe, suspects)
        return gradient, mean, spread

    def to_user(self, columns: Indices, coef: Floats, level: float | None = None) -> Floats:
        """Turn coefficients by lambda, output and column into the user's, by column and output."""
        coef = unshifted(self.design, columns, coef, self.level if level is None else level)
        if self.loss.coupled:
            # Only differences between classes are identified, so these are made to sum to zero.
            loose = ~self.penalised[columns] & np.isinf(self.table[columns, 2:]).all(axis=1)
            coef[:, loose] -= coef[:, loose].mean(axis=2, keepdims=True)
        return coef
