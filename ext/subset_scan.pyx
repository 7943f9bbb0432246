"""The best of all subsets of a quadratic's columns, up to a size, by eliminating one at a time.

What all of the later columns gain together bounds what any of them can, which rules most out.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport doubles, indices

cnp.import_array()

cdef double DEPENDENT = 1e-11
cdef double TIE = 1 + 1e-14  # Of subsets that only rounding tells apart, the first is kept.

# A level's matrix has what the chosen columns leave of the Hessian's upper triangle, then a row
# for the pull and one for the bounds.
cdef struct Scan:
    Py_ssize_t n_columns, depth, n_fixed, least
    double* squares  # The Hessian's own diagonal.
    double* best
    Py_ssize_t* subsets  # The best of each size, in rows of `depth`.
    Py_ssize_t* chosen


cdef void bound_gains(const Scan* scan, Py_ssize_t first, double* matrix) noexcept nogil:
    """Bound the gain from the columns from each one on. The next level's matrix is overwritten."""
    cdef Py_ssize_t i, j, k, n = scan.n_columns
    cdef double* rest = matrix + n * (n + 2)
    cdef double* pull = rest + n * n
    cdef double* column = pull + n
    cdef double share, gain = 0
    memcpy(rest + first * n, matrix + first * n, (n + 1 - first) * n * sizeof(double))
    for j in range(n - 1, first - 1, -1):
        if not rest[j * n + j] > 1e-6 * scan.squares[j]:  # Too few digits are left to trust.
            gain = INFINITY
        if gain < INFINITY:
            gain += 0.5 * pull[j] * pull[j] / rest[j * n + j]
            for i in range(first, j):
                column[i] = rest[i * n + j]
            for i in range(first, j):
                share = column[i] / rest[j * n + j]
                pull[i] -= share * pull[j]
                for k in range(i, j):
                    rest[i * n + k] -= share * column[k]
        matrix[n * (n + 1) + j] = gain * (1 + 1e-8)


cdef inline void record(Scan* scan, Py_ssize_t level, Py_ssize_t j, double fall) noexcept nogil:
    scan.chosen[level] = j
    if fall > scan.best[level] * TIE:
        scan.best[level] = fall
        memcpy(scan.subsets + level * scan.depth, scan.chosen, (level + 1) * sizeof(Py_ssize_t))


cdef void visit(
    Scan* scan, Py_ssize_t level, Py_ssize_t depth, Py_ssize_t first, double fall, double* matrix
) noexcept nogil:
    """Add each column from `first` on, and then later ones, up to `depth` in all."""
    cdef Py_ssize_t i, j, k, n = scan.n_columns
    cdef double* pull = matrix + n * n
    cdef double* inner = pull + 2 * n
    cdef double inverse, total, share, rest, left
    cdef bint bounded = level >= scan.n_fixed and depth - level > 2
    if bounded:
        bound_gains(scan, first, matrix)
    for j in range(first, first + 1 if level < scan.n_fixed else n):
        while bounded and depth > level and fall + pull[n + j] < scan.best[depth - 1]:
            depth -= 1
        if depth <= level or min(depth, level + n - j) < scan.least:
            return
        if not matrix[j * n + j] > DEPENDENT * scan.squares[j]:
            continue
        inverse = 1 / matrix[j * n + j]
        total = fall + 0.5 * pull[j] * pull[j] * inverse
        record(scan, level, j, total)
        if level + 2 == depth:
            for i in range(j + 1, n):
                share = matrix[j * n + i] * inverse
                left = pull[i] - share * pull[j]
                rest = matrix[i * n + i] - share * matrix[j * n + i]
                if 0.5 * left * left > (scan.best[level + 1] - total) * rest and (
                    rest > DEPENDENT * scan.squares[i]
                ):
                    record(scan, level + 1, i, total + 0.5 * left * left / rest)
        elif level + 2 < depth and j + 1 < n:
            for i in range(j + 1, n):
                share = matrix[j * n + i] * inverse
                inner[n * n + i] = pull[i] - share * pull[j]
                for k in range(i, n):
                    inner[i * n + k] = matrix[i * n + k] - share * matrix[j * n + k]
            visit(scan, level + 1, depth, j + 1, total, inner)


cdef void order_greedily(
    const Scan* scan, const double* hessian, const double* given, Py_ssize_t* order, double* work
) noexcept nogil:
    """Put forward selection's choices first: the bounds bite once the strong columns are past."""
    cdef Py_ssize_t i, j, k, level, place, n = scan.n_columns
    cdef double* pull = work + n * n
    cdef double gain, most, share
    memcpy(work, hessian, n * n * sizeof(double))
    memcpy(pull, given, n * sizeof(double))
    for level in range(scan.depth):
        place, most = -1, -1
        for i in range(level, level + 1 if level < scan.n_fixed else n):
            j = order[i]
            gain = pull[j] * pull[j] / work[j * n + j]
            if work[j * n + j] > DEPENDENT * hessian[j * n + j] and gain > most * (1 + 1e-9):
                place, most = i, gain
        if place < 0:
            return
        j = order[place]
        for i in range(place, level, -1):
            order[i] = order[i - 1]
        order[level] = j
        for i in range(level + 1, n):
            share = work[j * n + order[i]] / work[j * n + j]
            pull[order[i]] -= share * pull[j]
            for k in range(n):
                work[order[i] * n + k] -= share * work[j * n + k]


cdef list best_subsets(
    cnp.ndarray hessian, cnp.ndarray pull, Py_ssize_t n_fixed, Py_ssize_t least, Py_ssize_t depth
):
    """Return, for each size from `least` to `depth`, the independent columns on which
    b' H b / 2 - pull' b falls furthest. Every subset has the first `n_fixed` columns."""
    cdef Py_ssize_t i, j, n = len(pull), cells = n * (n + 2)
    if not 1 <= least <= depth <= n:
        raise ValueError("the sizes must lie between 1 and the number of columns")
    work, table = np.empty(depth * (cells + 1) + n), np.empty(depth * (depth + 1) + n, np.intp)
    cdef const double* source = doubles(hessian, n * n)
    cdef const double* pulls = doubles(pull, n)
    cdef double* squares = doubles(work, len(work))
    cdef double* matrix = squares + n + depth
    cdef Py_ssize_t* order = indices(table, len(table))
    cdef Scan scan = Scan(
        n, depth, n_fixed, least, squares, squares + n, order + n + depth, order + n
    )
    with nogil:
        for i in range(n):
            order[i] = i
        order_greedily(&scan, source, pulls, order, matrix)
        for i in range(n):
            for j in range(n):
                matrix[i * n + j] = source[order[i] * n + order[j]]
            squares[i], matrix[n * n + i] = matrix[i * n + i], pulls[order[i]]
        for i in range(depth):
            scan.best[i] = -1
        visit(&scan, 0, depth, 0, 0, matrix)
    return [
        [order[scan.subsets[i * depth + j]] for j in range(i + 1)]
        for i in range(least - 1, depth) if scan.best[i] >= 0
    ]
