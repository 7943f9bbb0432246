"""Least squares on any subset of terms, by sweeping the Gram matrix of [X y].

Its last entry is then the residual.
"""

import numpy as np

from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.subset_bounds import Tree
from oddsmith._kernels.term_sets import members

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, isfinite, sqrt

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

cdef double LEAST_PIVOT = 1e-6  # Below this, cross-products lose the digits that tell models apart.


cdef void sweep_one(double* gram, Py_ssize_t size, Py_ssize_t j) noexcept nogil:
    cdef double* row = gram + j * size
    cdef double share, pivot = row[j]
    cdef Py_ssize_t i, k
    for i in range(size):
        share = row[i] / pivot
        for k in range(size if i != j else 0):
            gram[i * size + k] -= share * row[k]
    for i in range(size):
        row[i] = gram[i * size + j] = row[i] / fabs(pivot)
    row[j] = -1 / pivot


def sweeps_of(scope, cnp.ndarray products, cnp.ndarray origin, bint intercept, int n_threads):
    """`products` is the Gram matrix of [1 X y] less `origin`.

    Return None if a column is constant or not finite, or the columns are too nearly dependent.
    """
    cdef Py_ssize_t i, j, step = len(origin), size = step - 1
    result, work = np.empty((size, size)), np.empty(2 * size)
    cdef const double* sums = doubles(products, step * step) + 1
    cdef const double* shift = doubles(origin, step) + 1
    cdef double* gram = doubles(result, size * size)
    cdef double* lengths = doubles(work, 2 * size)
    cdef double* means = lengths + size
    cdef double weight = (sums - 1)[0], share = 0 if intercept else weight
    cdef bint is_sound = True
    with nogil:
        for i in range(size):
            for j in range(size):
                gram[i * size + j] = sums[(i + 1) * step + j] - sums[i] / weight * sums[j]
            means[i] = sums[i] / weight + shift[i]
            # A column that is constant but for rounding must not be scaled up into a real one.
            is_sound &= gram[i * size + i] > 1e-20 * weight * means[i] * means[i]
            lengths[i] = sqrt(gram[i * size + i] + share * means[i] * means[i])
        for i in range(size):
            for j in range(size):
                gram[i * size + j] += share * means[i] * means[j]
                gram[i * size + j] = gram[i * size + j] / lengths[j] / lengths[i]
                is_sound &= isfinite(gram[i * size + j]) != 0
    if is_sound and all(factor_with_gaps(result, LEAST_PIVOT, n_threads).diagonal().tolist()):
        return Sweeps(scope, result, lengths[size - 1] ** 2 / 2, intercept)
    return None


@cython.final
cdef class Sweeps:
    """The matrix with the terms in `current` swept. Its residuals are shares of `null_loss`."""

    cdef readonly double null_loss
    cdef object scope, current, matrix
    cdef tuple spans
    cdef double* gram
    cdef Py_ssize_t size, rank

    def __init__(self, scope, cnp.ndarray matrix not None, double null_loss, bint intercept):
        self.scope, self.spans, self.matrix, self.size = scope, scope.spans, matrix, len(matrix)
        self.gram = doubles(matrix, self.size * self.size)
        self.null_loss, self.current, self.rank = null_loss, 0, intercept
        for span in self.spans:
            if not 0 <= span.start < span.stop < self.size:
                raise ValueError("the terms do not match the matrix")

    cdef Py_ssize_t rank_after(self, term) except -1:
        return self.rank + len(self.spans[term]) * (-1 if self.current >> term & 1 else 1)

    def move_to(self, terms):
        """Return that model's loss and rank."""
        cdef Py_ssize_t column
        for term in members(terms ^ self.current):
            self.rank = self.rank_after(term)
            for column in self.spans[term]:
                with nogil:
                    sweep_one(self.gram, self.size, column)
        self.current = terms
        return self.null_loss * self.gram[self.size * self.size - 1], self.rank

    def neighbours(self, list changes):
        """Return the losses and ranks with each of these terms added or dropped."""
        cdef Py_ssize_t i, k, first, width = 1, size = self.size
        for term in changes:
            width = max(width, len(self.spans[term]) + 1)
        losses, work = [], np.empty(width * width)
        cdef double* block = doubles(work, width * width)
        for term in changes:
            first, width = self.spans[term].start, len(self.spans[term]) + 1
            for i in range(width):
                for k in range(width):
                    block[i * width + k] = self.gram[
                        (first + i if i < width - 1 else size - 1) * size
                        + (first + k if k < width - 1 else size - 1)
                    ]
            for i in range(width - 1):
                sweep_one(block, width, i)
            losses.append(self.null_loss * block[width * width - 1])
        return losses, [self.rank_after(term) for term in changes]

    def leading_models(self, list free, criterion, n_best):
        """Find the best models overall and of each size.

        Return them among a few others, and how many models were scored.
        """
        self.move_to(self.scope.everything)
        by_loss = sorted(zip(self.neighbours(free)[0], free), reverse=True)
        terms = [term for _, term in by_loss]
        spans, needs = [self.spans[term] for term in terms], []
        for term in terms:
            need = self.scope.needs[term]
            needs.append(need and sum([1 << k for k, t in enumerate(terms) if need >> t & 1]))
        least_rank = self.rank - sum(map(len, spans))
        charges = criterion.charges(least_rank, self.rank)
        tree = Tree(self.matrix, spans, needs, charges, min(n_best, <object>1 << len(free)))
        bits = [1 << term for term in terms]
        return tree.search(self.scope.kept, bits, self.null_loss, least_rank), tree.n_scored
