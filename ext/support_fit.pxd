cimport numpy as cnp

from oddsmith._kernels.likelihood cimport Likelihood


cdef (double, bint) fit_support(
    Likelihood likelihood, cnp.ndarray columns, cnp.ndarray ridge, cnp.ndarray coef,
    double to_beat, cnp.ndarray level=*,
) except *
