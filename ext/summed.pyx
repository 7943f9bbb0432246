"""A likelihood whose sums come from Python, so that the solvers can run on data in batches."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Derivatives, Loss

cnp.import_array()


cdef class Summed(Likelihood):
    """`sums(coef, expected)` returns what `measure` does, for all of the data.

    `design` and `loss` only describe the problem: their rows are never read.
    """

    cdef object sums
    cdef cnp.ndarray curvatures
    cdef Py_ssize_t size

    def __init__(self, Design design not None, Loss loss not None, sums):
        super().__init__(design, loss)
        self.sums, self.size = sums, design.n_columns * loss.n_outputs

    cdef int evaluate(
        self, Selection columns, const double* coef, double* gradient
    ) except -1 nogil:
        with gil:
            if columns.count != self.design.n_columns:
                raise ValueError("a summed likelihood is evaluated on all of its columns")
            point = np.empty(self.size)
            memcpy(doubles(point, self.size), coef, self.size * sizeof(double))
            self.value, slopes, self.curvatures, self.rows.curvature[0], self.move = self.sums(
                point, self.expected
            )
            if gradient:
                memcpy(gradient, doubles(slopes, self.size), self.size * sizeof(double))
        return 0

    cdef int hessian(
        self, Derivatives rows, const Py_ssize_t* coordinates, Py_ssize_t first, Py_ssize_t count,
        double* out, Py_ssize_t step, bint rough=False,
    ) except -1 nogil:
        cdef Py_ssize_t i, j
        cdef const double* whole
        with gil:
            if self.curvatures is None:
                raise ValueError("a summed likelihood has no Hessian before it is evaluated")
            whole = doubles(self.curvatures, self.size * self.size)
        for i in range(first, count):
            for j in range(i + 1):
                out[i * step + j] = whole[coordinates[i] * self.size + coordinates[j]]
        return 0

    cdef double passes_per_hessian(self, Selection columns, Py_ssize_t size) except -1 nogil:
        """Every evaluation brings its Hessian, so a solver should never make do with an old one."""
        return -INFINITY

    def start_at(self, cnp.ndarray coef not None):
        self.evaluate(self.design.everything, doubles(coef, self.size), NULL)


def measure(Likelihood likelihood not None, coef, previous, bint expected):
    """Return the value, gradient, Hessian, total curvature and the move from `previous`."""
    if previous is not None:
        likelihood.value_at(previous)
    likelihood.expected = expected
    value, gradient, hessian = likelihood.derivatives(coef)
    return value, gradient, hessian, likelihood.arrays[2].sum(), likelihood.move


cdef inline uint64_t hashed(double value, uint64_t key) noexcept nogil:
    """The NH hash: one product of 32-bit halves, which vectorises."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits += key
    return <uint64_t><uint32_t>bits * (bits >> 32)


def hash_rows(cnp.ndarray block not None, cnp.ndarray keys not None, cnp.ndarray hashes not None):
    """Add to each row's hash that of its values, with a key for each column."""
    cdef int dtype = cnp.PyArray_TYPE(block)
    if not (block.ndim == 2 and dtype in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
            and cnp.PyArray_ISBEHAVED_RO(block)):
        raise ValueError("a dense block must be a 2-D array of native, aligned floats")
    cdef Py_ssize_t i, j, n_rows = block.shape[0], n_columns = block.shape[1]
    cdef Py_ssize_t down = block.strides[0], across = block.strides[1]
    cdef const uint64_t* key = <uint64_t*>data_of(keys, cnp.NPY_UINT64, n_columns)
    cdef uint64_t* out = <uint64_t*>data_of(hashes, cnp.NPY_UINT64, n_rows)
    cdef const char* values = cnp.PyArray_BYTES(block)
    cdef const char* at
    cdef uint64_t total
    with nogil:
        if dtype == cnp.NPY_FLOAT64 and down == 8:
            for j in range(n_columns):
                at, total = values + j * across, key[j]
                for i in range(n_rows):
                    out[i] += hashed((<const double*>at)[i], total)
        elif dtype == cnp.NPY_FLOAT64 and across == 8:
            for i in range(n_rows):
                at, total = values + i * down, 0
                for j in range(n_columns):
                    total += hashed((<const double*>at)[j], key[j])
                out[i] += total
        else:
            for i in range(n_rows):
                for j in range(n_columns):
                    at = values + i * down + j * across
                    if dtype == cnp.NPY_FLOAT64:
                        out[i] += hashed((<const double*>at)[0], key[j])
                    else:
                        out[i] += hashed((<const float*>at)[0], key[j])
