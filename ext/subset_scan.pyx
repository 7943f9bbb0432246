"""Every subset of a quadratic's columns, up to a size, by eliminating one column at a time."""

import numpy as np

cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles, indices

cnp.import_array()

cdef struct Scan:
    Py_ssize_t n_columns, depth, n_fixed
    const double* floor
    double* best
    Py_ssize_t* subsets  # The best of each size, in rows of `depth`.
    Py_ssize_t* chosen


cdef void visit(
    Scan* scan, Py_ssize_t level, Py_ssize_t first, double fall, double* matrix
) noexcept nogil:
    """`matrix` has what the chosen columns leave of the Hessian's upper triangle, then the pull."""
    cdef Py_ssize_t i, j, k, n = scan.n_columns
    cdef double* pull = matrix + n * n
    cdef double* inner = pull + n
    cdef double inverse, total, share
    for j in range(first, first + 1 if level < scan.n_fixed else n):
        if not matrix[j * n + j] > scan.floor[j]:
            continue
        inverse = 1 / matrix[j * n + j]
        total, scan.chosen[level] = fall + 0.5 * pull[j] * pull[j] * inverse, j
        # Of subsets that only rounding tells apart, the first is kept.
        if total > scan.best[level] * (1 + 1e-14):
            scan.best[level] = total
            for i in range(level + 1):
                scan.subsets[level * scan.depth + i] = scan.chosen[i]
        if level + 1 == scan.depth or j + 1 == n:
            continue
        for i in range(j + 1, n):
            share = matrix[j * n + i] * inverse
            inner[n * n + i] = pull[i] - share * pull[j]
            for k in range(i, n if level + 2 < scan.depth else i + 1):
                inner[i * n + k] = matrix[i * n + k] - share * matrix[j * n + k]
        visit(scan, level + 1, j + 1, total, inner)


def best_subsets(
    cnp.ndarray hessian not None, cnp.ndarray pull not None, Py_ssize_t n_fixed, Py_ssize_t depth
):
    """Return, for each size from 1, the independent columns on which b' H b / 2 - pull' b falls
    furthest. Every subset begins with the first `n_fixed` columns."""
    cdef Py_ssize_t n = len(pull), cells = n * (n + 1)
    if depth < 1:
        return []
    work, floor = np.empty(depth * cells), 1e-11 * hessian.diagonal()
    work[: n * n], work[n * n : cells] = hessian.ravel(), pull
    best, subsets = np.full(depth, -1.0), np.zeros((depth + 1, depth), np.intp)
    cdef Py_ssize_t* table = indices(subsets, subsets.size)
    cdef Scan scan = Scan(
        n, depth, n_fixed, doubles(floor, n), doubles(best, depth), table, table + depth * depth
    )
    cdef double* matrix = doubles(work, depth * cells)
    with nogil:
        visit(&scan, 0, 0, 0, matrix)
    return [subsets[level, : level + 1] for level in range(depth) if scan.best[level] >= 0]
