"""Gaussian ridge in closed form: each lambda is one tridiagonal system."""

from __future__ import annotations

import numpy as np

from oddsmith._kernels.passes import multiply
from oddsmith._matrix import Floats
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.scaled import Scaled
from oddsmith._penalised.solutions import Solutions

_MAX_SIZE = 4000
_MAX_SPARSE_SIZE = 1500  # Beyond this, passes over sparse columns cost less.


def is_reducible(objective: Objective) -> bool:
    """Whether this is ridge without bounds, on few enough rows or columns."""
    design = objective.design
    limit = _MAX_SPARSE_SIZE if 2 * design.n_sparse > design.n_columns else _MAX_SIZE
    return (
        objective.penalty.l1_ratio == 0
        and 0 < min(design.n_rows, len(objective.shrunk)) <= limit
        and not objective.is_bounded
    )


def has_closed_form(objective: Objective) -> bool:
    """Whether it is also Gaussian, with only the intercept unpenalised."""
    is_plain = len(objective.free) == objective.design.intercept
    return objective.loss.quadratic and is_plain and is_reducible(objective)


class ClosedForm(Scaled):
    """`target` is the weighted response if wide, or else its products with the columns."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        if self.is_wide:
            target = objective.loss.response[self.rows] * self.roots
        else:
            gradient = objective.null_gradient[0]
            target = (self.mean * gradient[0] - gradient[self.columns]) * self.scale
        self.target = self.reduced.rotate(target[None])[0]

    def solve(self, lams: Floats, tolerance: float) -> Solutions:
        """Exact, so it meets any `tolerance` where it `resolves` the lambdas."""
        solved, df = self.reduced.solve(self.target, lams)
        loss, columns = self._measure(solved, lams)[1], self.objective.kept
        # An error in the products moves the objective by its square.
        excess = (1e-15 * self.largest / (lams + self.least)) ** 2
        coef = self.objective.to_user(columns, self.to_design(solved)[:, None])
        return Solutions(columns, coef, loss, excess, df)

    def measure(self, lam: float) -> tuple[float, float]:
        """Return twice the penalty at a lambda of 1, and the loss, without the coefficients."""
        size, loss = self._measure(self.reduced.solve(self.target, np.array([lam]))[0], lam)
        return size[0], loss[0]

    def leave_one_out(self, lams: Floats) -> Floats:
        """Return each row's residual in the fit to all the others, by lambda and row.

        Leaving a row out lowers the total weight, and with it the penalty on the summed loss.
        """
        loss, vectors = self.objective.loss, self._row_vectors()
        if loss.row_weights is None:
            return self._left_out(vectors, loss.response, 1.0, lams)
        rows, residuals = np.flatnonzero(self.weights), np.zeros((len(lams), loss.n_rows))
        rows = rows[self.weights[rows].argsort(kind="stable")]
        for alike in np.split(rows, np.flatnonzero(np.diff(self.weights[rows])) + 1):
            chosen = vectors.take(self.rows.searchsorted(alike) if self.is_wide else alike, axis=1)
            weight = self.weights[alike[0]]
            residuals[:, alike] = self._left_out(chosen, loss.response[alike], weight, lams)
        return residuals

    def _measure(self, solved: Floats, lams: Floats | float) -> tuple[Floats, Floats]:
        size, reach = np.einsum("lk,lk->l", solved, solved), np.einsum("lk,k", solved, self.target)
        if self.is_wide:
            return np.maximum(reach - lams * size, 0), lams * size * lams / 2
        return size, np.maximum(self.objective.null_loss - (reach + lams * size) / 2, 0)

    def _row_vectors(self) -> Floats:
        """A column for each row, in the reduced basis: its values or, if wide, its indicator."""
        basis = np.eye(self.reduced.size)
        if not self.is_wide:
            return multiply(self.design, self.to_design(basis), self.objective.kept)
        if self.design.intercept:
            basis -= self.roots[:, None] * (self.roots / self.objective.loss.total_weight)
        return np.ascontiguousarray(self.reduced.rotate(basis).T)

    def _left_out(self, vectors: Floats, y: Floats, weight: float, lams: Floats) -> Floats:
        share = weight / self.objective.loss.total_weight
        squares, products = self.reduced.forms(vectors, self.target, lams * (1 - share))
        if self.is_wide:
            squares *= np.sqrt(weight)
        else:  # The residual, over 1 less the leverage.
            np.subtract(y, products, out=products)
            squares *= -weight
            squares += 1 - share * self.design.intercept
        products /= squares
        return products
