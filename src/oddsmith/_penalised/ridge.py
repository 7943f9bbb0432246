"""Gaussian ridge in closed form: each lambda is one tridiagonal system."""

from __future__ import annotations

import numpy as np

from oddsmith._input import Problem
from oddsmith._kernels.design import Design
from oddsmith._kernels.passes import multiply
from oddsmith._kernels.ridge import measures, scaled_products, spanning, unscaled
from oddsmith._kernels.standardise import spreads
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.compress import cross_products
from oddsmith._penalised.objective import Objective, Scales
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.scaled import Reduced, Scaled
from oddsmith._penalised.solutions import Solutions, product

_SPAN_TOLERANCE = 1e-13


class ClosedForm(Reduced):
    """Exact, so it meets any tolerance where it `resolves` the lambdas.

    Only the intercept may be unpenalised. `target` is the systems' right-hand side.
    """

    scales: Scales
    target: Floats

    def solve(self, lams: Floats, tolerance: float) -> Solutions:
        solved, df = self.reduced.solve(self.target, lams)
        _, loss, excess = self._measures(solved, lams)
        return Solutions(self.scales.kept, self._coefficients(solved, lams), loss, excess, df)

    def measure(self, lam: float) -> tuple[float, float]:
        """Return twice the penalty at a lambda of 1, and the loss, without the coefficients."""
        lams = np.array([lam])
        size, loss, _ = self._measures(self.reduced.solve(self.target, lams)[0], lams)
        return size.item(), loss.item()

    def leave_one_out(self, lams: Floats) -> Floats:
        """Return each row's residual in the fit to all the others, by lambda and row.

        Leaving a row out lowers the total weight, and with it the penalty on the summed loss.
        """
        (vectors, y), weights = self._rows(), self.scales.problem.weights
        if weights is None:
            return self._left_out(vectors, y, 1.0, lams)
        live, residuals = np.flatnonzero(weights), np.zeros((len(lams), len(y)))
        rows = live[weights[live].argsort(kind="stable")]
        for alike in np.split(rows, np.flatnonzero(np.diff(weights[rows])) + 1):
            chosen = vectors.take(live.searchsorted(alike) if self.is_wide else alike, axis=1)
            residuals[:, alike] = self._left_out(chosen, y[alike], weights[alike[0]], lams)
        return residuals

    def _coefficients(self, solved: Floats, lams: Floats) -> Floats:
        raise NotImplementedError

    def _rows(self) -> tuple[Floats, Floats]:
        """Return a column for each row, in the reduced basis, and the centred response."""
        raise NotImplementedError

    def _measures(self, solved: Floats, lams: Floats) -> tuple[Floats, Floats, Floats]:
        null_loss = self.scales.null_loss
        return measures(
            solved, self.target, lams, null_loss, self.is_wide, self.least, self.largest
        )

    def _left_out(self, vectors: Floats, y: Floats, weight: float, lams: Floats) -> Floats:
        share = weight / self.scales.weight
        squares, products = self.reduced.forms(vectors, self.target, lams * (1 - share))
        if self.is_wide:
            squares *= np.sqrt(weight)
        else:  # The residual, over 1 less the leverage.
            np.subtract(y, products, out=products)
            squares *= -weight
            squares += 1 - share * self.scales.problem.recipe.intercept
        products /= squares
        return products


class Tall(ClosedForm):
    """Reduces the columns' products. The one pass that finds them also gives the scales."""

    is_wide = False

    def __init__(self, design: Design, gram: Floats, means: Floats, scales: Scales) -> None:
        """`design` is [1 X y], and `means` are those of X and y."""
        self.design, self.scales, intercept = design, scales, scales.problem.recipe.intercept
        products, self.pulls, self.frame, squares = scaled_products(
            gram, means, scales.table, scales.shrunk, intercept
        )
        scales.null_loss, self.level = squares / 2, means.item(-1) * intercept
        self._reduce(products, design.n_threads)
        self.target = self.reduced.rotate(self.pulls.copy())[0]

    @classmethod
    def of(cls, problem: Problem, penalty: Penalty, n_threads: int) -> Tall | None:
        """None if a predictor is unpenalised, or the values call for `Objective`'s checks."""
        design, gram = cross_products(problem, n_threads)
        sums, weight = np.array([gram[0], gram.diagonal()]), gram.item(0)
        means, spread, is_ordinary = spreads(design, sums, weight, True)
        scales = Scales(problem, penalty, means[:-1], spread[:-1], weight)
        is_plain = len(scales.free) == problem.recipe.intercept and len(scales.shrunk)
        return cls(design, gram, means, scales) if is_ordinary and is_plain else None

    @property
    def null_gradient(self) -> Floats:
        gradient = np.zeros((1, len(self.scales.table)))
        gradient[0, self.scales.shrunk] = -self.pulls[0] / self.frame[0]
        return gradient

    def _coefficients(self, solved: Floats, lams: Floats) -> Floats:
        values = self.reduced.rotate(solved, back=True)
        return unscaled(values, self.frame, self.level, self.scales.problem.recipe.intercept)

    def _rows(self) -> tuple[Floats, Floats]:
        size, shift = self.reduced.size, self.design.shift
        predictors = self.scales.shrunk + 1 - self.scales.problem.recipe.intercept
        columns = np.concatenate([[0], predictors, [len(shift) - 1]])
        coef = np.zeros((size + 1, size + 2))
        coef[:-1, 1:-1] = self.reduced.rotate(np.eye(size), back=True) * self.frame[0]
        coef[-1, -1] = 1
        centres = np.concatenate([[0], self.frame[1], [self.level]])
        coef[:, 0] = (coef * (shift[columns] - centres)).sum(axis=1)
        values = multiply(self.design, coef, columns)
        return values[:-1], values[-1]


class Wide(Scaled, ClosedForm):
    """Reduces the rows' products; `target` is the weighted response."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.scales = objective
        self.target = self.reduced.rotate((objective.loss.response[self.rows] * self.roots)[None])[
            0
        ]

    def predict(self, rows: Indices, lams: Floats) -> Floats:
        """Return the fitted values of rows without weight, by lambda, with no coefficients."""
        solved = self.reduced.solve(self.target, lams)[0]
        across = self.reduced.rotate(self.across.take(rows, axis=0))
        return product(across, solved, self.design.n_threads).T + self.objective.level

    def _coefficients(self, solved: Floats, lams: Floats) -> Floats:
        # Solutions change smoothly with lambda, so a few vectors span them all to rounding.
        objective, sizes = self.objective, lams + self.largest
        mix, basis = spanning(solved, sizes / (np.abs(self.target).max() or 1), _SPAN_TOLERANCE)
        slopes = objective.to_user(objective.kept, self.to_design(basis)[:, None], level=0.0)
        coef = product(mix, slopes[:, :, 0].T, self.design.n_threads)
        coef[:, 0] += objective.level
        return coef[:, :, None]

    def _rows(self) -> tuple[Floats, Floats]:
        basis = np.eye(self.reduced.size)
        if self.design.intercept:
            basis -= self.roots[:, None] * (self.roots / self.scales.weight)
        return np.ascontiguousarray(self.reduced.rotate(basis).T), self.objective.loss.response
