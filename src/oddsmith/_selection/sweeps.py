"""Least squares on any subset of terms, from one Gram matrix."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.subset_bounds import Tree
from oddsmith._kernels.subset_sweeps import residuals_after, sweep
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.compress import moments_of
from oddsmith._selection.scope import Scope

_LEAST_PIVOT = 1e-6  # Below this, cross-products lose the digits that tell models apart.
_MAX_COLUMNS = 3000


class Sweeps:
    """The Gram matrix of [X y], with the columns of the terms in `current` swept."""

    def __init__(self, scope: Scope, gram: Floats, unit: float) -> None:
        self.scope, self.gram, self.unit, self.current = scope, gram, unit, 0
        self.rank = int(scope.recipe.intercept)

    @staticmethod
    def of(scope: Scope, n_threads: int) -> Sweeps | None:
        """Return None if the columns, or they and y, are too nearly dependent."""
        problem = scope.problem
        if problem.matrix.n_columns >= min(problem.matrix.n_rows, _MAX_COLUMNS):
            return None
        moments = moments_of(problem, n_threads)
        mean = moments.mean + moments.origin
        gram = moments.scatter
        with np.errstate(all="ignore"):
            # A column that is constant but for rounding must not be scaled up into a real one.
            varies = gram.diagonal() > 1e-20 * moments.weight * mean**2
            if not scope.recipe.intercept:
                gram = gram + moments.weight * np.outer(mean, mean)
            lengths = np.sqrt(gram.diagonal())
            gram = gram / lengths / lengths[:, None]
        if not (varies.all() and np.isfinite(gram).all()):
            return None
        if not factor_with_gaps(gram, _LEAST_PIVOT, n_threads).diagonal().all():
            return None
        return Sweeps(scope, gram, float(lengths[-1]) ** 2 / 2)

    def move_to(self, terms: int) -> tuple[float, int]:
        """Return that model's loss and rank."""
        changed = self.scope.members(terms ^ self.current)
        sweep(self.gram, [self.scope.spans[term] for term in changed])
        self.rank += sum(self._steps(changed))
        self.current = terms
        return self.unit * self.gram.item(-1), self.rank

    def neighbours(self, changes: list[int]) -> tuple[Floats, Indices]:
        """Return the losses and ranks with each of these terms added or dropped."""
        residuals = residuals_after(self.gram, [self.scope.spans[term] for term in changes])
        ranks = [self.rank + step for step in self._steps(changes)]
        return self.unit * residuals, np.array(ranks, np.intp)

    def _steps(self, changes: list[int]) -> list[int]:
        return [self.scope.widths[t] * (-1 if self.current >> t & 1 else 1) for t in changes]

    def leading_models(
        self, penalty: Callable[[Indices], Floats], n_best: int
    ) -> tuple[Indices, Floats, Indices, int]:
        """Find the best models overall and of each size, by log(loss) + penalty(rank).

        Returns their free terms (a bit for each, in order), losses and ranks, among those of a few
        others, and how many models were scored.
        """
        scope = self.scope
        free = scope.members(scope.everything & ~scope.kept)
        whole_rank = self.move_to(scope.everything)[1]
        order = np.argsort(-self.neighbours(free)[0]).tolist() if free else []
        terms = [free[at] for at in order]
        columns = [*(j for term in terms for j in scope.spans[term]), -1]
        swept = self.gram.take(columns, 0).take(columns, 1)
        swept[:-1, :-1] *= -1
        needs = [
            need and sum(1 << k for k, t in enumerate(terms) if need >> t & 1)
            for need in map(scope.needs.__getitem__, terms)
        ]
        ranks = np.arange(whole_rank - len(columns) + 1, whole_rank + 1)
        charge = penalty(ranks)
        tree = Tree(
            swept,
            [scope.widths[term] for term in terms],
            np.array(needs, np.intp),
            np.exp(np.minimum(charge - min(charge[0], 1e300), 600)),
            min(n_best, 2 ** len(free)),
        )
        found, extra_ranks, residuals = tree.search()
        models = (found[:, None] >> np.arange(len(order)) & 1) @ (1 << np.array(order, np.intp))
        return models, self.unit * residuals, ranks[extra_ranks], tree.n_scored
