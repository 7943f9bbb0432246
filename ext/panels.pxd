# Row-major matrices as the panels that `products` multiplies.
from oddsmith._kernels.products cimport Grid, Panel, add_combinations

cdef enum:
    INNER = 32  # Rows of the right factor that stay in cache together.


cdef inline Panel panel_of(
    const double* first, Py_ssize_t count, Py_ssize_t step, const double** rows
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        rows[i] = first + i * step
    return Panel(rows, count)


cdef inline void add_product(
    Grid left, Py_ssize_t height, const double* square, Py_ssize_t size, double* out
) noexcept nogil:
    """Add `left` times a square matrix to `out`. The zeros of `left` cost next to nothing."""
    cdef const double* rows[INNER]
    cdef Py_ssize_t at
    for at from 0 <= at < size by INNER:
        add_combinations(
            panel_of(square + at * size, min(size - at, <Py_ssize_t>INNER), size, rows), size,
            Grid(left.values + at * left.column_step, left.row_step, left.column_step), height,
            out, size,
        )
