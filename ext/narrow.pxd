# The lower triangle of a few vectors' weighted products. With so few, blocks that straddle the
# diagonal and weighted copies would each cost as much as the products that are wanted.
from oddsmith._kernels.products cimport Grid, Panel
from oddsmith._kernels.simd cimport LANES, lane, load_some, splat, totals, vec

cdef enum:
    NARROW = 32

# Products of `n_left` vectors with `n_right`, or if `triangle` of some with themselves.
cdef struct Shape:
    int n_left, n_right
    bint triangle, weighted


cdef inline void narrow_lanes(
    Shape shape, const double** left, const double** right, const double* weights, vec* sums,
    Py_ssize_t at, Py_ssize_t remaining,
) noexcept nogil:
    cdef vec values[4]
    cdef vec other
    cdef int i, j
    for i in range(shape.n_left):
        values[i] = load_some(left[i] + at, remaining)
        if shape.weighted and not shape.triangle:
            values[i] = values[i] * load_some(weights + at, remaining)
    for j in range(shape.n_right):
        other = values[j] if shape.triangle else load_some(right[j] + at, remaining)
        if shape.weighted and shape.triangle:
            other = other * load_some(weights + at, remaining)
        for i in range(j if shape.triangle else 0, shape.n_left):
            sums[4 * i + j] = sums[4 * i + j] + values[i] * other


cdef inline void narrow_block(
    Shape shape, const double** left, const double** right, const double* weights,
    Py_ssize_t length, double* out, Py_ssize_t step,
) noexcept nogil:
    cdef vec sums[16]
    cdef vec results[2]
    cdef Py_ssize_t at, whole = length - length % LANES
    cdef int i, j
    for i in range(16):
        sums[i] = splat(0)
    for at from 0 <= at < whole by LANES:
        narrow_lanes(shape, left, right, weights, sums, at, LANES)
    if whole < length:
        narrow_lanes(shape, left, right, weights, sums, whole, length - whole)
    for i in range(shape.n_left):
        for j in range(4 // LANES):
            results[j] = totals(&sums[4 * i + j * LANES])
        for j in range(i + 1 if shape.triangle else 4):
            out[i * step + j] += lane(results[j // LANES], j % LANES)


cdef inline void add_narrow_products(
    Panel columns, Py_ssize_t length, const double* weights, bint weighted, Grid out
) noexcept nogil:
    cdef Py_ssize_t i, j, count = columns.count, step = out.row_step
    cdef const double** right
    cdef const double** left
    cdef double* cells
    for j from 0 <= j < count by 4:
        right, cells = columns.vectors + j, out.values + j * step + j
        if count - j >= 4:
            narrow_block(Shape(4, 4, True, weighted), right, right, weights, length, cells, step)
        elif count - j == 3:
            narrow_block(Shape(3, 3, True, weighted), right, right, weights, length, cells, step)
        elif count - j == 2:
            narrow_block(Shape(2, 2, True, weighted), right, right, weights, length, cells, step)
        else:
            narrow_block(Shape(1, 1, True, weighted), right, right, weights, length, cells, step)
        i = j + 4
        while i < count:
            left, cells = columns.vectors + i, out.values + i * step + j
            if count - i == 1:
                narrow_block(Shape(1, 4, 0, weighted), left, right, weights, length, cells, step)
            elif count - i in (2, 4):
                narrow_block(Shape(2, 4, 0, weighted), left, right, weights, length, cells, step)
            else:
                narrow_block(Shape(3, 4, 0, weighted), left, right, weights, length, cells, step)
            i += 2 if count - i == 4 else 3
