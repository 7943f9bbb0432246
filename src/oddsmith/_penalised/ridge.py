"""Ridge in the basis of the penalised columns' principal components.

There are no more components than rows, the penalty is the same in any rotation, and for a
Gaussian response each component is shrunk on its own.
"""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from oddsmith._families import Family
from oddsmith._input import Recipe, take_columns, to_dense
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate, multiply
from oddsmith._matrix import Floats, Matrix
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.solutions import Solutions, design_of, joined, product
from oddsmith._penalised.solver import Solver

_MAX_COMPONENTS = 4000
_MAX_SPARSE_COMPONENTS = 1500  # Beyond this, passes over sparse columns cost less.
_MAX_CONDITION = 1e9
_CHUNK = 1 << 19  # Values held at once while a wide matrix is rescaled.


def is_separable(objective: Objective) -> bool:
    """Whether the components have a closed form: Gaussian, with only the intercept unpenalised."""
    n_free = np.count_nonzero(objective.usable & ~objective.penalised)
    return objective.loss.quadratic and n_free == objective.design.intercept


def is_possible(objective: Objective) -> bool:
    design, n_columns = objective.design, np.count_nonzero(objective.usable & objective.penalised)
    limit = _MAX_SPARSE_COMPONENTS if 2 * design.n_sparse > design.n_columns else _MAX_COMPONENTS
    unbounded = np.isinf(objective.table[:, 2:]).all()
    return bool(unbounded and 0 < min(design.n_rows, int(n_columns)) <= limit)


def is_worthwhile(objective: Objective, n_lam: int) -> bool:
    """With fewer columns than rows, the solver's Cholesky steps serve all but Gaussian paths."""
    is_wide = objective.design.n_columns > 1.2 * objective.design.n_rows
    return (is_wide or (n_lam > 1 and is_separable(objective))) and is_possible(objective)


def _decompose(matrix: Floats) -> tuple[Floats, Floats]:
    if len(matrix) < 1000:
        return np.linalg.eigh(matrix)
    # LAPACK never looks at signals, so it runs aside while this thread waits for it or Ctrl-C.
    executor = ThreadPoolExecutor(1)
    running = executor.submit(np.linalg.eigh, matrix)
    executor.shutdown(wait=False)
    while not wait([running], 0.1).done:
        pass
    return running.result()


class Components:
    """Uncorrelated combinations of the columns, scaled so that the penalty is lam |theta|^2 / 2.

    `variances` are their weighted sums of squares.
    """

    def __init__(self, objective: Objective) -> None:
        self.objective, self.design = objective, objective.design
        self.columns = np.flatnonzero(objective.usable & objective.penalised)
        self.scale = objective.table[self.columns, 1] ** -0.5
        weights, intercept = objective.loss.row_weights, self.design.intercept
        self.weights = np.ones(self.design.n_rows) if weights is None else weights
        self.mean = objective.mean[self.columns - intercept] * intercept
        self.rows = np.flatnonzero(self.weights)
        self.is_wide = len(self.columns) > len(self.rows)
        variances, vectors = _decompose(self._kernel() if self.is_wide else self._gram())
        self.largest, self.least = variances[-1], 0 if self.is_wide else max(variances[0], 0)
        kept = variances > 1e-14 * self.largest
        self.variances, self.vectors = variances[kept], vectors[:, kept]

    def resolves(self, lams: Floats) -> NDArray[np.bool_]:
        """Mark the lambdas beside which the rounding in the variances is negligible."""
        return np.asarray((lams + self.least) * _MAX_CONDITION > self.largest)

    @cached_property
    def scores(self) -> Floats:
        """Each component's value in each row that has weight."""
        if self.is_wide:
            return np.asarray(
                self.vectors * np.sqrt(self.variances / self.weights[self.rows, None])
            )
        coef = np.ascontiguousarray(self.vectors.T * self.scale)
        scores = multiply(self.design, coef, self.columns)
        scores -= (coef * self.mean).sum(axis=1, keepdims=True)
        return scores.T if len(self.rows) == len(self.weights) else scores.T[self.rows]

    def correlate(self, values: Floats) -> Floats:
        """Return the components' weighted products with `values`, whose mean any intercept took."""
        values = values * self.weights
        if self.is_wide:
            return np.asarray(np.einsum("i,ik->k", values[self.rows], self.scores))
        sums = correlate(self.design, values[None], self.columns)[0] - self.mean * values.sum()
        return np.asarray(np.einsum("j,jk->k", sums * self.scale, self.vectors))

    def to_columns(self, theta: Floats) -> tuple[Floats, Floats]:
        """Turn rows of coefficients into the columns', and what that adds to the intercept."""
        if self.is_wide:
            dual = np.zeros((len(theta), self.design.n_rows))
            dual[:, self.rows] = product(
                theta / np.sqrt(self.variances), self.vectors, self.design.n_threads
            )
            dual *= np.sqrt(self.weights)
            if self.design.intercept:
                dual -= dual.sum(axis=1, keepdims=True) * (self.weights / self.weights.sum())
            coef = correlate(self.design, dual, self.columns)
            coef *= self.scale**2
        else:
            coef = product(theta, self.vectors, self.design.n_threads) * self.scale
        return coef, -np.einsum("lj,j->l", coef, self.mean)

    def _gram(self) -> Floats:
        loss = self.objective.loss
        gram = weighted_gram(self.design, loss.row_weights, self.columns)
        gram -= np.outer(self.mean, loss.total_weight * self.mean)
        return np.asarray(gram * self.scale * self.scale[:, None])

    def _kernel(self) -> Floats:
        weights = self.weights[self.rows]
        kernel = self._sparse_kernel() if self.design.n_sparse else self._dense_kernel()
        for _ in range(2 * self.design.intercept):
            kernel = (kernel - np.einsum("i,ij->j", weights / weights.sum(), kernel)).T
        return np.asarray(kernel * np.sqrt(weights) * np.sqrt(weights[:, None]))

    def _dense_kernel(self) -> Floats:
        design, matrix = self.design, self.objective.problem.matrix
        kernel, shift = np.zeros((design.n_rows, design.n_rows)), design.shift
        squares = np.zeros(design.n_columns)
        squares[self.columns] = self.scale**2
        start = int(design.intercept)
        blocks = matrix.blocks
        if not all(isinstance(block, np.ndarray) for block in blocks):
            blocks = (to_dense(matrix),)  # The design found it mostly filled.
        for block in blocks:
            assert isinstance(block, np.ndarray)
            step = max(_CHUNK // design.n_rows, 256) if design.shifted else block.shape[1]
            for first in range(0, block.shape[1], step):
                chunk = block[:, first : first + step]
                span = slice(start, start := start + chunk.shape[1])
                chunk = chunk - shift[span] if design.shifted else chunk
                kernel += weighted_gram(design_of(chunk.T, design.n_threads), squares[span])
        return kernel[np.ix_(self.rows, self.rows)]

    def _sparse_kernel(self) -> Floats:
        parts, step = [], max(_CHUNK // len(self.columns), 4)
        for first in range(0, len(self.rows), step):
            picks = self.rows[first : first + step, None] == np.arange(self.design.n_rows)
            values = correlate(self.design, picks.astype(np.float64), self.columns)
            parts.append(multiply(self.design, values * self.scale**2, self.columns)[:, self.rows])
        return np.concatenate(parts)


def solve(components: Components, family: Family, lams: Floats, tolerance: float) -> Solutions:
    objective = components.objective
    free = np.flatnonzero(objective.usable & ~objective.penalised)
    if is_separable(objective):
        found = _shrink(components, lams)
    else:
        found = _solve_rotated(components, family, lams, tolerance)
    n_lam, _, n_outputs = found.coef.shape
    theta = found.coef[:, len(free) :].swapaxes(1, 2).reshape(n_lam * n_outputs, -1)
    slopes, lift = components.to_columns(theta)
    columns = np.flatnonzero(objective.usable)
    coef = np.empty((n_lam, n_outputs, len(columns)))
    is_plain = len(free) == objective.design.intercept
    places = slice(len(free), None) if is_plain else columns.searchsorted(components.columns)
    coef[:, :, places] = slopes.reshape(n_lam, n_outputs, -1)
    coef[:, :, columns.searchsorted(free)] = found.coef[:, : len(free)].swapaxes(1, 2)
    if objective.design.intercept:
        coef[:, :, 0] += lift.reshape(n_lam, n_outputs)
    return Solutions(columns, objective.to_user(columns, coef), *found[2:])


def can_leave_out(components: Components, lams: Floats) -> bool:
    """Whether the penalty keeps every leverage measurably below 1."""
    return bool((lams * _MAX_CONDITION > components.largest).all())


def leave_one_out(components: Components, lams: Floats) -> Floats:
    """Return each row's residual in the Gaussian fit to all the others, by lambda and row.

    Leaving a row out lowers the total weight, and with it the penalty on the summed loss.
    """
    objective, scores, variances = components.objective, components.scores, components.variances
    y, total = objective.loss.response, objective.loss.total_weight
    weights, threads = components.weights[components.rows], objective.design.n_threads
    pulls, residuals = components.correlate(y), np.zeros((len(lams), len(y)))
    order = weights.argsort(kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(weights[order])) + 1):
        weight, rows = weights[alike[0]], components.rows[alike]
        values = scores if len(alike) == len(order) else scores[alike]
        shrink = 1 / (variances + lams[:, None] * (1 - weight / total))
        leverage = product(shrink, values**2, threads) + objective.design.intercept / total
        fitted = product(shrink * pulls, values, threads)
        residuals[:, rows] = (y[rows] - fitted) / (1 - weight * leverage)
    return residuals


def _shrink(components: Components, lams: Floats) -> Solutions:
    objective, variances = components.objective, components.variances
    y, start = objective.loss.response, int(objective.design.intercept)
    pulls, spread = components.correlate(y), variances + lams[:, None]
    coef = np.zeros((len(lams), start + len(variances), 1))
    coef[:, start:, 0] = pulls / spread
    explained = pulls**2 / variances
    beyond = max((components.weights * y * y).sum() - explained.sum(), 0)
    loss = (beyond + (explained * (lams[:, None] / spread) ** 2).sum(axis=1)) / 2
    # An error in the variances moves the objective by its square.
    excess = (1e-15 * components.largest / (lams + components.least)) ** 2
    return Solutions(np.arange(coef.shape[1]), coef, loss, excess, (variances / spread).sum(axis=1))


def _solve_rotated(
    components: Components, family: Family, lams: Floats, tolerance: float
) -> Solutions:
    """Hand the solver the unpenalised columns, as the design reads them, and the components."""
    objective, rows = components.objective, components.rows
    problem, design = objective.problem, objective.design
    start = int(design.intercept)
    free = np.flatnonzero(objective.usable & ~objective.penalised)[start:]
    block = np.zeros((design.n_rows, len(free) + len(components.variances)), order="F")
    block[:, : len(free)] = (
        to_dense(take_columns(problem.matrix, free - start)) - design.shift[free]
    )
    block[rows, len(free) :] = components.scores
    recipe = Recipe(design.intercept, block.shape[1], problem.recipe.outcome)
    factor = (np.arange(block.shape[1]) >= len(free)) / objective.loss.total_weight
    rotated = Objective(
        problem._replace(matrix=Matrix((block,), *block.shape), recipe=recipe),
        family,
        Penalty(0.0, factor, standardize=False),
        design.n_threads,
    )
    parts = [
        Solutions(columns, rotated.to_user(columns, coef), loss, excess)
        for columns, coef, loss, excess in Solver(rotated).follow(lams, tolerance)
    ]
    found = joined(parts, design.intercept)
    coef = np.zeros((len(lams), start + block.shape[1], objective.loss.n_outputs))
    coef[:, found.columns] = found.coef
    coef[:, :start] -= objective.level
    return Solutions(np.arange(coef.shape[1]), coef, found.loss, found.excess)
