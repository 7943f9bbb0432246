# How one column is stored, and the only code that reads the storage.
from libc.stdint cimport int32_t

from oddsmith._kernels.simd cimport LANES, gather, gather_floats, prefetch, store

cdef enum:
    MAX_TILE = 1024  # The most rows of dense columns that are read at once.

cdef struct Column:
    const void* values  # NULL in a sparse column of ones.
    Py_ssize_t stride  # Dense, in values; 0 for the intercept.
    double shift  # Dense: taken from every value, so that a large mean costs no digits.
    bint single  # Dense: float32.
    bint ready  # Dense: contiguous float64 with no shift, so it is read in place.
    const int32_t* rows  # Sparse; NULL when dense.
    const int32_t* bands  # Sparse: the first entry of each band of rows, then the entry count.


cdef inline double value_at(const Column* column, Py_ssize_t row) noexcept nogil:
    if column.single:
        return (<const float*>column.values)[row * column.stride] - column.shift
    return (<const double*>column.values)[row * column.stride] - column.shift


cdef inline void fetch(const Column* column, Py_ssize_t row) noexcept nogil:
    """Start bringing a value into cache. A row past the end does no harm."""
    prefetch(<const char*>column.values + row * column.stride * (4 if column.single else 8))


cdef inline void unpack(
    const Column* column, Py_ssize_t start, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, stride = column.stride, whole = count - count % LANES
    cdef const double* doubles = <const double*>column.values + start * stride
    cdef const float* floats = <const float*>column.values + start * stride
    cdef double shift = column.shift
    if stride == 1 and column.single:
        for i in range(whole):
            out[i] = floats[i] - shift
    elif stride == 1:
        for i in range(whole):
            out[i] = doubles[i] - shift
    elif column.single:
        for i from 0 <= i < whole by LANES:
            store(out + i, gather_floats(floats + i * stride, stride) - shift)
    else:
        for i from 0 <= i < whole by LANES:
            store(out + i, gather(doubles + i * stride, stride) - shift)
    for i in range(whole, count):
        out[i] = value_at(column, start + i)


cdef inline const double* read_tile(
    const Column* column, Py_ssize_t start, Py_ssize_t count, double* scratch
) noexcept nogil:
    if column.ready:
        return <const double*>column.values + start * column.stride
    unpack(column, start, count, scratch)
    return scratch


cdef inline double entry(const Column* column, Py_ssize_t k) noexcept nogil:
    return (<const double*>column.values)[k] if column.values else 1


cdef inline void fetch_band(const Column* column, Py_ssize_t band) noexcept nogil:
    """Start bringing a band's first entries into cache."""
    cdef Py_ssize_t k, start = column.bands[band]
    for k from start <= k < min(column.bands[band + 1], start + 192) by 16:
        prefetch(column.rows + k)
        if column.values:
            prefetch(<const double*>column.values + k)
            prefetch(<const double*>column.values + k + 8)


cdef inline double sparse_dot(
    const Column* column, Py_ssize_t start, Py_ssize_t stop, const double* x, const double* weights
) noexcept nogil:
    """Sum entries `start` to `stop` times `x`, and times `weights` unless that is NULL."""
    cdef const int32_t* rows = column.rows
    cdef double sums[4]
    cdef Py_ssize_t i, k = start
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    while k + 4 <= stop:
        for i in range(4):
            sums[i] += entry(column, k + i) * x[rows[k + i]] * (
                weights[rows[k + i]] if weights else 1
            )
        k += 4
    for i in range(k, stop):
        sums[0] += entry(column, i) * x[rows[i]] * (weights[rows[i]] if weights else 1)
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline void sparse_moments(
    const Column* column, Py_ssize_t start, Py_ssize_t stop, const double* weights, double* total,
    double* squares,
) noexcept nogil:
    cdef Column local = column[0]
    cdef double term, first = 0, second = 0
    cdef Py_ssize_t k
    for k in range(start, stop):
        term = entry(&local, k) * weights[local.rows[k]]
        first, second = first + term, second + term * entry(&local, k)
    total[0] += first
    squares[0] += second


cdef inline void sparse_add(
    const Column* column, Py_ssize_t start, Py_ssize_t stop, double factor, const double* weights,
    double* out,
) noexcept nogil:
    cdef Column local = column[0]
    cdef Py_ssize_t k
    for k in range(start, stop):
        out[local.rows[k]] += factor * entry(&local, k) * (weights[local.rows[k]] if weights else 1)
