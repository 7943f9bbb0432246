"""Standardised columns: the scale on which priors apply."""

from __future__ import annotations

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._input import Problem, refuse_non_finite, to_dense
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate, moments
from oddsmith._kernels.standardise import spreads
from oddsmith._matrix import Floats, Indices


class Standardised:
    """A problem's columns with weighted population variance 1, centred if there is an intercept.

    A constant column is left out when there is an intercept, and scaled to 1 when there is none.
    """

    def __init__(self, problem: Problem, weights: Floats | None, n_threads: int) -> None:
        self.matrix, self.intercept = problem.matrix, problem.recipe.intercept
        self._design = Design(self.matrix, True, n_threads, True, weights)
        weights = np.ones(self.matrix.n_rows) if weights is None else weights
        sums = moments(self._design, weights)
        self.total = sums.item(0)
        mean, spread, is_ordinary = spreads(self._design, sums, self.total, True)
        if not (is_ordinary and np.count_nonzero(spread) == len(spread)):
            self._refuse_extremes(problem, weights, sums[1, 1:] / self.total)
        spread = spread if self.intercept else np.where(spread, spread, np.abs(mean))
        self.kept = spread.nonzero()[0]
        self.spread = spread[self.kept]
        self.centre = mean[self.kept] * self.intercept
        self._ids = np.concatenate(([0], self.kept + 1))
        # A standardised column is the design's column, less this much, over its spread.
        means = sums[0] / self.total if self.intercept else -self._design.shift
        self._means = means[self._ids]
        self._excess = self._means[1:]

    def _refuse_extremes(self, problem: Problem, weights: Floats, squares: Floats) -> None:
        if not np.isfinite(squares).all():
            refuse_non_finite(self.matrix, problem.recipe, problem.rows)
            column = problem.recipe.column_title(int(np.isfinite(squares).argmin()))
            raise ValueError(f"{column} is too large to square: rescale it")
        if len(faint := np.flatnonzero(squares < 1e-290)):
            # Squares may have underflowed. A column of zeros also has a product of zero.
            probe = np.sign(weights) * np.cos(np.arange(len(weights)))
            if (products := correlate(self._design, probe[None], faint + 1)[0]).any():
                column = problem.recipe.column_title(int(faint[np.abs(products).argmax()]))
                raise ValueError(f"{column} is too small to square: rescale it")

    @property
    def column_sd(self) -> Floats:
        """What each coefficient's column was divided by, counting any intercept."""
        result = np.ones(self.intercept + self.matrix.n_columns)
        result[self.kept + self.intercept] = self.spread
        return result

    def gram(self, weights: Floats | None) -> Floats:
        """The weighted Gram matrix, with a column of ones first."""
        size = len(self._ids)
        require_memory(24.0 * size * size, f"the Gram matrix of {size:,} columns")
        gram = weighted_gram(self._design, weights, self._ids)
        for side in gram, gram.T:
            side[1:] -= np.outer(self._excess, side[0])
            side[1:] /= self.spread[:, None]
        return gram

    def correlate(self, values: Floats) -> Floats:
        """Each column's product with `values`, a column of ones first."""
        products: Floats = correlate(self._design, values[None], self._ids)[0]
        products[1:] = (products[1:] - self._excess * products[0]) / self.spread
        return products

    @property
    def free(self) -> Indices:
        """The columns that have a coefficient, counting any intercept."""
        return self._ids if self.intercept else self.kept

    def coordinates(self) -> tuple[Design, Floats, Floats]:
        """Return a design, and the spread and mean of its `free` columns (0 if uncentred)."""
        size = self.matrix.n_columns + 1
        require_memory(64.0 * size * size, f"the Hessian of {size:,} columns")
        if not self.intercept:
            return Design(self.matrix, False, self._design.n_threads), self.spread, self.centre
        return self._design, np.concatenate(([0], self.spread)), self._means

    def dense(self) -> Floats:
        """The columns, as the rows of a new array."""
        n_rows, n_columns = self.matrix.n_rows, self.matrix.n_columns
        require_memory(16.0 * n_rows * n_columns, f"a dense copy of {n_rows:,} x {n_columns:,}")
        columns = to_dense(self.matrix).T
        columns = columns if len(self.kept) == n_columns else columns[self.kept]
        columns -= self.centre[:, None]
        columns /= self.spread[:, None]
        return columns

    def to_user(self, level: Floats | float, slopes: Floats) -> Floats:
        """Return coefficients in the data's units, along the last axis."""
        coef = np.zeros((*slopes.shape[:-1], self.intercept + self.matrix.n_columns))
        every = len(self.kept) == self.matrix.n_columns
        slopes = slopes / self.spread
        coef[..., slice(self.intercept, None) if every else self.kept + self.intercept] = slopes
        if self.intercept:
            coef[..., 0] = level - np.einsum("...j,j", slopes, self.centre)
        return coef
