"""Improve the best support of each size by swaps, and by moves from the sizes on either side."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oddsmith._penalised.objective import Objective
from oddsmith._subsets.surface import CurvedSurface, Moves, Support, Surface, smallest

_EXCHANGE = 2
_OVERSHOOT = 2  # Larger sizes are searched too, since they lead back to better supports.


class Search:
    """`best[k]` has k predictors. Sizes up to `proven` are known to be the best of all.

    `separated` is the least size at which a support with no finite fit beat those with one.
    """

    def __init__(self, objective: Objective, l2: float) -> None:
        self.surface = (Surface if objective.loss.quadratic else CurvedSurface)(objective, l2)
        self.best = [self.surface.null]
        self.margin = 1e-13 * abs(self.surface.null.value)
        self.proven = self.limit = 0
        self.separated: int | None = None
        self.separated_value = math.inf
        self.unsettled: set[int] = set()
        self.tried: set[tuple[int, ...]] = set()
        self.contested: set[int] = set()  # Sizes at which some swap nearly paid.
        self.close_call = min(2e-3 * abs(self.surface.null.value), 1.0)  # In log-likelihood.

    def reach(self, max_size: int) -> list[Support]:
        """Search up to a size. The list is shorter if the columns' rank or separation ends it."""
        self.limit = min(max_size + _OVERSHOOT, (self.separated or 1 << 62) - 1)
        scanned, self.proven = self.surface.scan(self.limit)
        for columns in scanned:
            self._offer(columns.tolist(), self.best[0])
        self.unsettled = {size for size in self.unsettled if size >= len(scanned)}
        if self.proven < max_size or not scanned:
            self.unsettled.add(len(self.best) - 1)
            self._settle()
            if max_size in self.contested and max_size < len(self.best):
                self._restart(max_size)
                self._settle()
        return self.best[: max_size + 1]

    def _settle(self) -> None:
        while self.unsettled:
            self._improve(min(self.unsettled))

    def _improve(self, size: int) -> None:
        support, tries = self.best[size], self.surface.tries
        moves, members = self.surface.moves(support), support.columns.tolist()
        if size > self.proven:
            for columns in self._swaps(support, moves):
                if self._offer(columns, support):
                    return
            if tries > 1 and size > 2 and moves.swap.min() < self.close_call:
                self.contested.add(size)
        self.unsettled.discard(size)
        # Where predictions are inexact, moves that fall a little short are refitted too.
        benefit = 1 if tries == 1 else 1.1
        for place in smallest(moves.exit, tries) if size > self.proven + 1 else ():
            if not self._beats(support.value + moves.exit[place] / benefit, size - 1):
                break
            self._offer(members[:place] + members[place + 1 :], support)
        for place in smallest(moves.entry, tries):
            promise = support.value + moves.entry[place] * benefit
            if size >= self.limit or not self._beats(promise, size + 1):
                break
            self._offer([*members, int(moves.columns[place])], support)

    def _swaps(self, support: Support, moves: Moves) -> Iterator[list[int]]:
        """Propose supports of the same size, likeliest first."""
        for place in smallest(moves.swap, self.surface.tries):
            if moves.swap[place] < -self.margin:
                columns = support.columns.tolist()
                columns[int(moves.partner[place])] = int(moves.columns[place])
                yield columns
        for far in self.surface.distant(support):
            yield far.tolist()

    def _restart(self, size: int) -> None:
        """Reach a size by another route, which may end at a better optimum: take the columns that
        are strongest alone, and exchange several at a time (the splicing of Zhu et al., 2020)."""
        surface, support, count = self.surface, self.best[0], size
        while count:
            entering, leaving = surface.ranked_alone(support, count)
            while count:
                kept = leaving[count:] + support.columns[: surface.n_fixed].tolist()
                columns = np.sort(kept + entering[:count])
                spliced = surface.fit(columns, support, support.value)
                if spliced.value < support.value - self.margin:
                    support, count = spliced, min(count, _EXCHANGE) * spliced.finite
                    break
                count //= 2
        if len(support.columns) != len(self.best[size].columns):
            return
        support = self._descended(support)
        if not self._beats(support.value, size):
            return
        # A column that repeats others can leave at no cost, and must not be counted.
        if not support.finite or surface.moves(support).exit.min() > 1e3 * self.margin:
            self._offer(support.columns.tolist(), support)

    def _descended(self, support: Support) -> Support:
        while support.finite:
            for columns in self._swaps(support, self.surface.moves(support)):
                swapped = self.surface.fit(np.sort(columns), support, support.value)
                if swapped.value < support.value - self.margin:
                    support = swapped
                    break
            else:
                break
        return support

    def _beats(self, value: float, size: int) -> bool:
        return size == len(self.best) or value < self.best[size].value - self.margin

    def _offer(self, members: list[int], near: Support) -> bool:
        """Fit a support, and say whether that changed what is best."""
        columns, size = tuple(sorted(members)), len(members) - self.surface.n_fixed
        if columns in self.tried:
            return False
        self.tried.add(columns)
        to_beat = self.best[size].value if size < len(self.best) else math.inf
        support = self.surface.fit(np.array(columns, np.intp), near, to_beat)
        if not self._beats(support.value, size):
            return False
        if support.finite:
            self.best[size : size + 1] = [support]
            self.unsettled.add(size)
        else:
            self.separated, self.separated_value, self.limit = size, support.value, size - 1
            del self.best[size:]
            self.unsettled &= set(range(size))
        return True
