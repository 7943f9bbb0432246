from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.likelihood cimport Likelihood

cpdef enum Status:
    CONVERGED
    NOT_FINITE  # The loss or its gradient is not finite at the start.
    SINGULAR  # A pivot of the Hessian fell below the tolerance.
    DIVERGING  # The loss has stopped falling, yet the linear predictors keep moving.
    STALLED

cdef enum:
    MEMORY = 12


cdef class Newton:
    cdef readonly Likelihood likelihood
    cdef readonly double value, start_value
    cdef readonly int iterations, hessians
    cdef public double pivot_tolerance
    cdef double certified_move  # The Hessian's relative error is at most about this.
    cdef public bint watch_divergence
    cdef public bint damp  # Raise small pivots and go on, rather than stop at the first.
    cdef public bint rough  # Costly Hessians may use single precision.
    cdef public bint from_null  # The start is the fit of the intercepts alone.
    # `remainder(coef, step)` estimates what the Hessian misses of the gradient's change.
    cdef public object remainder
    cdef Cholesky factor
    cdef Py_ssize_t size
    cdef const char* frozen
    cdef Py_ssize_t* coordinates
    cdef double* coef
    cdef double* start
    cdef double* gradient
    cdef double* direction
    cdef double* trial
    cdef double* trial_gradient
    cdef double* diagonal
    cdef double* means  # Of the columns, while the diagonal stands in for the Hessian.
    cdef double* column_scale
    cdef double* steps  # The last MEMORY steps, and how each changed the gradient.
    cdef double* changes
    cdef double[MEMORY] bends
    cdef int n_pairs
    cdef double scaling, drift, hessian_cost
    cdef double factor_curvature  # The rows' total when the Hessian was taken.
    cdef tuple owners

    cdef int solve(self, Py_ssize_t every, bint want_hessian) except -1 nogil
