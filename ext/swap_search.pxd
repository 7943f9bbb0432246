cimport numpy as cnp

from oddsmith._kernels.design cimport Design


cdef class Moves:
    cdef readonly cnp.ndarray columns, entry, swap, partner, exit


cdef cnp.ndarray hessian_rows(Design design, cnp.ndarray weights, left, right)
cdef double solve_support(
    list rows, cnp.ndarray members, cnp.ndarray ridge, cnp.ndarray pull, cnp.ndarray coef
) except? -1
cdef Moves explore(
    list rows, cnp.ndarray members, cnp.ndarray ridge, cnp.ndarray diagonal, cnp.ndarray pull,
    cnp.ndarray coef, bint pull_at_zero, Py_ssize_t n_fixed, double discount, int n_threads,
)
