"""Improve the best support of each size by swaps, and by moves from the sizes on either side."""

from oddsmith._kernels.subset_surface import CurvedSurface

cimport cython
from libc.math cimport INFINITY, fabs

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.subset_surface cimport Support, Surface, smallest
from oddsmith._kernels.swap_search cimport Moves

cdef enum:
    EXCHANGE = 2
    OVERSHOOT = 2  # Larger sizes are searched too, since they lead back to better supports.


@cython.final
cdef class Search:
    """`best[k]` has k predictors. Sizes up to `proven` are known to be the best of all.

    `separated` is the least size at which a support with no finite fit beat those with one.
    """

    cdef readonly Surface surface
    cdef readonly Py_ssize_t proven
    cdef readonly object separated
    cdef readonly double separated_value
    cdef Py_ssize_t limit
    cdef double margin, close_call
    cdef list best
    cdef set unsettled, tried
    cdef set contested  # Sizes at which some swap nearly paid.

    def __init__(self, objective, double l2):
        self.surface = (Surface if objective.loss.quadratic else CurvedSurface)(objective, l2)
        self.best, self.separated_value = [self.surface.null], INFINITY
        self.unsettled, self.tried, self.contested = set(), set(), set()
        self.margin = 1e-13 * fabs(self.surface.null.value)
        self.close_call = min(2e-3 * fabs(self.surface.null.value), 1.0)  # In log-likelihood.

    def reach(self, Py_ssize_t max_size):
        """Search up to a size. The list is shorter if the columns' rank or separation ends it."""
        self.limit = min(max_size + OVERSHOOT, (self.separated or 1 << 62) - 1)
        scanned, self.proven = self.surface.scan(max_size)
        for members in scanned:
            self.offer(members, self.best[0])
        self.unsettled = {size for size in self.unsettled if size >= len(scanned)}
        if self.proven < max_size or not scanned:
            self.unsettled.add(len(self.best) - 1)
            self.settle()
            if max_size in self.contested and max_size < len(self.best):
                self.restart(max_size)
                self.settle()
        return self.best[: max_size + 1]

    cdef settle(self):
        while self.unsettled:
            pool.check_interrupt()
            self.improve(min(self.unsettled))

    cdef improve(self, Py_ssize_t size):
        cdef Support support = self.best[size]
        cdef Moves moves = self.surface.moves(support)
        cdef Py_ssize_t tries = self.surface.tries
        cdef list members = support.columns.tolist()
        if size > self.proven:
            for swapped in self.swaps(support, moves):
                if self.offer(swapped, support):
                    return
            for swapped in self.surface.distant(support):
                if self.offer(swapped, support):
                    return
            for place in smallest(moves.swap, tries > 1 and size > 2):
                if moves.swap[place] < self.close_call:
                    self.contested.add(size)
        self.unsettled.discard(size)
        # Where predictions are inexact, moves that fall a little short are refitted too.
        cdef double benefit = 1 if tries == 1 else 1.1
        for place in smallest(moves.exit, tries if size > self.proven + 1 else 0):
            if not self.beats(support.value + <double>moves.exit[place] / benefit, size - 1):
                break
            self.offer(members[:place] + members[place + 1 :], support)
        for place in smallest(moves.entry, tries):
            if size >= self.limit or not self.beats(
                support.value + <double>moves.entry[place] * benefit, size + 1
            ):
                break
            self.offer([*members, int(moves.columns[place])], support)

    cdef list swaps(self, Support support, Moves moves):
        """Propose supports that differ in one column, likeliest first."""
        proposals = []
        for place in smallest(moves.swap, self.surface.tries):
            if moves.swap[place] < -self.margin:
                members = support.columns.tolist()
                members[int(moves.partner[place])] = int(moves.columns[place])
                proposals.append(members)
        return proposals

    cdef restart(self, Py_ssize_t size):
        """Reach a size by another route, which may end at a better optimum: take the columns that
        are strongest alone, and exchange several at a time (the splicing of Zhu et al., 2020)."""
        cdef Support spliced, support = self.best[0]
        cdef Py_ssize_t count = size
        while count:
            entering, leaving = self.surface.ranked_alone(support, count)
            while count:
                members = [*range(self.surface.n_fixed), *leaving[count:], *entering[:count]]
                spliced = self.surface.fit(sorted(members), support, support.value)
                if spliced.value < support.value - self.margin:
                    support, count = spliced, min(count, <Py_ssize_t>EXCHANGE) * spliced.finite
                    break
                count //= 2
        if len(support.columns) != size + self.surface.n_fixed:
            return
        support = self.descended(support)
        if not self.beats(support.value, size):
            return
        # A column that repeats others can leave at no cost, and must not be counted.
        if not support.finite or self.surface.moves(support).exit.min() > 1e3 * self.margin:
            self.offer(support.columns.tolist(), support)

    cdef Support descended(self, Support support):
        cdef Support swapped
        while support.finite:
            proposals = self.swaps(support, self.surface.moves(support))
            for members in proposals + self.surface.distant(support):
                swapped = self.surface.fit(sorted(members), support, support.value)
                if swapped.value < support.value - self.margin:
                    support = swapped
                    break
            else:
                break
        return support

    cdef bint beats(self, double value, Py_ssize_t size) except -1:
        return size == len(self.best) or value < (<Support>self.best[size]).value - self.margin

    cdef bint offer(self, list members, Support near) except -1:
        """Fit a support, and say whether that changed what is best."""
        cdef tuple columns = tuple(sorted(members))
        cdef Py_ssize_t size = len(members) - self.surface.n_fixed
        if columns in self.tried:
            return False
        self.tried.add(columns)
        cdef double to_beat = self.best[size].value if size < len(self.best) else INFINITY
        cdef Support support = self.surface.fit(columns, near, to_beat)
        if not self.beats(support.value, size):
            return False
        if support.finite:
            self.best[size : size + 1] = [support]
            self.unsettled.add(size)
        else:
            self.separated, self.separated_value, self.limit = size, support.value, size - 1
            del self.best[size:]
            self.unsettled &= set(range(size))
        return True
