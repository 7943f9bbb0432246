"""Register-blocked products of vectors: the arithmetic under Design and Cholesky.

BLAS is not used here. Its threads spin against the pool's and ignore `n_threads`, its sums
depend on its own thread count, and it cannot read a chosen set of columns in place.
"""

from oddsmith._kernels.simd cimport LANES, load, load_some, splat, store, store_some, total, vec


cdef inline void multiply_block(
    const double** left, int n_left, const double** right, vec* sums, Py_ssize_t at,
    Py_ssize_t remaining,
) noexcept nogil:
    cdef vec values[3]
    cdef vec other
    cdef int i, j
    for i in range(n_left):
        values[i] = load_some(left[i] + at, remaining)
    for j in range(4):
        other = load_some(right[j] + at, remaining)
        for i in range(n_left):
            sums[4 * i + j] = sums[4 * i + j] + values[i] * other


cdef inline void add_block(
    const double** left, int n_left, const double** right, Py_ssize_t n_right, Py_ssize_t start,
    Py_ssize_t length, double factor, Grid out,
) noexcept nogil:
    """Add the products of `n_left` (at most 3) by 4 vectors: their sums fill the registers."""
    cdef vec sums[12]
    cdef const double* others[4]
    cdef Py_ssize_t at, whole = length - length % LANES
    cdef int i, j
    for j in range(4):
        others[j] = right[min(j, n_right - 1)] + start
    for i in range(4 * n_left):
        sums[i] = splat(0)
    for at from 0 <= at < whole by LANES:
        multiply_block(left, n_left, others, sums, at, LANES)
    if whole < length:
        multiply_block(left, n_left, others, sums, whole, length - whole)
    for i in range(n_left):
        for j in range(4):
            if j < n_right:
                out.values[i * out.row_step + j * out.column_step] += (
                    factor * total(sums[4 * i + j])
                )


cdef void add_panel(
    const double** left, Py_ssize_t n_left, Panel right, Py_ssize_t start, Py_ssize_t length,
    double factor, Py_ssize_t diagonal, Grid out,
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef Grid block = out
    cdef const double** others
    for j from 0 <= j < min(right.count, diagonal + n_left) by 4:
        others = right.vectors + j
        for i from 0 <= i < n_left by 3:
            if j > diagonal + i + 2:
                continue
            block.values = out.values + i * out.row_step + j * out.column_step
            if n_left - i >= 3:
                add_block(left + i, 3, others, right.count - j, start, length, factor, block)
            elif n_left - i == 2:
                add_block(left + i, 2, others, right.count - j, start, length, factor, block)
            else:
                add_block(left + i, 1, others, right.count - j, start, length, factor, block)


cdef void add_inner_products(
    Panel left, Panel right, Py_ssize_t length, const double* weights, double factor,
    Py_ssize_t diagonal, Grid out,
) noexcept nogil:
    """out[i, j] += factor * sum(weights * left[i] * right[j]), at least for j <= i + diagonal."""
    cdef vec weighted[LEFT_PANEL][(PANEL_ROWS + 8) >> 1]  # As vectors, for their alignment.
    cdef const double* panel[LEFT_PANEL]
    cdef Py_ssize_t first, start, i, at, count, n_left
    cdef Py_ssize_t stride = PANEL_ROWS if weights or left.count > 3 else length
    cdef const double* source
    cdef double* target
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
            add_panel(panel, n_left, right, start, count, factor, diagonal + first, rows)


cdef inline void combine_lanes(
    const double** columns, int n_columns, vec* coef, int n_outputs, double* out,
    Py_ssize_t out_step, Py_ssize_t at, Py_ssize_t remaining,
) noexcept nogil:
    cdef vec values[8]
    cdef vec result
    cdef int j, k
    for j in range(n_columns):
        values[j] = load_some(columns[j] + at, remaining)
    for k in range(n_outputs):
        result = load_some(out + k * out_step + at, remaining)
        for j in range(n_columns):
            result = result + coef[k * n_columns + j] * values[j]
        store_some(out + k * out_step + at, result, remaining)


cdef inline void combine_block(
    const double** columns, int n_columns, Grid coef, int n_outputs, double* out,
    Py_ssize_t out_step, Py_ssize_t length,
) noexcept nogil:
    cdef vec factors[12]
    cdef const double* sources[8]
    cdef Py_ssize_t at, whole = length - length % LANES
    cdef int j, k
    for j in range(n_columns):
        sources[j] = columns[j]
        for k in range(n_outputs):
            factors[k * n_columns + j] = splat(
                coef.values[k * coef.row_step + j * coef.column_step]
            )
    for at from 0 <= at < whole by LANES:
        combine_lanes(sources, n_columns, factors, n_outputs, out, out_step, at, LANES)
    if whole < length:
        combine_lanes(sources, n_columns, factors, n_outputs, out, out_step, whole, length - whole)


cdef void add_combinations(
    Panel columns, Py_ssize_t length, Grid coef, Py_ssize_t n_outputs, double* out,
    Py_ssize_t out_step,
) noexcept nogil:
    """out[k] += the sum of coef[k, j] * columns[j]. Columns with no coefficient are not read."""
    cdef const double* used[8]
    cdef double factors[8][3]
    cdef Grid block = Grid(&factors[0][0], 1, 3)
    cdef Py_ssize_t j, k, width, capacity, count, first = 0
    cdef double* target
    cdef bint needed
    while first < n_outputs:
        width = 3 if n_outputs - first >= 3 else 1
        capacity = 4 if width == 3 else 8
        target = out + first * out_step
        count = 0
        for j in range(columns.count):
            needed = False
            for k in range(width):
                factors[count][k] = coef.values[(first + k) * coef.row_step + j * coef.column_step]
                needed |= factors[count][k] != 0
            used[count] = columns.vectors[j]
            count += needed
            if count == capacity or (count and j == columns.count - 1):
                for k in range(count, capacity):
                    used[k] = used[0]
                    factors[k][0] = factors[k][1] = factors[k][2] = 0
                if width == 3:
                    combine_block(used, 4, block, 3, target, out_step, length)
                elif count > 4:
                    combine_block(used, 8, block, 1, target, out_step, length)
                else:
                    combine_block(used, 4, block, 1, target, out_step, length)
                count = 0
        first += width
