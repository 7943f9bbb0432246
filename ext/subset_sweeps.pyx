"""The sweep operator on the Gram matrix of [X y], whose last entry is then the residual."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, isfinite, sqrt

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()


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


cdef Py_ssize_t column_of(object j, Py_ssize_t size) except -1:
    if not 0 <= j < size - 1:
        raise IndexError(f"there is no column {j}")
    return j


def correlations(
    cnp.ndarray scatter not None, cnp.ndarray means not None, double weight, bint centre
):
    """Return the Gram matrix with a unit diagonal and the last column's sum of squares, or None if
    a column is constant or not finite. Unless `centre`, the means are put back first."""
    cdef Py_ssize_t i, j, size = len(means)
    result, work = np.empty((size, size)), np.empty(size)
    cdef const double* given = doubles(scatter, size * size)
    cdef const double* mean = doubles(means, size)
    cdef double* gram = doubles(result, size * size)
    cdef double* lengths = doubles(work, size)
    cdef double share = 0 if centre else weight
    cdef bint is_sound = True
    with nogil:
        for i in range(size):
            # A column that is constant but for rounding must not be scaled up into a real one.
            is_sound &= given[i * size + i] > 1e-20 * weight * mean[i] * mean[i]
            lengths[i] = sqrt(given[i * size + i] + share * mean[i] * mean[i])
        for i in range(size):
            for j in range(size):
                gram[i * size + j] = (
                    (given[i * size + j] + share * mean[i] * mean[j]) / lengths[j] / lengths[i]
                )
                is_sound &= isfinite(gram[i * size + j]) != 0
    return (result, lengths[size - 1] ** 2) if is_sound else None


def sweep(cnp.ndarray gram not None, list spans):
    """Move the columns of each span into the model, or out of it."""
    cdef Py_ssize_t column, size = len(gram)
    cdef double* values = doubles(gram, size * size)
    for span in spans:
        for j in span:
            column = column_of(j, size)
            with nogil:
                sweep_one(values, size, column)


def residuals_after(cnp.ndarray gram not None, list spans, double unit):
    """List, times `unit`, the residual that sweeping each span alone would leave."""
    cdef Py_ssize_t i, k, first, width, size = len(gram)
    cdef const double* values = doubles(gram, size * size)
    width = 1 + max(map(len, spans), default=0)
    result, work = [], np.empty(width * width)
    cdef double* block = doubles(work, width * width)
    for span in spans:
        first, width = column_of(span[0], size), len(span) + 1
        column_of(first + width - 2, size)
        for i in range(width):
            for k in range(width):
                block[i * width + k] = values[
                    (first + i if i < width - 1 else size - 1) * size
                    + (first + k if k < width - 1 else size - 1)
                ]
        for i in range(width - 1):
            sweep_one(block, width, i)
        result.append(unit * block[width * width - 1])
    return result
