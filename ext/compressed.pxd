# Products with a sparse block that is stored by rows, which is only ever read whole. What a row
# scatters into is as long as the block is wide, so it stays in the first-level cache.
from libc.stdint cimport int32_t

from oddsmith._kernels.simd cimport prefetch

cdef struct SparseRows:
    const Py_ssize_t* starts  # NULL if there is no such block.
    const int32_t* columns
    const double* values


cdef inline void multiply_compressed(
    SparseRows block, Py_ssize_t start, Py_ssize_t stop, const double* coef, double* out
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef double result
    for i in range(start, stop):
        result = 0
        for k in range(block.starts[i], block.starts[i + 1]):
            result += block.values[k] * coef[block.columns[k]]
        out[i] += result


cdef inline void correlate_compressed(
    SparseRows block, Py_ssize_t start, Py_ssize_t stop, const double* x, double* sums,
    double* squares,
) noexcept nogil:
    """Add to each column's sum of products with `x`, and unless NULL to that of its squares."""
    cdef Py_ssize_t i, k, ahead = block.starts[stop], count = ahead - block.starts[start]
    cdef Py_ssize_t per_row = count // (stop - start) + 1
    cdef double factor, term
    for i in range(start, stop):
        # These rows are in cache, which leaves the memory free to bring the next.
        for k from ahead <= k < ahead + per_row by 16:
            prefetch(block.columns + k)
            prefetch(block.values + k)
            prefetch(block.values + k + 8)
        factor, ahead = x[i], ahead + per_row
        for k in range(block.starts[i], block.starts[i + 1]):
            term = factor * block.values[k]
            sums[block.columns[k]] += term
            if squares:
                squares[block.columns[k]] += term * block.values[k]
