"""One set of training rows, its search for subsets, and what that finds in the user's units."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._errors import ConvergenceError, require_memory
from oddsmith._families import Family
from oddsmith._input import Problem
from oddsmith._kernels.subset_search import Search
from oddsmith._kernels.subset_surface import Support, side_by_side
from oddsmith._matrix import Floats, Indices
from oddsmith._model import Model
from oddsmith._options import read_flag, read_number
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.penalty import Penalty
from oddsmith._results import read_only
from oddsmith._subsets.results import SubsetPath

_DEFAULT_SIZE = 30


def separation_message(size: int | None) -> str:
    return (
        f"a subset of size {size} separates the data, so its coefficients have no finite "
        "estimate; a ridge term such as l2=1e-3 gives them one"
    )


def read_ridge(l2: Any, standardize: Any) -> tuple[float, Penalty]:
    l2 = read_number(l2, "l2", 0, np.inf)
    return l2, Penalty(0.0, standardize=read_flag(standardize, "standardize"))


class Job:
    """`largest` bounds the size of a subset with independent columns."""

    def __init__(
        self, problem: Problem, family: Family, ridge: tuple[float, Penalty], n_threads: int
    ) -> None:
        self.problem, self.family, (self.l2, penalty) = problem, family, ridge
        self.objective = Objective(problem, family, penalty, n_threads)
        self.search = Search(self.objective, self.l2)
        weights, intercept = self.objective.loss.row_weights, problem.recipe.intercept
        n_rows = len(problem.y) if weights is None else int(np.count_nonzero(weights))
        self.n_usable = len(self.objective.kept) - intercept
        self.largest = self.n_usable if self.l2 else min(self.n_usable, n_rows - intercept)
        self.default_size = min(self.largest, _DEFAULT_SIZE, n_rows // 2)

    def is_separated(self, size: int) -> bool:
        return self.search.separated is not None and self.search.separated <= size

    def reach(self, max_size: int) -> list[Support]:
        max_size = min(max_size, self.largest)
        require_memory(16.0 * max_size * self.objective.design.n_columns, f"size {max_size:,}")
        return self.search.reach(max_size)

    def coefficients(self, supports: list[Support]) -> tuple[Indices, Floats]:
        """Return the columns that any support uses, and a row of coefficients for each."""
        columns, coef = side_by_side(supports)
        return columns, self.objective.to_user(columns, coef)[:, :, 0]

    def model(self, size: int) -> Model:
        available = self.largest
        if size <= available:
            supports = self.reach(size)
            if self.is_separated(size):
                raise ConvergenceError(separation_message(self.search.separated))
            available = len(supports) - 1
        if available < size:
            raise ValueError(
                f"size is {size}, but only {available} predictors are linearly independent"
            )
        best, coef = self._polished(supports[size]), np.zeros(self.objective.design.n_columns)
        coef[best.columns] = self.objective.to_user(best.columns, best.coef[None, None])[0, :, 0]
        return Model(read_only(coef), self.problem.recipe, self.family)

    def path(self, max_size: int) -> SubsetPath:
        supports = [self._polished(support) for support in self.reach(max_size)]
        loss = values = np.array([support.value for support in supports])
        if self.l2:
            ridge = self.search.surface.ridge
            loss = values - [(ridge[each.columns] * each.coef**2).sum() / 2 for each in supports]
        proven = self.search.proven if self.n_usable > 1 else 1
        columns, coef = self.coefficients(supports)
        return SubsetPath(
            self.problem.recipe,
            self.l2,
            read_only(2 * np.maximum(loss - self.family.floor(self.problem), 0)),
            read_only(values / self.objective.loss.total_weight),
            read_only(np.arange(len(supports)) <= proven),
            self.family,
            read_only(columns),
            read_only(coef),
        )

    def priced_size(self, lam: float) -> int:
        """Search on until the best size is well inside the range, or no larger one could win."""
        limit, total = 4, self.objective.loss.total_weight
        floor = self.family.floor(self.problem) / total
        while True:
            costs = [each.value / total + lam * k for k, each in enumerate(self.reach(limit))]
            size = costs.index(min(costs))
            if floor + lam * len(costs) >= costs[size]:
                return size
            if self.is_separated(limit):
                if self.search.separated_value / total + lam * len(costs) < costs[size]:
                    raise ConvergenceError(separation_message(self.search.separated))
                return size
            if len(costs) <= limit or limit >= max(2 * size, size + 20):
                return size
            limit = min(2 * limit, max(2 * size, size + 20))

    def _polished(self, support: Support) -> Support:
        """A Gaussian search fits from the Gram matrix, which loses a few digits."""
        return self.search.surface.polish(support) if self.objective.loss.quadratic else support
