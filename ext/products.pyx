"""Register-blocked products of vectors: the arithmetic under Design and Cholesky.

BLAS is not used here. Its threads spin against the pool's and ignore `n_threads`, its sums
depend on its own thread count, and it cannot read a chosen set of columns in place.
"""

from libc.string cimport memset

from oddsmith._kernels.simd cimport (
    LANES,
    as_floats,
    float_totals,
    floats,
    lane,
    load,
    load_some,
    prefetch,
    splat,
    store,
    store_some,
    total,
    totals,
    vec,
)

cdef extern from "always_inline.h":
    pass

cdef enum:
    DEPTH = 32  # Columns that `combine_four` reads at once.

ctypedef fused lanes:
    vec
    floats

cdef struct Block:
    const double** left
    const double* right[4]
    const double* upcoming  # Fetched into cache meanwhile.
    Py_ssize_t n_right, length
    double factor
    Grid out


cdef inline lanes reinterpret(vec values, lanes* like) noexcept nogil:
    if lanes is floats:
        return as_floats(values)
    else:
        return values


cdef inline void multiply_lanes(
    const Block* block, int n_left, lanes* sums, Py_ssize_t at, Py_ssize_t remaining
) noexcept nogil:
    cdef lanes values[3]
    cdef lanes other
    cdef int i, j
    for i in range(n_left):
        values[i] = reinterpret(load_some(block.left[i] + at, remaining), sums)
    for j in range(4):
        other = reinterpret(load_some(block.right[j] + at, remaining), sums)
        for i in range(n_left):
            sums[4 * i + j] = sums[4 * i + j] + values[i] * other


cdef inline void add_block(const Block* block, int n_left, lanes* sums) noexcept nogil:
    """Add the products of `n_left` (at most 3) by 4 vectors: their sums fill the registers."""
    cdef vec results[4]
    cdef double* out
    cdef Py_ssize_t at, paired = 0, whole = block.length - block.length % LANES
    cdef int i, j
    for i in range(12):
        sums[i] = reinterpret(splat(0), sums)
    if n_left == 1:  # Four sums are too few to hide an addition's latency.
        paired = whole - whole % (2 * LANES)
        for at from 0 <= at < paired by 2 * LANES:
            multiply_lanes(block, 1, sums, at, LANES)
            multiply_lanes(block, 1, sums + 4, at + LANES, LANES)
        for j in range(4):
            sums[j] = sums[j] + sums[4 + j]
    for at from paired <= at < whole by LANES:
        if n_left == 3:
            prefetch(block.upcoming + at)
        multiply_lanes(block, n_left, sums, at, LANES)
    if lanes is vec:
        if whole < block.length:
            multiply_lanes(block, n_left, sums, whole, block.length - whole)
    for i in range(n_left):
        for j in range(4 // LANES):
            if lanes is floats:
                results[j] = float_totals(&sums[4 * i + j * LANES])
            else:
                results[j] = totals(&sums[4 * i + j * LANES])
        out = block.out.values + i * block.out.row_step
        if block.n_right >= 4 and block.out.column_step == 1:
            for j in range(4 // LANES):
                store(out + j * LANES, load(out + j * LANES) + block.factor * results[j])
        else:
            for j in range(4):
                if j < block.n_right:
                    out[j * block.out.column_step] += (
                        block.factor * lane(results[j // LANES], j % LANES)
                    )


cdef inline void add_panel(
    Panel left, Panel right, Py_ssize_t start, Py_ssize_t length, double factor,
    Py_ssize_t diagonal, Grid out, lanes* sums, Panel* ahead,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Block block
    block.length, block.factor, block.out = length, factor, out
    for j from 0 <= j < min(right.count, diagonal + left.count) by 4:
        block.n_right = right.count - j
        for i in range(4):
            block.right[i] = right.vectors[min(j + i, right.count - 1)] + start
        for i from 0 <= i < left.count by 3:
            if j > diagonal + i + 2:
                continue
            if ahead:
                fetch_next(ahead)
            block.left = left.vectors + i
            block.upcoming = right.vectors[min(j + 4 + i // 3, right.count - 1)] + start
            block.out.values = out.values + i * out.row_step + j * out.column_step
            if left.count - i >= 3:
                add_block(&block, 3, sums)
            elif left.count - i == 2:
                add_block(&block, 2, sums)
            else:
                add_block(&block, 1, sums)


cdef void add_float_products(
    Panel left, Panel right, Py_ssize_t length, Py_ssize_t diagonal, Grid out, Panel* ahead
) noexcept nogil:
    """Like `add_inner_products`, for memory that holds `length` floats, a multiple of 8."""
    cdef floats sums[12]
    add_panel(left, right, 0, length // 2, 1, diagonal, out, &sums[0], ahead)


cdef void add_inner_products(
    Panel left, Panel right, Py_ssize_t length, const double* weights, double factor,
    Py_ssize_t diagonal, Grid out, Panel* ahead=NULL,
) noexcept nogil:
    """out[i, j] += factor * sum(weights * left[i] * right[j]), at least for j <= i + diagonal.

    Meanwhile it fetches addresses from `ahead`.
    """
    cdef vec weighted[LEFT_PANEL][(PANEL_ROWS + 8) >> 1]  # As vectors, for their alignment.
    cdef const double* panel[LEFT_PANEL]
    cdef Py_ssize_t first, start, i, at, count, n_left
    cdef Py_ssize_t stride = PANEL_ROWS if weights or left.count > 3 else length
    cdef const double* source
    cdef double* target
    cdef vec sums[12]
    cdef Grid rows = out
    for first from 0 <= first < left.count by LEFT_PANEL:
        n_left = min(<Py_ssize_t>LEFT_PANEL, left.count - first)
        rows.values = out.values + first * out.row_step
        for start from 0 <= start < length by stride:
            count = min(stride, length - start)
            for i in range(n_left):
                source = panel[i] = left.vectors[first + i] + start
                if weights:
                    target = <double*>weighted + i * (PANEL_ROWS + 8)
                    for at in range(count):
                        target[at] = source[at] * weights[start + at]
                    panel[i] = target
            add_panel(
                Panel(&panel[0], n_left), right, start, count, factor, diagonal + first, rows,
                &sums[0], ahead,
            )


cdef inline void moment_lanes(
    const double** columns, const double* weights, const double* other, vec* sums, Py_ssize_t at,
    Py_ssize_t remaining,
) noexcept nogil:
    cdef vec value, weight = load_some(weights + at, remaining)
    cdef vec factor = load_some(other + at, remaining)
    cdef int j
    for j in range(4):
        value = load_some(columns[j] + at, remaining)
        sums[j], sums[4 + j] = sums[j] + weight * value, sums[4 + j] + factor * value
        sums[8 + j] = sums[8 + j] + weight * value * value


cdef void add_moments(
    Panel columns, Py_ssize_t length, const double* weights, const double* other, Grid sums,
    double* squares,
) noexcept nogil:
    """Add each column's products with `weights` and, unless it is NULL, `other` to two rows of
    `sums`, and its weighted square to `squares`."""
    cdef const double* group[8]  # Four columns, and the four that come next.
    cdef const double* second = other if other else weights
    cdef vec parts[12]
    cdef Py_ssize_t first, at, j, whole = length - length % LANES
    for first from 0 <= first < columns.count by 4:
        for j in range(8):
            group[j] = columns.vectors[min(first + j, columns.count - 1)]
        for j in range(12):
            parts[j] = splat(0)
        for at from 0 <= at < whole by LANES:
            prefetch(group[4 + at // LANES % 2] + at)
            prefetch(group[6 + at // LANES % 2] + at)
            moment_lanes(group, weights, second, parts, at, LANES)
        if whole < length:
            moment_lanes(group, weights, second, parts, whole, length - whole)
        for j in range(4):
            if first + j < columns.count:
                sums.values[first + j] += total(parts[j])
                squares[first + j] += total(parts[8 + j])
                if other:
                    sums.values[sums.row_step + first + j] += total(parts[4 + j])


cdef inline void combine_lanes(
    const double** columns, int n_columns, vec* coef, int n_outputs, double* out,
    Py_ssize_t out_step, bint adding, Py_ssize_t at, Py_ssize_t remaining,
) noexcept nogil:
    """The terms are added in order: neighbours often cancel, as raw powers' do."""
    cdef vec sums[3]
    cdef vec value
    cdef int j, k
    for k in range(n_outputs):
        sums[k] = load_some(out + k * out_step + at, remaining) if adding else splat(0)
    for j in range(n_columns):
        value = load_some(columns[j] + at, remaining)
        for k in range(n_outputs):
            sums[k] = sums[k] + coef[k * n_columns + j] * value
    for k in range(n_outputs):
        store_some(out + k * out_step + at, sums[k], remaining)


cdef inline void combine_block(
    const double** columns, int n_columns, Grid coef, int n_outputs, double* out,
    Py_ssize_t out_step, bint adding, Py_ssize_t length,
) noexcept nogil:
    cdef vec factors[12]
    cdef const double* sources[12]
    cdef Py_ssize_t at, whole = length - length % LANES
    cdef int j, k
    for j in range(n_columns):
        sources[j] = columns[j]
        for k in range(n_outputs):
            factors[k * n_columns + j] = splat(
                coef.values[k * coef.row_step + j * coef.column_step]
            )
    for at from 0 <= at < whole by LANES:
        combine_lanes(sources, n_columns, factors, n_outputs, out, out_step, adding, at, LANES)
    if whole < length:
        combine_lanes(
            sources, n_columns, factors, n_outputs, out, out_step, adding, whole, length - whole
        )


cdef inline void combine_tile(
    Panel columns, const double* factors, double* out, Py_ssize_t out_step, bint adding,
    Py_ssize_t at, int n_vectors, Py_ssize_t remaining,
) noexcept nogil:
    """Four outputs' sums stay in registers through all the columns."""
    cdef vec sums[4][3]
    cdef vec values[3]
    cdef Py_ssize_t j
    cdef int i, k
    for k in range(4):
        for i in range(n_vectors):
            sums[k][i] = splat(0)
            if adding:
                sums[k][i] = load_some(out + k * out_step + at + i * LANES, remaining)
    for j in range(columns.count):
        for i in range(n_vectors):
            values[i] = load_some(columns.vectors[j] + at + i * LANES, remaining)
        for k in range(4):
            for i in range(n_vectors):
                sums[k][i] = sums[k][i] + factors[4 * j + k] * values[i]
    for k in range(4):
        for i in range(n_vectors):
            store_some(out + k * out_step + at + i * LANES, sums[k][i], remaining)


cdef void combine_four(
    Panel columns, Py_ssize_t length, Grid coef, double* out, Py_ssize_t out_step, bint adding
) noexcept nogil:
    cdef const double* used[DEPTH]
    cdef double factors[4 * DEPTH]
    cdef Py_ssize_t at, k, j = 0, whole = length - length % (3 * LANES)
    cdef Panel part = Panel(&used[0], 0)
    cdef bint needed
    while j < columns.count or not adding:
        part.count = 0
        while j < columns.count and part.count < DEPTH:
            needed = False
            for k in range(4):
                factors[4 * part.count + k] = coef.values[k * coef.row_step + j * coef.column_step]
                needed |= factors[4 * part.count + k] != 0
            used[part.count] = columns.vectors[j]
            part.count, j = part.count + needed, j + 1
        for at from 0 <= at < whole by 3 * LANES:
            combine_tile(part, factors, out, out_step, adding, at, 3, LANES)
        for at from whole <= at <= length - LANES by LANES:
            combine_tile(part, factors, out, out_step, adding, at, 1, LANES)
        if length % LANES:
            at = length - length % LANES
            combine_tile(part, factors, out, out_step, adding, at, 1, length - at)
        adding = True


cdef void combine(
    Panel columns, Py_ssize_t length, Grid coef, Py_ssize_t n_outputs, double* out,
    Py_ssize_t out_step, bint adding,
) noexcept nogil:
    """Add the sum of coef[k, j] * columns[j] to out[k] or, unless `adding`, write it there.

    Columns with no coefficient are not read.
    """
    cdef const double* used[12]
    cdef double factors[12][3]
    cdef Grid block = Grid(&factors[0][0], 1, 3)
    cdef Py_ssize_t j, k, width, capacity, count, first = 0
    cdef double* target
    cdef bint needed, filled
    # With so many outputs the columns come from the cache, so many can be read at once.
    while n_outputs >= 8 and first + 4 <= n_outputs:
        combine_four(
            columns, length,
            Grid(coef.values + first * coef.row_step, coef.row_step, coef.column_step),
            out + first * out_step, out_step, adding,
        )
        first += 4
    while first < n_outputs:
        width = 3 if n_outputs - first >= 3 else 1
        capacity = 4 if width == 3 else 8 if columns.count > 12 else 12
        target, filled, count = out + first * out_step, adding, 0
        for j in range(columns.count):
            needed = False
            for k in range(width):
                factors[count][k] = coef.values[(first + k) * coef.row_step + j * coef.column_step]
                needed |= factors[count][k] != 0
            used[count] = columns.vectors[j]
            count += needed
            if count == capacity or (count and j == columns.count - 1):
                for k in range(count, (count + 3) // 4 * 4):
                    used[k] = used[0]
                    factors[k][0] = factors[k][1] = factors[k][2] = 0
                if width == 3:
                    combine_block(used, 4, block, 3, target, out_step, filled, length)
                elif count > 8:
                    combine_block(used, 12, block, 1, target, out_step, filled, length)
                elif count > 4:
                    combine_block(used, 8, block, 1, target, out_step, filled, length)
                else:
                    combine_block(used, 4, block, 1, target, out_step, filled, length)
                filled, count = True, 0
        for k in range(0 if filled else width):
            memset(target + k * out_step, 0, length * sizeof(double))
        first += width
