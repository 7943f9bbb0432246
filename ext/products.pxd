from oddsmith._kernels.simd cimport LANES, load, prefetch, splat, store, total, vec

cdef enum:
    LEFT_PANEL = 12  # This many columns of PANEL_ROWS rows stay in the first-level cache.
    PANEL_ROWS = 256
    FETCH_BYTES = 512

# Equally long vectors that may lie anywhere in memory.
cdef struct Panel:
    const double** vectors
    Py_ssize_t count

# Entry (i, j) is at `values + i * row_step + j * column_step`.
cdef struct Grid:
    double* values
    Py_ssize_t row_step, column_step

cdef void add_inner_products(
    Panel left, Panel right, Py_ssize_t length, const double* weights, double factor,
    Py_ssize_t diagonal, Grid out, Panel* ahead=*,
) noexcept nogil
cdef void add_float_products(
    Panel left, Panel right, Py_ssize_t length, Py_ssize_t diagonal, Grid out, Panel* ahead
) noexcept nogil
cdef void add_moments(
    Panel columns, Py_ssize_t length, const double* weights, const double* other, Grid sums,
    double* squares,
) noexcept nogil
cdef void combine(
    Panel columns, Py_ssize_t length, Grid coef, Py_ssize_t n_outputs, double* out,
    Py_ssize_t out_step, bint adding,
) noexcept nogil


cdef inline void fetch_next(Panel* ahead) noexcept nogil:
    """Take an address from `ahead`, and start bringing FETCH_BYTES from there into cache."""
    cdef Py_ssize_t line
    if ahead.count:
        for line from 0 <= line < FETCH_BYTES by 64:
            prefetch(<const char*>ahead.vectors[0] + line)
        ahead[0] = Panel(ahead.vectors + 1, ahead.count - 1)


cdef inline void add_combinations(
    Panel columns, Py_ssize_t length, Grid coef, Py_ssize_t n_outputs, double* out,
    Py_ssize_t out_step,
) noexcept nogil:
    combine(columns, length, coef, n_outputs, out, out_step, True)


cdef inline void mirror(double* square, Py_ssize_t size) noexcept nogil:
    """Copy the lower triangle into the upper."""
    cdef Py_ssize_t i, j
    for i in range(size):
        for j in range(i):
            square[j * size + i] = square[i * size + j]


cdef inline double dot(const double* a, const double* b, Py_ssize_t length) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t k, i = 0
    cdef double result
    for k in range(4):
        sums[k] = splat(0)
    while i + 4 * LANES <= length:
        for k in range(4):
            sums[k] = sums[k] + load(a + i + k * LANES) * load(b + i + k * LANES)
        i += 4 * LANES
    while i + LANES <= length:
        sums[0] = sums[0] + load(a + i) * load(b + i)
        i += LANES
    result = total((sums[0] + sums[1]) + (sums[2] + sums[3]))
    for k in range(i, length):
        result += a[k] * b[k]
    return result


cdef inline double weighted_square(
    const double* x, const double* weights, Py_ssize_t length
) noexcept nogil:
    """Sum weights * x * x; NULL stands for unit weights."""
    cdef vec sums[4]
    cdef Py_ssize_t k, i = 0
    cdef double result
    if not weights:
        return dot(x, x, length)
    for k in range(4):
        sums[k] = splat(0)
    while i + 4 * LANES <= length:
        for k in range(4):
            sums[k] = sums[k] + load(x + i) * load(weights + i) * load(x + i)
            i += LANES
    result = total((sums[0] + sums[1]) + (sums[2] + sums[3]))
    for k in range(i, length):
        result += x[k] * weights[k] * x[k]
    return result


cdef inline void add_multiple(
    double* out, double factor, const double* x, Py_ssize_t length
) noexcept nogil:
    cdef Py_ssize_t k, i = 0
    while i + LANES <= length:
        store(out + i, load(out + i) + factor * load(x + i))
        i += LANES
    for k in range(i, length):
        out[k] += factor * x[k]


cdef inline double sum_of(const double* x, Py_ssize_t length) noexcept nogil:
    cdef vec even = splat(0), odd = splat(0)
    cdef Py_ssize_t k, i = 0
    cdef double result
    while i + 2 * LANES <= length:
        even, odd = even + load(x + i), odd + load(x + i + LANES)
        i += 2 * LANES
    result = total(even + odd)
    for k in range(i, length):
        result += x[k]
    return result
