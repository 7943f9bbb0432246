"""Refit one likelihood under many sets of row weights."""

import numpy as np

cimport numpy as cnp
from libc.math cimport NAN
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.draws cimport count_draws
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.newton cimport Newton, Status
from oddsmith._kernels.products cimport sum_of

cnp.import_array()


def refit(
    Design design not None, Loss loss not None, cnp.ndarray start not None,
    cnp.ndarray weights not None,
):
    """Return a row of coefficients for each row of `weights`: NaN unless plain Newton converges.

    No other thread may use `loss`, whose own weights are set aside meanwhile.
    """
    cdef Py_ssize_t i, k, count = len(weights), size = design.n_columns * loss.n_outputs
    result = np.empty((count, size))
    cdef Newton newton = Newton(Likelihood(design, loss), np.empty(size))
    cdef const double* first = doubles(start, size)
    cdef const double* rows = doubles(weights, count * loss.n_rows)
    cdef const double* own = loss.weights
    cdef double total = loss.total_weight
    cdef double* out = doubles(result, count * size)
    cdef bint converged, rough = newton.rough
    try:
        with nogil:
            for k in range(count):
                loss.weights = rows + k * loss.n_rows
                loss.total_weight, newton.rough = sum_of(loss.weights, loss.n_rows), rough
                memcpy(newton.coef, first, size * sizeof(double))
                converged = newton.solve(1, False) == Status.CONVERGED
                for i in range(size):
                    out[k * size + i] = newton.coef[i] if converged else NAN
    finally:
        loss.weights, loss.total_weight = own, total
    return result


def tally(cnp.ndarray seeds not None, Py_ssize_t n):
    """For each seed, draw `n` of `n` rows, and count how often each came."""
    cdef Py_ssize_t k, count = len(seeds)
    result = np.zeros((count, n))
    cdef const cnp.uint64_t* seed = <cnp.uint64_t*>data_of(seeds, cnp.NPY_UINT64, count)
    cdef double* out = doubles(result, count * n)
    with nogil:
        for k in range(count):
            count_draws(seed[k], n, out + k * n)
    return result
