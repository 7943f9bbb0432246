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
from oddsmith._matrix import Block, Codes, Floats, Matrix
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.solutions import design_of

_MAX_CONDITION = 1e9
_CHUNK = 1 << 19  # Values held at once while a wide matrix is shifted.
# Shifts that would shrink the rows' products by less than this are not worth a copy.
_MILD_CANCELLATION = 20


class Reduced:
    """`reduced` is of the columns' weighted products or, if `is_wide`, of the weighted rows'."""

    is_wide: bool

    def _reduce(self, products: Floats, n_threads: int) -> None:
        self.reduced = Tridiagonal(products, n_threads)
        least, self.largest = self.reduced.extremes()
        self.least = 0 if self.is_wide else least

    def resolves(self, lam: float) -> bool:
        """Whether the rounding in the products is negligible beside this lambda."""
        return (lam + self.least) * _MAX_CONDITION > self.largest

    def can_leave_out(self, lams: Floats) -> bool:
        """Whether the penalty keeps every leverage measurably below 1."""
        return bool(lams[-1] * _MAX_CONDITION > self.largest)


class Scaled(Reduced):
    """`across` has every row's products with the weighted `rows`, if there are weights."""

    is_wide = True

    def __init__(self, objective: Objective) -> None:
        self.objective, self.design = objective, objective.design
        self.columns, weights = objective.shrunk, objective.loss.row_weights
        self.squares = np.zeros(self.design.n_columns)  # Of the scales.
        self.squares[self.columns] = 1 / objective.table[self.columns, 1]
        self.weights = np.ones(self.design.n_rows) if weights is None else weights
        self.rows, self.shares = self.weights.nonzero()[0], self.weights / objective.weight
        self.roots = np.sqrt(self.weights[self.rows])
        products = self._row_products()
        if weights is not None:
            self.across = products * self.roots
            products = self.across[self.rows] * self.roots[:, None]
        self._reduce(products, self.design.n_threads)

    def to_design(self, reduced: Floats) -> Floats:
        """Turn combinations of rows in the reduced basis into coefficients of the kept columns.

        `reduced` is overwritten. The intercept gets what centring adds to it.
        """
        design, kept = self.design, self.objective.kept
        dual = self.reduced.rotate(reduced, back=True)
        if self.objective.loss.row_weights is not None:
            dual = np.zeros((len(reduced), design.n_rows))
            dual[:, self.rows] = reduced * self.roots
        if design.intercept:
            dual -= dual.sum(axis=1, keepdims=True) * self.shares
        coef = correlate(design, dual, kept)
        coef *= self.squares[kept]
        if design.intercept:
            coef[:, 0] = -np.einsum("lj,j->l", coef[:, 1:], self.objective.mean[kept[1:] - 1])
        return coef

    def _row_products(self) -> Floats:
        """Return the centred products of all rows with those that have weight."""
        design, objective = self.design, self.objective
        squares, shift = self.squares[design.intercept :], design.shift[design.intercept :]
        if design.shifted:
            with np.errstate(over="ignore", invalid="ignore"):
                sizes = np.einsum("ij,j", np.square([shift, objective.spread]), squares)
            shift *= not sizes[0] < _MILD_CANCELLATION * sizes[1]
        kernel = np.zeros((design.n_rows, design.n_rows))
        for block, span in column_spans(objective.problem.matrix):
            _add_row_products(kernel, block, squares[span], shift[span], design.n_threads)
        if len(self.rows) < design.n_rows:
            kernel = kernel.take(self.rows, axis=1)
        if design.intercept:
            shares = self.shares[self.rows]
            means = np.einsum("ij,j->i", kernel, shares)
            means -= (means[self.rows] * shares).sum() / 2
            kernel -= means[self.rows]
            kernel -= means[:, None]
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
