"""One loss at many sets of linear predictors."""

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
