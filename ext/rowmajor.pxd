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


cdef inline void fetch_next_tile(const real* rows, Py_ssize_t apart, Py_ssize_t j) noexcept nogil:
    """Fetch two of the four rows that come a tile later. The other product fetches the rest."""
    prefetch(rows + (4 + 2 * (j // LANES % 2)) * apart + j)


cdef inline void multiply_group(
    const real* rows, int count, Py_ssize_t gap, RowBlock block, const double* coef, double* out
) noexcept nogil:
    cdef vec sums[4]
    cdef vec shift, factor
    cdef Py_ssize_t i, j, at, apart = gap * block.stride
    for i in range(count):
        sums[i] = splat(0)
    for j from 0 <= j < block.width by LANES:
        at, shift, factor = min(j, block.width - LANES), load(block.shift + j), load(coef + j)
        fetch_next_tile(rows, apart, j)
        for i in range(count):
            sums[i] = sums[i] + (load_real(rows + i * apart + at) - shift) * factor
    for i in range(count):
        out[i * gap] += total(sums[i])


cdef inline void correlate_group(
    const real* rows, int count, Py_ssize_t gap, RowBlock block, const double* x, double* out
) noexcept nogil:
    cdef vec factors[4]
    cdef vec shift, result
    cdef Py_ssize_t i, j, at, apart = gap * block.stride
    for i in range(count):
        factors[i] = splat(x[i * gap])
    for j from 0 <= j < block.width by LANES:
        at, shift, result = min(j, block.width - LANES), load(block.shift + j), load(out + j)
        fetch_next_tile(rows + apart, apart, j)
        for i in range(count):
            result = result + (load_real(rows + i * apart + at) - shift) * factors[i]
        store(out + j, result)


cdef inline void each_group(
    const real* rows, Py_ssize_t count, RowBlock block, const double* x, double* out,
    bint transposed,
) noexcept nogil:
    # A group has a row from each quarter of the tile: memory serves four streams faster than one.
    cdef Py_ssize_t i, gap = count // 4
    for i in range(gap):
        if transposed:
            correlate_group(rows + i * block.stride, 4, gap, block, x + i, out)
        else:
            multiply_group(rows + i * block.stride, 4, gap, block, x, out + i)
    for i in range(4 * gap, count):
        if transposed:
            correlate_group(rows + i * block.stride, 1, 0, block, x + i, out)
        else:
            multiply_group(rows + i * block.stride, 1, 0, block, x, out + i)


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
