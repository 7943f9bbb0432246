cimport numpy as cnp

from oddsmith._kernels.design cimport Design
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.swap_search cimport Moves


cdef class Support:
    cdef readonly cnp.ndarray columns, coef
    cdef readonly double value
    cdef readonly bint finite


cdef class Surface:
    cdef Design design
    cdef Likelihood likelihood
    cdef readonly Py_ssize_t n_fixed
    cdef Py_ssize_t tries, few
    cdef readonly cnp.ndarray ridge
    cdef cnp.ndarray everything, usable, weights, diagonal, pull
    cdef dict rows
    cdef Moves screened  # The last exploration of all columns.
    cdef Support null

    cdef Support fit(self, members, Support near, double to_beat)
    cpdef Support polish(self, Support support, double to_beat=*)
    cdef Moves moves(self, Support support)
    cdef tuple scan(self, Py_ssize_t max_size)
    cdef list distant(self, Support support)
    cdef tuple ranked_alone(self, Support support, Py_ssize_t count)


cdef list smallest(cnp.ndarray values, Py_ssize_t count)
