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
from oddsmith._matrix import Floats, Indices
from oddsmith._selection.scope import Scope

_CHAIN = 32  # Fits that follow on from one another; fixed, so that threads change nothing.


class Refits:
    """Offers what `Sweeps` does, for any family and any columns."""

    def __init__(self, scope: Scope, family: Family, n_threads: int) -> None:
        self.scope, self.n_threads, self.current = scope, n_threads, 0
        self.target = family.target(scope.problem)
        self.null = np.zeros((self.target.loss.n_outputs, len(scope.recipe.names)))
        if scope.recipe.intercept:
            self.null[:, 0] = self.target.start
        self.coef = self.null

    def move_to(self, terms: int) -> tuple[float, int]:
        value, rank, self.coef = self._fit(terms, self.coef, self.n_threads)
        self.current = terms
        return value, rank

    def neighbours(self, changes: list[int]) -> tuple[Floats, Indices]:
        return self._chains([[self.current ^ 1 << term] for term in changes])

    def all_models(self) -> tuple[Indices, Floats, Indices]:
        scope = self.scope
        models, free = scope.all_models(), scope.members(scope.everything & ~scope.kept)
        packed = [sum((terms >> t & 1) << k for k, t in enumerate(free)) for terms in models]
        chains = [models[at : at + _CHAIN] for at in range(0, len(models), _CHAIN)]
        return np.array(packed, np.intp), *self._chains(chains)

    def _chains(self, chains: list[list[int]]) -> tuple[Floats, Indices]:
        def follow(chain: list[int]) -> list[tuple[float, int]]:
            coef, results = self.coef, []
            for terms in chain:
                value, rank, coef = self._fit(terms, coef, 1)
                results.append((value, rank))
            return results

        values, ranks = np.concatenate(parallel_map(follow, chains, self.n_threads)).T
        return values, ranks.astype(np.intp)

    def _fit(self, terms: int, start: Floats, n_threads: int) -> tuple[float, int, Floats]:
        """Return the loss, the rank, and a start for the next fit."""
        problem, loss, intercept = self.scope.problem, self.target.loss, self.scope.recipe.intercept
        columns = self.scope.columns(terms)
        active = np.concatenate([np.ones(int(intercept), np.bool_), columns])
        size = int(np.count_nonzero(active))
        if not size:
            return loss.derivatives(np.zeros((loss.n_outputs, loss.n_rows)))[0], 0, self.null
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
            self.scope.narrowed(terms),
            self.target,
            firth=False,
            want_root=False,
            n_threads=n_threads,
        )
        return found.value, found.coef.size, self.null
