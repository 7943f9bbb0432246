"""Refit one likelihood under many sets of row weights."""

import numpy as np

cimport numpy as cnp
from libc.math cimport NAN
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport data_of, doubles
from oddsmith._kernels.design cimport Design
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


def tally(cnp.ndarray drawn not None):
    """Count how often each row of `drawn` holds each number below its length."""
    cdef Py_ssize_t i, k, count = len(drawn), n = cnp.PyArray_SIZE(drawn) // max(count, 1)
    result = np.zeros((count, n))
    cdef const cnp.uint32_t* values = <cnp.uint32_t*>data_of(drawn, cnp.NPY_UINT32, count * n)
    cdef double* out = doubles(result, count * n)
    with nogil:
        for k in range(count):
            for i in range(k * n, (k + 1) * n):
                if values[i] < n:
                    out[k * n + values[i]] += 1
    return result
