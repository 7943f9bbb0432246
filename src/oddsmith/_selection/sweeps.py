"""Least squares on any subset of terms, from one Gram matrix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._matrix import Floats, Indices
from oddsmith._penalised.compress import moments_of
from oddsmith._selection.scope import Scope

_LEAST_PIVOT = 1e-6  # Below this, cross-products lose the digits that tell models apart.
_MAX_COLUMNS = 3000
_BATCH = 2**16


class Sweeps:
    """The Gram matrix of [X y], with the columns of the terms in `current` swept."""

    def __init__(self, scope: Scope, gram: Floats, unit: float) -> None:
        self.scope, self.gram, self.unit, self.current = scope, gram, unit, 0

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
        gram = self.gram
        for term in self.scope.members(terms ^ self.current):
            for j in self.scope.spans[term]:
                pivot, row = gram[j, j], gram[j].copy()
                gram -= np.outer(row, row / pivot)
                gram[j] = gram[:, j] = row / abs(pivot)
                gram[j, j] = -1 / pivot
        self.current = terms
        self.rank = int(self.scope.columns(terms).sum()) + self.scope.recipe.intercept
        return self.unit * gram[-1, -1], self.rank

    def neighbours(self, changes: list[int]) -> tuple[Floats, Indices]:
        """Return the losses and ranks with each of these terms added or dropped."""
        gram, spans = self.gram, [self.scope.spans[term] for term in changes]
        first = [span.start for span in spans]
        gains = gram[-1, first] ** 2 / gram[first, first]
        for at, span in enumerate(spans):
            if len(span) > 1:
                part = slice(span.start, span.stop)
                gains[at] = gram[-1, part] @ np.linalg.solve(gram[part, part], gram[-1, part])
        steps = [self.scope.widths[t] * (-1 if self.current >> t & 1 else 1) for t in changes]
        return self.unit * (gram[-1, -1] - gains), self.rank + np.array(steps, np.intp)

    def all_models(self) -> tuple[Indices, Floats, Indices]:
        """Return every model's free terms (a bit for each, in order), its loss and its rank."""
        scope = self.scope
        rank = self.move_to(scope.kept)[1]
        free = scope.members(scope.everything & ~scope.kept)
        left = np.append(~scope.columns(scope.kept), True)
        steps = [
            (
                scope.widths[term],
                sum(1 << k for k, t in enumerate(free) if scope.needs[term] >> t & 1),
            )
            for term in free
        ]
        start = self.gram[np.ix_(left, left)][..., None]
        leaves = _branch(start, np.zeros(1, np.intp), np.array([rank]), steps, 0)
        models, sums, ranks = map(np.concatenate, zip(*leaves, strict=True))
        return models, self.unit * sums, ranks


def _branch(
    grams: Floats, models: Indices, ranks: Indices, steps: list[tuple[int, int]], at: int
) -> Iterator[tuple[Indices, Floats, Indices]]:
    """Decide a term for a batch of models, each with the Gram matrix of what it leaves unexplained.

    The batch doubles as the matrices shrink, so a model costs a handful of operations.
    """
    if at == len(steps):
        yield models, grams[0, 0], ranks
        return
    width, needs = steps[at]
    allowed = np.flatnonzero(models & needs == needs) if needs else slice(None)
    taken = grams[..., allowed]
    for _ in range(width):
        taken = taken[1:, 1:] - taken[1:, :1] * (taken[:1, 1:] / taken[0, 0])
    without = grams[width:, width:], models, ranks
    within = taken, models[allowed] | 1 << at, ranks[allowed] + width
    if grams.size > _BATCH:
        yield from _branch(*without, steps, at + 1)
        yield from _branch(*within, steps, at + 1)
    else:
        both: list[Any] = [np.concatenate(p, axis=-1) for p in zip(without, within, strict=True)]
        yield from _branch(both[0], both[1], both[2], steps, at + 1)
