# The lower triangle of a few vectors' weighted products. With so few, blocks that straddle the
# diagonal and a pass to weight them would each cost as much as the products that are wanted.
from oddsmith._kernels.products cimport PANEL_ROWS, Grid, Panel, fetch_next
from oddsmith._kernels.simd cimport LANES, lane, load, load_some, splat, store, totals, vec

cdef extern from * nogil:
    """
    #ifdef __AVX2__
    #define keep_in_register(v) __asm__("" : "+x"(v))
    #else
    #define keep_in_register(v)
    #endif
    """
    void keep_in_register(vec)  # Or GCC loads it again for each product.

cdef enum:
    NARROW = 32
    STEP = PANEL_ROWS + 8
    STRETCH = 32  # Rows between two fetches.

# Products of `n_left` vectors with `n_right`, or if `triangle` of some with themselves.
cdef struct Shape:
    int n_left, n_right
    bint triangle, weighted

# A weighted triangle leaves its vectors, times the weights, in `scaled`, STEP apart.
cdef struct Strip:
    const double** right
    const double* weights
    double* scaled
    Py_ssize_t length, out_step
    Panel ahead


cdef inline void narrow_lanes(
    Shape shape, const double** left, const Strip* strip, vec* sums, Py_ssize_t at,
    Py_ssize_t remaining,
) noexcept nogil:
    cdef vec values[4]
    cdef vec other
    cdef int i, j
    for i in range(shape.n_left):
        values[i] = load_some(left[i] + at, remaining)
    for j in range(shape.n_right):
        if not shape.triangle and shape.weighted:
            other = load(strip.scaled + j * STEP + at)
        elif not shape.triangle:
            other = load_some(strip.right[j] + at, remaining)
        elif shape.weighted:
            other = values[j] * load_some(strip.weights + at, remaining)
            store(strip.scaled + j * STEP + at, other)
        else:
            other = values[j]
        keep_in_register(other)
        for i in range(j if shape.triangle else 0, shape.n_left):
            sums[4 * i + j] = sums[4 * i + j] + values[i] * other


cdef inline void narrow_block(
    Shape shape, const double** vectors, Strip* strip, double* out
) noexcept nogil:
    cdef const double* left[4]  # A copy that no store can change.
    cdef vec sums[16]
    cdef vec results[2]
    cdef Py_ssize_t at, whole = strip.length - strip.length % LANES
    cdef int i, j
    for i in range(shape.n_left):
        left[i] = vectors[i]
    for i in range(16):
        sums[i] = splat(0)
    for at from 0 <= at < whole by LANES:
        if at % STRETCH == 0:
            fetch_next(&strip.ahead)
        narrow_lanes(shape, left, strip, sums, at, LANES)
    if whole < strip.length:
        narrow_lanes(shape, left, strip, sums, whole, strip.length - whole)
    for i in range(shape.n_left):
        for j in range(4 // LANES):
            results[j] = totals(&sums[4 * i + j * LANES])
        for j in range(i + 1 if shape.triangle else 4):
            out[i * strip.out_step + j] += lane(results[j // LANES], j % LANES)


cdef inline void add_narrow_products(
    Panel columns, Py_ssize_t length, const double* weights, bint weighted, Grid out, Panel ahead
) noexcept nogil:
    """For up to PANEL_ROWS rows. Meanwhile it fetches addresses from `ahead`."""
    cdef vec scaled[2 * STEP]  # As vectors, for their alignment.
    cdef Strip strip = Strip(NULL, weights, <double*>scaled, length, out.row_step, ahead)
    cdef Py_ssize_t i, j, count = columns.count
    cdef double* cells
    for j from 0 <= j < count by 4:
        strip.right, cells = columns.vectors + j, out.values + j * out.row_step + j
        if count - j >= 4:
            narrow_block(Shape(4, 4, True, weighted), strip.right, &strip, cells)
        elif count - j == 3:
            narrow_block(Shape(3, 3, True, weighted), strip.right, &strip, cells)
        elif count - j == 2:
            narrow_block(Shape(2, 2, True, weighted), strip.right, &strip, cells)
        else:
            narrow_block(Shape(1, 1, True, weighted), strip.right, &strip, cells)
        i = j + 4
        while i < count:
            cells = out.values + i * out.row_step + j
            if count - i == 1:
                narrow_block(Shape(1, 4, False, weighted), columns.vectors + i, &strip, cells)
            elif count - i in (2, 4):
                narrow_block(Shape(2, 4, False, weighted), columns.vectors + i, &strip, cells)
            else:
                narrow_block(Shape(3, 4, False, weighted), columns.vectors + i, &strip, cells)
            i += 2 if count - i == 4 else 3
