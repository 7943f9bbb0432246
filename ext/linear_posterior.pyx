"""A normal prior's posterior, as a least-squares problem in standard normal coefficients z.

With coef = mean + root z, its columns and response are those of [1, X, y] times `mix`, which is
[[root, -mean], [0, 1]]. A solution is [[W, z], [0, -1]], where W W' is the covariance of z.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, log, sqrt
from libc.string cimport memcpy, memset

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.panels cimport add_product
from oddsmith._kernels.products cimport Grid, dot

cnp.import_array()

cdef double MAX_INFLATION = 1e6


def mix_of(root, mean, Py_ssize_t p):
    """`root` is a matrix, or the diagonal of one. A float stands for p equal values."""
    cdef Py_ssize_t i, n = p + 1
    cdef bint is_full = not isinstance(root, float) and root.ndim == 2
    result = np.zeros((n, n))
    cdef const double* given = (
        NULL if isinstance(root, float) else doubles(root, p * p if is_full else p)
    )
    cdef const double* centre = NULL if isinstance(mean, float) else doubles(mean, p)
    cdef double* mix = doubles(result, n * n)
    for i in range(p):
        if is_full:
            memcpy(mix + i * n, given + i * p, p * sizeof(double))
        else:
            mix[i * n + i] = given[i] if given else <double>root
        mix[i * n + p] = -(centre[i] if centre else <double>mean)
    mix[n * n - 1] = 1
    return result


def solve_gram(cnp.ndarray gram not None, cnp.ndarray mix not None, double sigma, int n_threads):
    """Return the solution and its sum of squares, or None if that cost more than six digits.

    `gram` is that of [1, X, y]. The solution takes its place.
    """
    cdef Py_ssize_t i, j, n = len(gram), p = n - 1
    work = np.zeros(n * (2 * n + 1))
    cdef const double* given = doubles(mix, n * n)
    cdef double* matrix = doubles(gram, n * n)
    cdef double* scaled = doubles(work, n * (2 * n + 1))
    cdef double* half = scaled + n * n
    cdef double* lengths = half + n * n  # Of the new columns, if nothing in them cancelled.
    cdef double length, last
    cdef bint is_sound = True
    cdef Cholesky factor = Cholesky(n_threads)
    with nogil:
        for i in range(n):
            length = sqrt(matrix[i * n + i])
            for j in range(n):
                scaled[i * n + j] = given[i * n + j] / sigma
                lengths[j] += length * fabs(scaled[i * n + j])
                is_sound &= fabs(scaled[i * n + j]) < 1e100
        add_product(Grid(scaled, 1, n), n, matrix, n, half)
        for i in range(n):
            for j in range(i):
                half[i * n + j], half[j * n + i] = half[j * n + i], half[i * n + j]
        memset(matrix, 0, n * n * sizeof(double))
        add_product(Grid(scaled, 1, n), n, half, n, matrix)
        factor.reserve(n)
        for i in range(n):
            matrix[i * n + i] += i < p
            memcpy(factor.values + i * factor.step, matrix + i * n, (i + 1) * sizeof(double))
        factor.extend(n, 1e-14, True)
        factor.inverse_root(matrix)
        last = matrix[n * n - 1]
        for i in range(n):
            length = lengths[i] * lengths[i] + (i < p)
            is_sound &= length * dot(matrix + i * n, matrix + i * n, n) < MAX_INFLATION
            matrix[i * n + p] /= -last
    return (gram, 1 / last / last) if is_sound and last > 0 else None


def to_scales(cnp.ndarray variances not None, double noise):
    """Replace each variance by the root of its sum with `noise`, and return them as a vector."""
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(variances)
    cdef double* values = doubles(variances, n)
    with nogil:
        for i in range(n):
            values[i] = sqrt(values[i] + noise)
    return cnp.PyArray_Ravel(variances, cnp.NPY_CORDER)


def to_user(cnp.ndarray mix not None, cnp.ndarray solution not None, double scale):
    """Return the mean of coef, `scale` times a root of its covariance, and log |W|."""
    cdef Py_ssize_t i, j, n = len(mix), p = n - 1
    work, coef, root = np.zeros(p * n), np.empty(p), np.empty((p, p))
    cdef const double* found = doubles(solution, n * n)
    cdef double* left = doubles(mix, n * n)
    cdef double* product = doubles(work, p * n)
    cdef double* mean = doubles(coef, p)
    cdef double* spread = doubles(root, p * p)
    cdef double log_determinant = 0
    with nogil:
        add_product(Grid(left, n, 1), p, found, n, product)
        for i in range(p):
            mean[i] = product[i * n + p]
            log_determinant += log(fabs(found[i * n + i]))
            for j in range(p):
                spread[i * p + j] = scale * product[i * n + j]
    return coef, root, log_determinant
