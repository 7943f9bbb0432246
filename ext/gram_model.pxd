from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.loss cimport Derivatives
from oddsmith._kernels.quadratic cimport Quadratic


cdef class GramModel(Quadratic):
    cdef double* matrix
    cdef Py_ssize_t n_known, step
    cdef Derivatives frozen
    cdef double frozen_total, scale
    cdef Cholesky factor
    cdef Py_ssize_t* members  # The coordinate of each row of the factor.
    cdef double* factored_ridge  # By coordinate; negative if it is not in the factor.
    cdef double* work
    cdef double inexact_steps, last_gain
    cdef double factor_error  # Relative, in the curvature of any direction.
    cdef bint has_ties  # Some columns have been interchangeable.
    cdef bint may_be_rough, is_rough  # Computed in single precision.

    cdef int freeze(self) except -1 nogil
    cdef double rescale(self) noexcept nogil
    cdef bint prune(self) noexcept nogil
    cdef bint is_precise_enough(self) noexcept nogil
