# Products with a sparse block that is stored by rows, which is only ever read whole. What a row
# scatters into is as long as the block is wide, so it stays in the first-level cache.
from libc.stdint cimport int32_t, int64_t

from oddsmith._kernels.design cimport SparseRows
from oddsmith._kernels.simd cimport LANES, choose, less, load, prefetch, splat, total, vec

ctypedef fused place:
    int32_t
    int64_t
    double

ctypedef fused sought:
    Py_ssize_t
    double

cdef enum:
    STRIDE = 12  # Entries of a row that are multiplied between two tests for its end.


cdef inline void multiply_compressed(
    SparseRows block, Py_ssize_t start, Py_ssize_t stop, const double* coef, double* out
) noexcept nogil:
    cdef double[LANES] places, factors
    cdef Py_ssize_t i, j, k, at, end
    cdef vec sums, remaining
    for j in range(LANES):
        places[j] = j
    for i in range(start, stop):
        at, end, sums = block.starts[i], block.starts[i + 1], splat(0)
        # Rows differ in length, and reading past the end costs less than a wrong guess of it.
        while at < end and at + STRIDE <= block.starts[stop]:
            remaining = splat(end - at) - load(places)
            for k from 0 <= k < STRIDE by LANES:
                for j in range(LANES):
                    factors[j] = coef[block.columns[at + k + j]]
                sums = sums + choose(
                    less(splat(k), remaining), load(block.values + at + k) * load(factors), splat(0)
                )
            at += STRIDE
        out[i] += total(sums)
        for k in range(at, end):
            out[i] += block.values[k] * coef[block.columns[k]]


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


cdef inline Py_ssize_t first_at_least(
    const place* rising, Py_ssize_t low, Py_ssize_t high, sought value
) noexcept nogil:
    cdef Py_ssize_t middle
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low
