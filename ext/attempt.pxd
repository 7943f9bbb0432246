cimport numpy as cnp

from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.newton cimport Newton


cdef class Attempt:
    cdef readonly cnp.ndarray coef, root
    cdef readonly Likelihood likelihood
    cdef readonly Newton newton
    cdef readonly int status
    cdef readonly Loss loss
    cdef readonly object start
    cdef readonly double inflation, null_value, value
    cdef readonly int iterations

    cpdef bint run(self, bint want_root, double informative=*) except -1
