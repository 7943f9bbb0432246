# Products on evenly spaced columns of a row-major array, read along its rows.
from oddsmith._kernels.design cimport Plan
from oddsmith._kernels.simd cimport (
    LANES,
    gather,
    gather_floats,
    load,
    prefetch,
    splat,
    store,
    total,
    vec,
)
from oddsmith._kernels.storage cimport Column

ctypedef fused real:
    float
    double

# The last vector of a row overlaps the one before, so `shift`, coefficients and products are
# laid out as whole vectors: see `padded_index`.
cdef struct RowBlock:
    const void* values
    Py_ssize_t stride, across, width  # The steps down and along a row are in values.
    const double* shift
    bint single


cdef inline RowBlock find_row_block(const Plan* plan, Py_ssize_t most_across) noexcept nogil:
    """The plan's last dense columns, if at least 4 are evenly spaced. It leaves `shift` unset."""
    cdef RowBlock block = RowBlock(NULL, 0, 1, 0, NULL, False)
    cdef const Column* column
    cdef Py_ssize_t j, gap, size
    for j in range(plan.n_dense - 1, -1, -1):
        column = plan.columns[j]
        size = 4 if column.single else 8
        gap = <const char*>block.values - <const char*>column.values
        if block.width == 1 and size <= gap <= size * most_across:
            block.across = gap // size
        if column.ready or column.stride == 1 or block.width and not (
            column.stride == block.stride and column.single == block.single
            and gap == size * block.across
        ):
            break
        block.values, block.stride, block.single = column.values, column.stride, column.single
        block.width += 1
    if block.width < 4:
        block.width = 0
    return block


cdef inline Py_ssize_t padded_width(Py_ssize_t width) noexcept nogil:
    return (width + LANES - 1) // LANES * LANES


cdef inline Py_ssize_t padded_index(Py_ssize_t j, Py_ssize_t width) noexcept nogil:
    return j if j < width - width % LANES else j + padded_width(width) - width


cdef inline vec load_real(const real* values, Py_ssize_t step) noexcept nogil:
    if real is float:
        return gather_floats(values, step)
    else:
        return load(values) if step == 1 else gather(values, step)


cdef inline void fetch_next_tile(
    const real* rows, Py_ssize_t apart, Py_ssize_t j, Py_ssize_t across
) noexcept nogil:
    """Fetch two of the four rows that come a tile later. The other product fetches the rest."""
    prefetch(rows + (4 + 2 * (j // LANES % 2)) * apart + j * across)


cdef inline void multiply_group(
    const real* rows, int count, Py_ssize_t gap, RowBlock block, const double* coef, double* out
) noexcept nogil:
    cdef vec sums[4]
    cdef vec shift, factor
    cdef Py_ssize_t i, j, at, apart = gap * block.stride
    for i in range(count):
        sums[i] = splat(0)
    for j from 0 <= j < block.width by LANES:
        at = min(j, block.width - LANES) * block.across
        shift, factor = load(block.shift + j), load(coef + j)
        fetch_next_tile(rows, apart, j, block.across)
        for i in range(count):
            sums[i] = sums[i] + (load_real(rows + i * apart + at, block.across) - shift) * factor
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
        at = min(j, block.width - LANES) * block.across
        shift, result = load(block.shift + j), load(out + j)
        fetch_next_tile(rows + apart, apart, j, block.across)
        for i in range(count):
            result = result + (load_real(rows + i * apart + at, block.across) - shift) * factors[i]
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
    # The first and the third compile to whole loads.
    if block.single and block.across == 1:
        each_group(<const float*>block.values + start, count, block, x, out, transposed)
    elif block.single:
        each_group(<const float*>block.values + start, count, block, x, out, transposed)
    elif block.across == 1:
        each_group(<const double*>block.values + start, count, block, x, out, transposed)
    else:
        each_group(<const double*>block.values + start, count, block, x, out, transposed)


cdef struct RowProducts:
    const double* x  # A row for each output, `x_step` apart.
    double* out  # The same, `out_step` apart, and then any squares.
    Py_ssize_t x_step, out_step, n_outputs
    bint squares  # Weighted by the first output.


cdef inline void correlate_patch(
    const real* rows, Py_ssize_t count, RowBlock block, Py_ssize_t j, int n_vectors,
    RowProducts job, Py_ssize_t first, int n_outputs, bint squares,
) noexcept nogil:
    """Up to 3 outputs by 3 vectors of columns: their sums stay in registers down the tile."""
    cdef vec sums[3][3]
    cdef vec value
    cdef Py_ssize_t at[3]
    cdef Py_ssize_t i
    cdef double* out
    cdef int k, v
    for v in range(n_vectors):
        at[v] = min(j + v * LANES, block.width - LANES)
        for k in range(3):
            sums[k][v] = splat(0)
    # Fetch this patch's share of the next tile: if that has no gaps, along its four quarters.
    cdef bint is_solid = block.stride == block.width < 600
    cdef Py_ssize_t quarter = count // 4 * block.stride if is_solid else block.stride
    cdef Py_ssize_t onward = n_vectors * LANES if is_solid else 4 * block.stride
    cdef const real* ahead = rows + count * block.stride + (j * count // 4 if is_solid else j)
    for i in range(count):
        if first == 0:
            prefetch(ahead)
            prefetch(ahead + (n_vectors - 1) * LANES)
            ahead += quarter if i % 4 < 3 else onward - 3 * quarter
        for v in range(n_vectors):
            value = load_real(rows + at[v], 1) - load(block.shift + j + v * LANES)
            for k in range(n_outputs):
                sums[k][v] = sums[k][v] + value * splat(job.x[(first + k) * job.x_step + i])
            if squares:
                sums[n_outputs][v] = sums[n_outputs][v] + value * splat(job.x[i]) * value
        rows += block.stride
    for k in range(n_outputs + squares):
        out = job.out + (first + k if k < n_outputs else job.n_outputs) * job.out_step + j
        for v in range(n_vectors):
            store(out + v * LANES, load(out + v * LANES) + sums[k][v])


cdef inline void correlate_outputs(
    const real* rows, Py_ssize_t count, RowBlock block, Py_ssize_t j, int n_vectors, RowProducts job
) noexcept nogil:
    cdef Py_ssize_t first = 0
    if job.squares and job.n_outputs > 1:
        correlate_patch(rows, count, block, j, n_vectors, job, 0, 2, True)
        first = 2
    elif job.squares:
        correlate_patch(rows, count, block, j, n_vectors, job, 0, 1, True)
        first = 1
    while first + 3 <= job.n_outputs:
        correlate_patch(rows, count, block, j, n_vectors, job, first, 3, False)
        first += 3
    if job.n_outputs - first == 2:
        correlate_patch(rows, count, block, j, n_vectors, job, first, 2, False)
    elif job.n_outputs - first == 1:
        correlate_patch(rows, count, block, j, n_vectors, job, first, 1, False)


cdef inline void each_patch(
    const real* rows, Py_ssize_t count, RowBlock block, Py_ssize_t first, Py_ssize_t last,
    RowProducts job,
) noexcept nogil:
    while first + 3 * LANES <= last:
        correlate_outputs(rows, count, block, first, 3, job)
        first += 3 * LANES
    while first < last:
        correlate_outputs(rows, count, block, first, 1, job)
        first += LANES


cdef inline void correlate_rows(
    RowBlock block, Py_ssize_t start, Py_ssize_t count, Py_ssize_t first, Py_ssize_t last,
    RowProducts job,
) noexcept nogil:
    """Add the products of `count` rows with several outputs, for padded columns first to last.

    The columns must be adjacent.
    """
    start *= block.stride
    if block.single:
        each_patch(<const float*>block.values + start, count, block, first, last, job)
    else:
        each_patch(<const double*>block.values + start, count, block, first, last, job)
