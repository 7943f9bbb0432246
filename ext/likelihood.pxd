from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.loss cimport Derivatives, Loss


cdef class Likelihood:
    cdef readonly Design design
    cdef readonly Loss loss
    cdef readonly double value
    cdef double move, curvature, bend
    cdef double* eta
    cdef Derivatives rows
    cdef bint expected, exact_hessian
    cdef Py_ssize_t every
    cdef object arrays

    cdef int evaluate(self, Selection columns, const double* coef, double* gradient) except -1 nogil
    cdef int hessian(
        self, Derivatives rows, const Py_ssize_t* coordinates, Py_ssize_t first, Py_ssize_t count,
        double* out, Py_ssize_t step, bint rough=*,
    ) except -1 nogil
    cdef double passes_per_hessian(self, Selection columns, Py_ssize_t size) except -1 nogil
