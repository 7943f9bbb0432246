"""Tall Gaussian data as its means and cross-products, and those as a small equivalent data set."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oddsmith._input import Problem, Recipe
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._matrix import Floats, Matrix
from oddsmith._penalised.solutions import Solutions, product

# Added to the diagonal, relatively, so that rounding cannot make a pivot negative.
_DAMPING = 1e-14


class Moments(NamedTuple):
    """Of the columns [X y], with any offset taken from y.

    `scatter` holds the weighted cross-products about the means. The means are `origin + mean`:
    in two parts, they keep their digits in a column far from zero.
    """

    weight: float
    origin: Floats
    mean: Floats
    scatter: Floats

    def merged(self, other: Moments | None) -> Moments:
        """Pool two sets of rows. Nothing is subtracted, so nothing cancels."""
        if other is None or not other.weight:
            return self
        if not self.weight:
            return other
        weight = self.weight + other.weight
        gap, share = (other.origin - self.origin) + (other.mean - self.mean), other.weight / weight
        scatter = gap[:, None] * (gap * (self.weight * share))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(weight, self.origin, self.mean + share * gap, scatter)

    def mean_squared_error(self, found: Solutions, intercept: bool, n_threads: int) -> Floats:
        """Score each solution on these rows."""
        start = int(intercept)
        mix = np.zeros((len(found.coef), len(self.mean)))
        mix[:, found.columns[start:] - start], mix[:, -1] = found.coef[:, start:, 0], -1
        bias = np.einsum("lj,j", mix, self.origin) + (found.coef[:, 0, 0] if intercept else 0)
        bias += np.einsum("lj,j", mix, self.mean)
        spread = np.einsum("lj,lj->l", product(mix, self.scatter, n_threads), mix)
        return np.asarray(np.maximum(spread, 0) / self.weight + bias**2)


def cross_products(problem: Problem, n_threads: int) -> tuple[Design, Floats]:
    """Return the design [1 X y] of a Gaussian problem, and its Gram matrix."""
    blocks, n_rows, n_columns = problem.matrix
    y = problem.y if problem.offset is None else problem.y - problem.offset
    matrix = Matrix((*blocks, y[:, None]), n_rows, n_columns + 1)
    design = Design(matrix, True, n_threads, True, problem.weights)
    return design, weighted_gram(design, problem.weights)


def moments_of(problem: Problem, n_threads: int) -> Moments:
    """Summarise a Gaussian problem in one pass. NaN and infinities pass through."""
    design, gram = cross_products(problem, n_threads)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = gram[0, 1:] / (gram[0, 0] or 1)
        scatter = gram[1:, 1:] - mean[:, None] * gram[0, 1:]
    return Moments(float(gram[0, 0]), design.shift[1:], mean, scatter)


def compress(moments: Moments, recipe: Recipe, n_threads: int) -> Problem:
    """Make p + 2 equally weighted rows that have these moments, and so the same Gaussian fits.

    With an intercept the rows are centred: pass their solutions through `restore`.
    """
    size = len(moments.mean)
    damped = moments.scatter / moments.weight
    damped.flat[:: size + 1] = np.maximum(damped.diagonal(), 0) * (1 + _DAMPING)
    root = factor_with_gaps(damped, _DAMPING / 100, n_threads) * np.sqrt(size + 1)
    # A reflection that takes the last axis to the constant vector gives each column mean 0.
    columns, sums = np.empty((size, size + 1)), root.sum(axis=1)
    np.subtract(root, sums[:, None] / (size + 1 - np.sqrt(size + 1)), out=columns[:, :-1])
    columns[:, -1] = sums / np.sqrt(size + 1)
    if not recipe.intercept:
        columns += (moments.origin + moments.mean)[:, None]
    weights = np.full(size + 1, moments.weight / (size + 1))
    matrix = Matrix((columns[:-1].T,), size + 1, size - 1)
    return Problem(matrix, recipe, columns[-1], weights, None, None, None, None, {})


def restore(found: Solutions, moments: Moments, intercept: bool) -> Solutions:
    """Move the intercepts of solutions to `compress`'s rows back to the data's own origin."""
    if not intercept:
        return found
    coef, means = found.coef.copy(), moments.origin + moments.mean
    coef[:, 0, 0] += means[-1] - np.einsum("lj,j", coef[:, 1:, 0], means[found.columns[1:] - 1])
    return Solutions(found.columns, coef, *found[2:])


def is_sound(found: Solutions, moments: Moments, intercept: bool, tolerance: float) -> bool:
    """Whether the losses stand clear of the cross-products' rounding; an exact fit does not."""
    start, squares = int(intercept), moments.scatter.diagonal()
    slopes = found.coef[:, start:, 0]
    terms = np.einsum("lj,j", slopes * slopes, squares[found.columns[start:] - start])
    return bool((_DAMPING * (terms + squares[-1]) <= tolerance * found.loss).all())
