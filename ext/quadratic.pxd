from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.penalty cimport Penalty

cdef extern from *:
    # A pull that exceeds its threshold by less than this share only equals it.
    const double TIE "1e-10"

cpdef enum Next:
    FINISHED
    SWEEP_ALL
    SWEEP_KINKS  # Only the coordinates at zero or at a bound.
    SWEEP_NONE


cdef class Quadratic:
    cdef Likelihood likelihood
    cdef Py_ssize_t size, capacity
    cdef Py_ssize_t* coordinates
    cdef Py_ssize_t* slots  # Of each coordinate, in the caller's arrays.
    cdef Penalty* penalties
    cdef double* coef
    cdef double* diagonal
    cdef double* slopes
    cdef double tolerance, gain, remaining
    cdef Py_ssize_t rounds

    cdef int admit(self, Py_ssize_t coordinate, Py_ssize_t slot) except -1 nogil
    cdef void clear(self) noexcept nogil
    cdef int anchor(self, const double* coef, const double* gradient) except -1 nogil
    cdef double slope(self, Py_ssize_t i) noexcept nogil
    cdef void move(self, Py_ssize_t i, double value) noexcept nogil
    cdef int accelerate(self, double gain, Py_ssize_t flips) except -1 nogil
    cdef void report(self, double* coef, double* gradient) noexcept nogil
    cdef int minimise(self, double tolerance, Py_ssize_t max_rounds) except -1 nogil
