"""The losses of many fits."""

import numpy as np

cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.loss cimport Derivatives, Loss

cnp.import_array()


def losses_at(Loss loss not None, cnp.ndarray eta not None):
    """Return the summed loss of each fit. `eta` is by fit, output and row."""
    cdef Py_ssize_t fit, count = len(eta), size = loss.n_outputs * loss.n_rows
    result, scratch = np.empty(count), np.empty(3 * size)
    cdef const double* values = doubles(eta, count * size)
    cdef double* out = doubles(result, count)
    cdef double* unused = doubles(scratch, 3 * size)
    cdef Derivatives rows = Derivatives(unused, unused + size, unused + 2 * size)
    with nogil:
        for fit in range(count):
            out[fit] = loss.evaluate(0, loss.n_rows, values + fit * size, rows, False)
    return result


def deviances(cnp.ndarray losses not None, double floor):
    """Return twice what each loss has above the `floor` of a perfect fit."""
    result = losses.copy()
    cdef double* values = doubles(result, len(losses))
    cdef Py_ssize_t fit
    for fit in range(len(losses)):
        values[fit] = 2 * max(values[fit] - floor, 0.0)
    return result
