"""What a solver aims at: a loss, and the intercepts from which to minimise it."""

cimport cython
cimport numpy as cnp
from libc.math cimport log

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.loss cimport Loss

from oddsmith._kernels.columns import weighted_sum
from oddsmith._kernels.loss import Gaussian, Logit, Probit

cnp.import_array()


@cython.final
cdef class Target:
    """`level` was taken from the response and belongs to the intercept.

    `informative` is the share of the rows that a balanced response would need to carry as much
    information.
    """

    cdef readonly Loss loss
    cdef readonly object start
    cdef readonly double level, informative

    def __cinit__(self, Loss loss not None, start, double level=0, double informative=1):
        self.loss, self.start, self.level, self.informative = loss, start, level, informative


def binary_target(y, weights, offset, str link):
    cdef Loss loss = (Logit if link == "logit" else Probit)(y, weights, offset)
    cdef double start, rate = <double>weighted_sum(y, weights) / loss.total_weight
    rate = min(max(rate, 1e-300), 1 - 1e-16)
    if link == "logit":
        start = log(rate / (1 - rate))
    else:
        from statistics import NormalDist

        start = NormalDist().inv_cdf(rate)
    if offset is not None:
        start -= weighted_sum(offset, weights) / loss.total_weight
    return Target.__new__(Target, loss, start, 0.0, 4 * rate * (1 - rate))


def gaussian_target(cnp.ndarray y not None, cnp.ndarray weights, offset, bint intercept):
    y = cnp.PyArray_GETCONTIGUOUS(y if offset is None else y - offset)
    cdef cnp.npy_intp i, n_rows = len(y)
    if not (intercept and n_rows):
        return Target.__new__(Target, Gaussian(y, weights), 0.0)
    cdef cnp.ndarray centred = cnp.PyArray_SimpleNew(1, &n_rows, cnp.NPY_FLOAT64)
    cdef Loss loss = Gaussian(centred, weights)
    cdef const double* given = doubles(y, n_rows)
    cdef double* out = doubles(centred, n_rows)
    # Centring keeps the residuals' digits; going by way of one row makes a constant exact.
    cdef double anchor = given[0 if weights is None else <Py_ssize_t>weights.argmax()]
    for i in range(n_rows):
        out[i] = given[i] - anchor
    cdef double rest = <double>weighted_sum(centred, weights) / loss.total_weight
    for i in range(n_rows):
        out[i] -= rest
    return Target.__new__(Target, loss, 0.0, anchor + rest)
