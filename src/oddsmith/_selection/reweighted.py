"""Many `glm` fits to the same rows under other weights, each starting from the fit to them all."""

from __future__ import annotations

import numpy as np

from oddsmith._families import Family
from oddsmith._glm.fit import Fit
from oddsmith._input import Problem, to_dense
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.replicates import refit
from oddsmith._matrix import Floats

_BATCH_VALUES = 1 << 16
_COPIED_VALUES = 1 << 20


def batch_size(n_rows: int) -> int:
    """How many fits make a task that is worth a thread's while, and still stays in cache."""
    return min(max(_BATCH_VALUES // n_rows, 1), 64)


class Reweighted:
    """The quick way. A fit that is aliased, separated or ill-conditioned is left to `glm`."""

    def __init__(self, problem: Problem, family: Family, coef: Floats) -> None:
        self.problem, self.family, target = problem, family, family.target(problem)
        intercept, self.level = problem.recipe.intercept, target.level
        matrix = problem.matrix
        self.design = self.shifted = Design(matrix, intercept, 1, True, target.loss.row_weights)
        if not self.design.n_sparse and matrix.n_rows * matrix.n_columns <= _COPIED_VALUES:
            # So many passes repay a copy that they can read without unpacking.
            columns = to_dense(matrix)
            columns -= self.shifted.shift[intercept:]
            self.design = Design(matrix._replace(blocks=(columns,)), intercept, 1)
        self.start = coef.T.reshape(-1, len(coef)).copy()
        if intercept:
            self.start[:, 0] += (self.start * self.shifted.shift).sum(axis=1) - self.level

    @staticmethod
    def of(problem: Problem, whole: Fit) -> Reweighted | None:
        is_plain = not whole.firth and np.isfinite(whole.coef).all()
        return Reweighted(problem, whole._family, whole.coef) if is_plain else None

    def coefficients(self, weights: Floats) -> Floats:
        """Return `Fit.coef` for each row of weights, or NaN."""
        coef = self._fit(weights)
        self.shifted.unshift(coef, 1)
        coef[:, 0] += self.level
        return coef.reshape(-1, *self.start.shape).mT if self.family.name == "multinomial" else coef

    def links(self, weights: Floats) -> Floats:
        """Return linear predictors by row of weights, output and row of data, or NaN.

        They include the offset, and a multinomial's baseline.
        """
        coef = self._fit(weights).reshape(-1, self.design.n_columns)
        eta = multiply(self.design, coef).reshape(len(weights), -1, self.design.n_rows)
        if self.family.name == "multinomial":
            eta = np.concatenate([0 * eta[:, :1], eta], axis=1)
        if self.problem.offset is not None:
            eta += self.problem.offset.T
        return eta + self.level if self.level else eta

    def _fit(self, weights: Floats) -> Floats:
        trials, loss = self.problem.trials, self.family.target(self.problem).loss
        return refit(self.design, loss, self.start, weights if trials is None else weights * trials)
