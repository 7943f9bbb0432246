from oddsmith._kernels.quadratic cimport Quadratic

cdef enum:
    WINDOW = 6


cdef class ResidualModel(Quadratic):
    cdef double* memory
    cdef Py_ssize_t* columns
    cdef Py_ssize_t n_rows, n_outputs, length
    cdef bint profiled
    cdef double total_curvature
    cdef double* weights  # Of each output: the curvature or, if coupled, weight times share.
    cdef double* means
    cdef double* start
    cdef double* before  # The coefficients before the last sweep.
    cdef double* state
    cdef double* points  # The last WINDOW sweeps: their coefficients and state,
    cdef double* steps  # how far each moved,
    cdef double[WINDOW][WINDOW] overlaps  # and the steps' inner products.
    cdef double[3] gains  # Of the last three rounds, newest first.
    cdef int n_stored
    cdef double value

    cdef double leftover_share(self) noexcept nogil
