from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.products cimport Grid

cdef extern from *:
    # The least pivot share that a rough Gram matrix still gets right to a few digits.
    const double ROUGH_PIVOT "1e-4"

cdef struct Gram:
    Selection left, right
    bint lower  # `left` is the end of `right`, and entries above the diagonal are not wanted.
    const double* weights  # NULL for ones.
    Py_ssize_t every
    Grid out  # Its columns must be adjacent.
    bint rough  # Single precision will do. It is used for large, dense, symmetric products.

cdef int gram(Design design, Gram* request) except -1 nogil


cdef inline double* cell(const Gram* request, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return request.out.values + i * request.out.row_step + j
