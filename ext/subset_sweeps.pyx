"""The sweep operator on the Gram matrix of [X y], whose last entry is then the residual."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs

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


def sweep(cnp.ndarray gram not None, list spans):
    """Move the columns of each span into the model, or out of it."""
    cdef Py_ssize_t column, size = len(gram)
    cdef double* values = doubles(gram, size * size)
    for span in spans:
        for j in span:
            column = column_of(j, size)
            with nogil:
                sweep_one(values, size, column)


def residuals_after(cnp.ndarray gram not None, list spans):
    """Return the residual that sweeping each span alone would leave."""
    cdef Py_ssize_t i, k, at, first, width, size = len(gram)
    cdef const double* values = doubles(gram, size * size)
    width = 1 + max(map(len, spans), default=0)
    result, work = np.empty(len(spans)), np.empty(width * width)
    cdef double* out = doubles(result, len(spans))
    cdef double* block = doubles(work, width * width)
    for at, span in enumerate(spans):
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
        out[at] = block[width * width - 1]
    return result
