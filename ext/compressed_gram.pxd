from oddsmith._kernels.design cimport SparseRows
from oddsmith._kernels.products cimport Grid

cdef enum:
    CACHED_WIDTH = 512  # Up to this many columns, the result stays near enough in cache.

cdef int compressed_gram(
    SparseRows block, Py_ssize_t n_rows, Py_ssize_t width, const double* weights, Grid out,
    int n_threads,
) except -1 nogil
