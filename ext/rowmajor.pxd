# Matrix-vector products on adjacent columns of a row-major array, read along its rows.
from oddsmith._kernels.simd cimport LANES, gather_floats, load, prefetch, splat, store, total, vec

ctypedef fused real:
    float
    double

# The last vector of a row overlaps the one before, so `shift`, coefficients and products are
# laid out as whole vectors: see `padded_index`.
cdef struct RowBlock:
    const void* values
    Py_ssize_t stride, width
    const double* shift
    bint single


cdef inline Py_ssize_t padded_width(Py_ssize_t width) noexcept nogil:
    return (width + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t padded_index(Py_ssize_t j, Py_ssize_t width) noexcept nogil:
    return j if j < width - width % LANES else j + padded_width(width) - width


cdef inline vec load_real(const real* values) noexcept nogil:
    if real is float:
        return gather_floats(values, 1)
    else:
        return load(values)


cdef inline void fetch_group(const real* rows, Py_ssize_t j) noexcept nogil:
    """Fetch a later group of four rows, as far along as column j of this group has come."""
    prefetch(rows + 4 * j)
    prefetch(rows + 4 * j + 2 * LANES)


cdef inline void multiply_group(
    const real* rows, int count, RowBlock block, const double* coef, double* out, Py_ssize_t ahead
) noexcept nogil:
    cdef vec sums[4]
    cdef vec shift, factor
    cdef Py_ssize_t i, j, at
    for i in range(count):
        sums[i] = splat(0)
    for j from 0 <= j < block.width by LANES:
        at, shift, factor = min(j, block.width - LANES), load(block.shift + j), load(coef + j)
        fetch_group(rows + ahead * block.stride, j)
        for i in range(count):
            sums[i] = sums[i] + (load_real(rows + i * block.stride + at) - shift) * factor
    for i in range(count):
        out[i] += total(sums[i])


cdef inline void correlate_group(
    const real* rows, int count, RowBlock block, const double* x, double* out, Py_ssize_t ahead
) noexcept nogil:
    cdef vec factors[4]
    cdef vec shift, result
    cdef Py_ssize_t i, j, at
    for i in range(count):
        factors[i] = splat(x[i])
    for j from 0 <= j < block.width by LANES:
        at, shift, result = min(j, block.width - LANES), load(block.shift + j), load(out + j)
        fetch_group(rows + ahead * block.stride, j)
        for i in range(count):
            result = result + (load_real(rows + i * block.stride + at) - shift) * factors[i]
        store(out + j, result)


cdef inline void each_group(
    const real* rows, Py_ssize_t count, RowBlock block, const double* x, double* out,
    bint transposed,
) noexcept nogil:
    cdef Py_ssize_t i, whole = count - count % 4, ahead = 4 + 512 // block.width
    for i from 0 <= i < whole by 4:
        if transposed:
            correlate_group(rows + i * block.stride, 4, block, x + i, out, ahead)
        else:
            multiply_group(rows + i * block.stride, 4, block, x, out + i, ahead)
    for i in range(whole, count):
        if transposed:
            correlate_group(rows + i * block.stride, 1, block, x + i, out, ahead)
        else:
            multiply_group(rows + i * block.stride, 1, block, x, out + i, ahead)


cdef inline void add_row_products(
    RowBlock block, Py_ssize_t start, Py_ssize_t count, const double* x, double* out,
    bint transposed,
) noexcept nogil:
    """Add `count` rows of the block, or their transpose, times `x` to `out`."""
    start *= block.stride
    if block.single:
        each_group(<const float*>block.values + start, count, block, x, out, transposed)
    else:
        each_group(<const double*>block.values + start, count, block, x, out, transposed)
