cdef class Smoother:
    cdef readonly Py_ssize_t n_points, n_changes
    cdef readonly int order
    cdef bint precise
    cdef const double* x
    cdef const double* weights
    cdef double* gains
    cdef tuple owners

    cdef void solve(
        self, const double* give, const double* residual, const double* dual, const double* centre,
        double* move, double* dual_move, bint refactor,
    ) noexcept nogil
