cimport numpy as cnp
from libc.string cimport memcmp

from oddsmith._kernels.simd cimport vec

cdef struct Terms:
    vec value, slope, curvature

# Arrays with a row of `n_rows` values for each output of the loss.
cdef struct Derivatives:
    double* slope
    double* curvature
    double* share  # Outputs k and m are coupled by -weight * share[k] * share[m].


cdef inline bint is_constant(const double* values, Py_ssize_t count) noexcept nogil:
    return count > 0 and not memcmp(values, values + 1, (count - 1) * sizeof(double))


cdef class Loss:
    cdef readonly Py_ssize_t n_rows, n_outputs
    cdef readonly double total_weight
    cdef readonly bint quadratic
    cdef readonly bint of_classes
    cdef readonly bint coupled  # It fills `share`.
    cdef readonly bint canonical  # The observed and expected curvatures agree.
    cdef readonly cnp.ndarray response, row_weights, row_offset
    cdef const double* y
    cdef const double* weights
    cdef const double* offset

    cdef double evaluate(
        self, Py_ssize_t start, Py_ssize_t stop, const double* eta, Derivatives out, bint expected
    ) noexcept nogil
    cdef Terms terms(self, vec eta, vec y) noexcept nogil
    cdef vec curvature_growth(self, vec eta) noexcept nogil
