"""Maximum likelihood on any subset of terms, each fit starting from a neighbour's."""

from __future__ import annotations

import numpy as np

from oddsmith._families import Family
from oddsmith._glm.estimate import estimate
from oddsmith._input import take_columns
from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.newton import Newton, Status
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats
from oddsmith._selection.scope import Candidate, Scope

_CHAIN = 32  # Fits that follow on from one another; fixed, so that threads change nothing.


class Refits:
    """Offers what `Sweeps` does, for any family and any columns.

    `null_loss` is that of linear predictors of zero.
    """

    def __init__(self, scope: Scope, family: Family, n_threads: int) -> None:
        self.scope, self.n_threads, self.current = scope, n_threads, 0
        self.target = family.target(scope.problem)
        self.null = np.zeros((self.target.loss.n_outputs, len(scope.recipe.names)))
        if scope.recipe.intercept:
            self.null[:, 0] = self.target.start
        self.coef, loss = self.null, self.target.loss
        self.null_loss = loss.derivatives(np.zeros((loss.n_outputs, loss.n_rows)))[0]

    def move_to(self, terms: int) -> tuple[float, int]:
        value, rank, self.coef = self._fit(terms, self.coef, self.n_threads)
        self.current = terms
        return value, rank

    def neighbours(self, changes: list[int]) -> tuple[list[float], list[int]]:
        found = self._chains([[self.current ^ 1 << term] for term in changes])
        return [value for _, value, _ in found], [rank for _, _, rank in found]

    def all_models(self) -> list[Candidate]:
        models = self.scope.all_models()
        return self._chains([models[at : at + _CHAIN] for at in range(0, len(models), _CHAIN)])

    def _chains(self, chains: list[list[int]]) -> list[Candidate]:
        def follow(chain: list[int]) -> list[Candidate]:
            coef, results = self.coef, []
            for terms in chain:
                value, rank, coef = self._fit(terms, coef, 1)
                results.append((terms, value, rank))
            return results

        return [model for found in parallel_map(follow, chains, self.n_threads) for model in found]

    def _fit(self, terms: int, start: Floats, n_threads: int) -> tuple[float, int, Floats]:
        """Return the loss, the rank, and a start for the next fit."""
        problem, loss, intercept = self.scope.problem, self.target.loss, self.scope.recipe.intercept
        columns = self.scope.columns(terms)
        active, size = np.zeros(start.shape[1], np.bool_), len(columns) + intercept
        active[:intercept] = active[intercept:][columns] = True
        if not size:
            return self.null_loss, 0, self.null
        # Freezing saves a copy, but pays for the columns that are left out in every pass.
        freezes = 3 * size >= 2 * len(active)
        matrix = problem.matrix if freezes else take_columns(problem.matrix, columns)
        coef = start * active if freezes else start.compress(active, axis=1)
        design = Design(matrix, intercept, n_threads, True, loss.row_weights)
        frozen = np.tile(~active, loss.n_outputs) if freezes else None
        newton = Newton(Likelihood(design, loss), coef, frozen)
        if newton.minimise(want_hessian=False) == Status.CONVERGED:
            whole = np.zeros_like(start)
            whole[:, slice(None) if freezes else active] = coef
            return newton.value, size * loss.n_outputs, whole
        # Aliased, ill-conditioned or separated.
        found = estimate(
            self.scope.narrowed(terms, columns),
            self.target,
            firth=False,
            want_root=False,
            n_threads=n_threads,
        )
        return found.value, found.coef.size, self.null
