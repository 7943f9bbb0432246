from oddsmith._kernels.quadratic cimport Quadratic


cdef class ResidualModel(Quadratic):
    cdef double* memory
    cdef Py_ssize_t* columns
    cdef Py_ssize_t n_rows, n_outputs, length
    cdef bint profiled
    cdef double total_curvature
    cdef double* weights  # Of each output: the curvature or, if coupled, weight times share.
    cdef double* means
    cdef double* state

    cdef double leftover_share(self) noexcept nogil
    cdef double complete(self, double* change) noexcept nogil
    cdef void row_slopes(self, double* out) noexcept nogil
