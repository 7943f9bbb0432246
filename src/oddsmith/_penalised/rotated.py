"""Ridge with more columns than rows, as an equivalent problem with one column for each row.

The solution lies in the span of the rows, and the penalty is the same in any rotation.
"""

from __future__ import annotations

import numpy as np

from oddsmith._families import Family
from oddsmith._input import Recipe, take_columns, to_dense
from oddsmith._kernels.ridge import Wide
from oddsmith._matrix import Floats, Matrix
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._penalised.solutions import Solutions, joined
from oddsmith._penalised.solver import Solver

_DAMPING = 1e-14  # Relative to the largest eigenvalue. It keeps every pivot above rounding.


def row_space(objective: Objective) -> Wide:
    design, loss, level = objective.design, objective.loss, objective.level
    return Wide(design, loss, objective.table, objective.shrunk, objective.mean, level)


class Rotated:
    """The solver gets the unpenalised columns, and a square root of the rows' products."""

    def __init__(self, objective: Objective, family: Family) -> None:
        self.objective, self.space = objective, (space := row_space(objective))
        problem, design, size = objective.problem, objective.design, space.reduced.size
        self.growth = 1.0
        while True:
            damping = np.array([_DAMPING * space.largest * self.growth])
            self.multipliers, inverse, _ = space.reduced.factor(np.zeros(size), damping)[:, :, 0]
            if not 0 < damping[0] < np.inf or ((inverse > 0) & (inverse < np.inf)).all():
                break
            self.growth *= 10  # The products were rounded at their size before centring.
        self.diagonal = inverse**-0.5
        root = np.diag(self.diagonal)
        root.flat[1 :: size + 1] = self.multipliers[1:] * self.diagonal[:-1]
        free = objective.free[design.intercept :]
        block = np.zeros((design.n_rows, len(free) + size), order="F")
        if len(free):
            dense = to_dense(take_columns(problem.matrix, free - design.intercept))
            block[:, : len(free)] = dense - design.shift[free]
        block[space.rows, len(free) :] = (space.reduced.rotate(root, back=True) / space.roots).T
        recipe = Recipe(design.intercept, block.shape[1], problem.recipe.outcome)
        factor = (np.arange(block.shape[1]) >= len(free)) / objective.loss.total_weight
        self.inner = Objective(
            problem._replace(matrix=Matrix((block,), *block.shape), recipe=recipe),
            family,
            Penalty(0.0, factor, standardize=False),
            design.n_threads,
        )
        self.solver = Solver(self.inner)

    def resolves(self, lam: float) -> bool:
        return self.space.resolves(lam / self.growth)

    def solve(self, lams: Floats, tolerance: float) -> Solutions:
        objective, inner, intercept = self.objective, self.inner, self.space.intercept
        parts = [
            Solutions(columns, inner.to_user(columns, coef), loss, excess)
            for columns, coef, loss, excess in self.solver.follow(lams, tolerance)
        ]
        found, n_free = joined(parts), len(objective.free)
        values = np.zeros((inner.design.n_columns, len(lams), objective.loss.n_outputs))
        values[found.columns] = found.coef.swapaxes(0, 1)
        values[:intercept] -= objective.level
        # Back-substitution through the bidiagonal root.
        combination = values[n_free:].reshape(len(self.diagonal), -1) / self.diagonal[:, None]
        for k in range(len(self.diagonal) - 1, 0, -1):
            combination[k - 1] -= self.multipliers[k] * combination[k]
        slopes = self.space.coefficients(np.ascontiguousarray(combination.T))
        slopes = slopes.reshape(*values.shape[1:], -1)
        kept, free = objective.kept, objective.free
        coef = np.zeros((*values.shape[1:], len(kept)))
        coef[:, :, kept.searchsorted(free)] = values[:n_free].transpose(1, 2, 0)
        coef = objective.to_user(kept, coef)
        places = kept.searchsorted(np.concatenate([free[:intercept], objective.shrunk]))
        coef[:, places] += slopes.swapaxes(1, 2)
        return Solutions(kept, coef, *found[2:])
