"""The arithmetic around Gaussian ridge's tridiagonal systems."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.penalty cimport Penalty
from oddsmith._kernels.products cimport add_multiple, dot

cnp.import_array()


def scaled_products(
    cnp.ndarray gram not None, cnp.ndarray means not None, cnp.ndarray table not None,
    cnp.ndarray columns not None, bint intercept,
):
    """From the Gram matrix of [1 X y], shifted, and the `means` of [X y] as the user has them.

    Returns the products of `columns`, centred for an intercept and scaled to a penalty of
    |b|^2 / 2; their products with y; their scales and centres; and y's sum of squares.
    """
    cdef Py_ssize_t i, j, width = len(gram), size = len(columns), first = 1 - intercept
    products, target, frame = np.empty((size, size)), np.empty((1, size)), np.empty((2, size))
    cdef const double* source = doubles(gram, width * width)
    cdef const double* mean = doubles(means, width - 1)
    cdef const Penalty* penalty = <Penalty*>doubles(table, 4 * (width - 1 - first))
    cdef const Py_ssize_t* ids = indices(columns, size)
    cdef double* out = doubles(products, size * size)
    cdef double* pull = doubles(target, size)
    cdef double* scale = doubles(frame, 2 * size)
    for i in range(size):
        if not 0 < ids[i] + first < width - 1:
            raise IndexError(f"there is no predictor {ids[i]}")
        scale[i] = 1 / sqrt(penalty[ids[i]].l2)
        scale[size + i] = mean[ids[i] + first - 1] * intercept
    for i in range(size):
        pull[i] = scale[i] * centred(source, width, ids[i] + first, width - 1, mean, intercept)
        for j in range(size):
            out[i * size + j] = scale[i] * scale[j] * centred(
                source, width, ids[i] + first, ids[j] + first, mean, intercept
            )
    return products, target, frame, max(
        centred(source, width, width - 1, width - 1, mean, intercept), 0.0
    )


cdef inline double centred(
    const double* gram, Py_ssize_t width, Py_ssize_t i, Py_ssize_t j, const double* mean,
    bint intercept,
) noexcept nogil:
    cdef double about_means = gram[i * width + j] - gram[i] / gram[0] * gram[j]
    return about_means if intercept else about_means + gram[0] * mean[i - 1] * mean[j - 1]


def unscaled(cnp.ndarray values not None, cnp.ndarray frame not None, double level, bint intercept):
    """Turn rows of `scaled_products`' coefficients into the user's, by row, column and output."""
    cdef Py_ssize_t j, count = len(values), size = frame.shape[1]
    result = np.empty((count, intercept + size, 1))
    cdef const double* value = doubles(values, count * size)
    cdef const double* scale = doubles(frame, 2 * size)
    cdef double* out = doubles(result, count * (intercept + size))
    for _ in range(count):
        for j in range(size):
            out[intercept + j] = value[j] * scale[j]
        if intercept:
            out[0] = level - dot(out + 1, scale + size, size)
        value, out = value + size, out + intercept + size
    return result


def measures(
    cnp.ndarray solved not None, cnp.ndarray target not None, cnp.ndarray lams not None,
    double null_loss, bint is_wide, double least, double largest,
):
    """Return each solution's |b|^2, loss, and relative excess from rounding in the products."""
    cdef Py_ssize_t i, count = len(lams), size = len(target)
    sizes, losses, excesses = np.empty(count), np.empty(count), np.empty(count)
    cdef const double* x = doubles(solved, count * size)
    cdef const double* b = doubles(target, size)
    cdef const double* lam = doubles(lams, count)
    cdef double* norm = doubles(sizes, count)
    cdef double* loss = doubles(losses, count)
    cdef double* excess = doubles(excesses, count)
    cdef double square, reach
    for i in range(count):
        square, reach = dot(x + i * size, x + i * size, size), dot(x + i * size, b, size)
        if is_wide:
            norm[i], loss[i] = max(reach - lam[i] * square, 0.0), lam[i] * square * lam[i] / 2
        else:
            norm[i], loss[i] = square, max(null_loss - (reach + lam[i] * square) / 2, 0.0)
        # An error in the products moves the objective by its square.
        excess[i] = (1e-15 * largest / (lam[i] + least)) ** 2
    return sizes, losses, excesses


def spanning(cnp.ndarray vectors not None, cnp.ndarray scales not None, double tolerance):
    """Return `mix` and a few rows `basis`, whose product is `vectors`, which is overwritten.

    Each row's error, times its scale, is within `tolerance` of the shortest row so scaled.
    """
    cdef Py_ssize_t i, j, pivot, rank = 0, count = len(vectors), size = vectors.shape[1]
    mix, basis = np.zeros((count, count)), np.zeros((count, size))
    cdef double* rest = doubles(vectors, count * size)
    cdef const double* scale = doubles(scales, count)
    cdef double* shares = doubles(mix, count * count)
    cdef double* direction = doubles(basis, count * size)
    cdef double* row
    cdef double length, longest, allowed = INFINITY
    with nogil:
        for i in range(count):
            for j in range(size):
                rest[i * size + j] *= scale[i]
            allowed = min(allowed, tolerance**2 * dot(rest + i * size, rest + i * size, size))
        while rank < count:
            longest, pivot = 0, 0
            for i in range(count):
                length = dot(rest + i * size, rest + i * size, size)
                if length > longest:
                    longest, pivot = length, i
            if not longest > allowed:
                break
            add_multiple(direction, 1 / sqrt(longest), rest + pivot * size, size)
            for i in range(count):
                row = rest + i * size
                length = dot(row, direction, size)
                add_multiple(row, -length, direction, size)
                shares[i * count + rank] = length / scale[i]
            rank, direction = rank + 1, direction + size
    return mix[:, : max(rank, 1)], basis[: max(rank, 1)]
