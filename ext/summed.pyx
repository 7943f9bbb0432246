"""A likelihood whose sums come from Python, so that the solvers can run on data in batches."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Derivatives, Loss
from oddsmith._kernels.passes import multiply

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
            self.value, slopes, self.curvatures, self.curvature, self.move = self.sums(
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
        likelihood.arrays[0] = multiply(likelihood.design, previous)
    likelihood.expected = expected
    value, gradient, hessian = likelihood.derivatives(coef)
    return value, gradient, hessian, likelihood.curvature, likelihood.move
