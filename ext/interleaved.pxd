# A sparse column's products with several vectors at once, each row's values lying side by side.
from libc.string cimport memset

from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.simd cimport LANES, lane, load, splat, vec
from oddsmith._kernels.storage cimport Column, entry


cdef inline double* interleave(
    const double* vectors, Py_ssize_t count, Py_ssize_t length
) except NULL nogil:
    """Return the transpose, which the caller frees. Zeros follow it, for the last row's load."""
    cdef double* result = <double*>resized(NULL, (count * length + LANES) * sizeof(double))
    cdef Py_ssize_t i, k
    for i in range(length):
        for k in range(count):
            result[i * count + k] = vectors[k * length + i]
    memset(result + count * length, 0, LANES * sizeof(double))
    return result


cdef inline void add_sparse_dots(
    const Column* column, Py_ssize_t start, Py_ssize_t stop, const double* interleaved,
    Py_ssize_t count, double* out, Py_ssize_t step,
) noexcept nogil:
    cdef Py_ssize_t i, k, first
    cdef vec sums
    for first from 0 <= first < count by LANES:
        sums = splat(0)
        for i in range(start, stop):
            sums = sums + entry(column, i) * load(interleaved + column.rows[i] * count + first)
        for k in range(LANES):
            if first + k < count:
                out[(first + k) * step] += lane(sums, k)
