"""The penalised columns of a ridge fit, centred and scaled so that the penalty is lam |b|^2 / 2.

Only the smaller of their two matrices of cross-products is formed, and reduced to tridiagonal form.
"""

from __future__ import annotations

import numpy as np

from oddsmith._input import take_columns, to_dense
from oddsmith._input.blocks import column_spans
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate
from oddsmith._kernels.tridiagonal import Tridiagonal
from oddsmith._matrix import Block, Codes, Floats, Mask, Matrix
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.solutions import design_of

_MAX_CONDITION = 1e9
_CHUNK = 1 << 19  # Values held at once while a wide matrix is shifted.


class Scaled:
    """`reduced` is of the columns' weighted products or, if `is_wide`, of the weighted rows'."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.design = objective, objective.design
        self.columns, intercept = objective.shrunk, self.design.intercept
        self.scale = objective.table[self.columns, 1] ** -0.5
        self.mean = objective.mean[self.columns - intercept] * intercept
        weights = objective.loss.row_weights
        self.weights = np.ones(self.design.n_rows) if weights is None else weights
        self.is_wide = len(self.columns) > objective.n_counted
        if self.is_wide:
            self.rows = np.flatnonzero(self.weights)
            self.roots = np.sqrt(self.weights[self.rows])
        products = self._row_products() if self.is_wide else self._column_products()
        self.reduced = Tridiagonal(products, self.design.n_threads)
        least, self.largest = self.reduced.extremes()
        self.least = 0 if self.is_wide else least

    def resolves(self, lams: Floats | float) -> Mask:
        """Mark the lambdas beside which the rounding in the products is negligible."""
        return np.asarray((lams + self.least) * _MAX_CONDITION > self.largest)

    def can_leave_out(self, lams: Floats) -> bool:
        """Whether the penalty keeps every leverage measurably below 1."""
        return bool(lams[-1] * _MAX_CONDITION > self.largest)

    def to_design(self, reduced: Floats) -> Floats:
        """Turn rows in the reduced basis, in place, into coefficients of the usable columns.

        When wide, they are combinations of the rows. The intercept gets what centring adds to it.
        """
        design, kept = self.design, self.objective.kept
        values = self.reduced.rotate(reduced, back=True)
        is_plain = len(kept) - len(self.columns) == design.intercept
        places = slice(design.intercept, None) if is_plain else kept.searchsorted(self.columns)
        factor, mean = np.zeros((2, len(kept)))
        factor[places], mean[places] = self.scale ** (1 + self.is_wide), self.mean
        if self.is_wide:
            dual = np.zeros((len(values), design.n_rows))
            dual[:, self.rows] = values * self.roots
            if design.intercept:
                dual -= dual.sum(axis=1, keepdims=True) * (self.weights / self.weights.sum())
            coef = correlate(design, dual, kept)
        else:
            coef = np.zeros((len(values), len(kept)))
            coef[:, places] = values
        coef *= factor
        if design.intercept:
            coef[:, 0] = -np.einsum("lj,j->l", coef, mean)
        return coef

    def _column_products(self) -> Floats:
        loss = self.objective.loss
        gram = weighted_gram(self.design, loss.row_weights, self.columns)
        gram -= self.mean[:, None] * (loss.total_weight * self.mean)
        gram *= self.scale[:, None] * self.scale
        return gram

    def _row_products(self) -> Floats:
        design, matrix = self.design, self.objective.problem.matrix
        squares = np.zeros(design.n_columns)
        squares[self.columns] = self.scale**2
        squares, shift = squares[design.intercept :], design.shift[design.intercept :]
        kernel = np.zeros((design.n_rows, design.n_rows))
        for block, span in column_spans(matrix):
            _add_row_products(kernel, block, squares[span], shift[span], design.n_threads)
        if len(self.rows) < design.n_rows:
            kernel = kernel.take(self.rows, axis=0).take(self.rows, axis=1)
        if design.intercept:
            shares = self.weights[self.rows] / self.weights.sum()
            means = np.einsum("ij,j->i", kernel, shares)
            means -= (means * shares).sum() / 2
            kernel -= means
            kernel -= means[:, None]
        if self.objective.loss.row_weights is not None:
            kernel *= self.roots
            kernel *= self.roots[:, None]
        return kernel


def _add_row_products(
    kernel: Floats, block: Block, squares: Floats, shift: Floats, n_threads: int
) -> None:
    n_rows, is_shifted = len(kernel), shift.any()
    if isinstance(block, np.ndarray):
        step = max(_CHUNK // n_rows, 2 * n_rows) if is_shifted else len(shift)
        for first in range(0, len(shift), step):
            span = slice(first, first + step)
            chunk = block[:, span] - shift[span] if is_shifted else block
            kernel += weighted_gram(design_of(chunk.T, n_threads), squares[span])
        return
    if is_shifted:  # The design reads its mostly filled columns as dense ones.
        far = shift != 0
        dense = to_dense(take_columns(Matrix((block,), n_rows, len(shift)), far))
        _add_row_products(kernel, dense, squares[far], shift[far], n_threads)
        squares = squares * ~far
    if isinstance(block, Codes):
        values = np.where(block.codes >= 0, np.sqrt(squares)[block.codes], 0)
        values *= 1 if block.values is None else block.values
        kernel += (block.codes[:, None] == block.codes) * values * values[:, None]
    else:
        flipped = Matrix((block.T.tocsc(),), len(shift), n_rows)
        kernel += weighted_gram(Design(flipped, False, n_threads), squares)
