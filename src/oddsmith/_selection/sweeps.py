"""Least squares on any subset of terms, from one Gram matrix."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.subset_bounds import Tree
from oddsmith._kernels.subset_sweeps import correlations, residuals_after, sweep
from oddsmith._matrix import Floats
from oddsmith._penalised.compress import moments_of
from oddsmith._selection.scope import Candidate, Scope

_LEAST_PIVOT = 1e-6  # Below this, cross-products lose the digits that tell models apart.
_MAX_COLUMNS = 3000


class Sweeps:
    """The Gram matrix of [X y], with the columns of the terms in `current` swept.

    Its residuals are shares of `null_loss`.
    """

    def __init__(self, scope: Scope, gram: Floats, null_loss: float) -> None:
        self.scope, self.gram, self.null_loss, self.current = scope, gram, null_loss, 0
        self.rank = int(scope.recipe.intercept)

    @staticmethod
    def of(scope: Scope, n_threads: int) -> Sweeps | None:
        """Return None if the columns, or they and y, are too nearly dependent."""
        problem = scope.problem
        if problem.matrix.n_columns >= min(problem.matrix.n_rows, _MAX_COLUMNS):
            return None
        moments = moments_of(problem, n_threads)
        means = moments.mean + moments.origin
        if not (
            found := correlations(moments.scatter, means, moments.weight, scope.recipe.intercept)
        ):
            return None
        gram, squares = found
        pivots = factor_with_gaps(gram, _LEAST_PIVOT, n_threads).diagonal()
        return Sweeps(scope, gram, squares / 2) if np.count_nonzero(pivots) == len(gram) else None

    def move_to(self, terms: int) -> tuple[float, int]:
        """Return that model's loss and rank."""
        changed = self.scope.members(terms ^ self.current)
        sweep(self.gram, [self.scope.spans[term] for term in changed])
        self.rank += sum(self._steps(changed))
        self.current = terms
        return self.null_loss * self.gram.item(-1), self.rank

    def neighbours(self, changes: list[int]) -> tuple[list[float], list[int]]:
        """Return the losses and ranks with each of these terms added or dropped."""
        return self._losses(changes), [self.rank + step for step in self._steps(changes)]

    def _losses(self, changes: list[int]) -> list[float]:
        return residuals_after(self.gram, [self.scope.spans[t] for t in changes], self.null_loss)

    def _steps(self, changes: list[int]) -> list[int]:
        return [self.scope.widths[t] * (-1 if self.current >> t & 1 else 1) for t in changes]

    def leading_models(
        self, free: list[int], penalty: Callable[[int], float], n_best: int
    ) -> tuple[list[Candidate], int]:
        """Find the best models overall and of each size, by log(loss) + penalty(rank).

        Returns them among a few others, and how many models were scored.
        """
        scope = self.scope
        whole_rank = self.move_to(scope.everything)[1]
        terms = [term for _, term in sorted(zip(self._losses(free), free, strict=True))][::-1]
        spans = [scope.spans[term] for term in terms]
        needs = [
            need and sum(1 << k for k, t in enumerate(terms) if need >> t & 1)
            for need in map(scope.needs.__getitem__, terms)
        ]
        least_rank = whole_rank - sum(map(len, spans))
        penalties = list(map(penalty, range(least_rank, whole_rank + 1)))
        least = min(penalties[0], 1e300)
        charge = [math.exp(min(each - least, 600)) for each in penalties]
        tree = Tree(self.gram, spans, needs, charge, min(n_best, 2 ** len(free)))
        found = tree.search(scope.kept, [1 << term for term in terms], self.null_loss, least_rank)
        return found, tree.n_scored
