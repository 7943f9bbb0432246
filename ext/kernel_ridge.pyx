"""Exact kernel ridge fits at many lambdas, from one reduction of the kernel matrix."""

import numpy as np

from oddsmith._kernels.tridiagonal import Tridiagonal

cimport numpy as cnp
from libc.math cimport sqrt

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.panels cimport add_product
from oddsmith._kernels.products cimport Grid, add_multiple, dot

cnp.import_array()


cdef tuple solutions(
    const double* matrix, const double* y, const double* root, Py_ssize_t n, bint intercept,
    cnp.ndarray shifts, int n_threads,
):
    """Return coefficients and intercepts. `root` holds the square roots of the weights."""
    cdef Py_ssize_t i, j, count = len(shifts)
    weighted, sides, intercepts = np.empty((n, n)), np.empty((2, n)), np.zeros(count)
    cdef double* entries = doubles(weighted, n * n)
    cdef double* right = doubles(sides, 2 * n)
    cdef double* level = doubles(intercepts, count)
    cdef const double* of_ones
    with nogil:
        for i in range(n):
            right[i], right[n + i] = root[i] * y[i], root[i]
            for j in range(n):
                entries[i * n + j] = matrix[i * n + j] * root[j] * root[i]
    reduced = Tridiagonal(weighted, n_threads)
    reduced.rotate(sides)
    solved = reduced.solve(sides[0], shifts)[0]
    cdef double* coef = doubles(solved, count * n)
    if intercept:  # It is the multiplier of the constraint that the coefficients sum to zero.
        solved_ones = reduced.solve(sides[1], shifts)[0]
        of_ones = doubles(solved_ones, count * n)
        for i in range(count):
            level[i] = dot(coef + i * n, right + n, n) / dot(of_ones + i * n, right + n, n)
            add_multiple(coef + i * n, -level[i], of_ones + i * n, n)
    reduced.rotate(solved, True)
    for i in range(count):
        for j in range(n):
            coef[i * n + j] *= root[j]
    return solved, intercepts


def ridge_fits(
    cnp.ndarray matrix not None, Loss loss not None, bint intercept, cnp.ndarray lams not None,
    double tolerance, int n_threads,
):
    """Return the coefficients, intercepts and losses of a falling grid, as far as their residuals
    show them to be within `tolerance` of the minimum."""
    cdef Py_ssize_t i, n = loss.n_rows, count = len(lams), done = 0
    response, shifts = loss.response, lams * loss.total_weight
    work, losses = np.zeros((count + 1) * n), np.empty(count)
    cdef const double* entries = doubles(matrix, n * n)
    cdef const double* y = doubles(response, n)
    cdef const double* shift = doubles(shifts, count)
    cdef double* root = doubles(work, (count + 1) * n)
    cdef double* dual = root + n
    cdef double* out = doubles(losses, count)
    cdef double weight, residual, squares, defect
    for i in range(n):
        root[i] = sqrt(loss.weights[i]) if loss.weights else 1
    solved, intercepts = solutions(entries, y, root, n, intercept, shifts, n_threads)
    cdef double* coef = doubles(solved, count * n)
    cdef const double* level = doubles(intercepts, count)
    with nogil:
        add_product(Grid(coef, n, 1), count, entries, n, dual)
        while done < count:
            squares = defect = 0
            for i in range(n):
                weight, residual = root[i] * root[i], y[i] - level[done] - dual[i]
                squares += weight * residual * residual
                defect += weight * (residual - shift[done] * coef[i] / weight) ** 2
            if not defect <= tolerance * (squares + shift[done] * dot(coef, dual, n)) / 2:
                break
            out[done] = squares / 2
            coef, dual, done = coef + n, dual + n, done + 1
    return solved[:done], intercepts[:done], losses[:done]
