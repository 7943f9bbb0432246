from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.products cimport Grid

cdef struct Gram:
    Selection left, right
    bint lower  # `left` is the end of `right`, and entries above the diagonal are not wanted.
    const double* weights  # NULL for ones.
    Py_ssize_t every
    Grid out

cdef int gram(Design design, Gram* request) except -1 nogil
