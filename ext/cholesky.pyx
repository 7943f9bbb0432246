"""A Cholesky factor that can grow, shrink, and pass over dependent rows."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.products cimport (
    LEFT_PANEL,
    Grid,
    Panel,
    add_combinations,
    add_inner_products,
    add_multiple,
)

cnp.import_array()

cdef enum:
    GROUP = 48  # Rows that one task carries through the substitution.
    BLOCK = 192  # Rows that are factored between two parallel steps.

cdef struct Substitution:
    void* factor
    double* rows
    Py_ssize_t step, count, start, stop
    bint triangular  # Row i is zero before column i.


cdef void subtract_known(
    Cholesky factor, double* rows, Py_ssize_t step, Py_ssize_t count, Py_ssize_t origin,
    Py_ssize_t start, Py_ssize_t width,
) noexcept nogil:
    """Take from a panel of columns what the columns from `origin` up to it already explain."""
    cdef const double* pivots[LEFT_PANEL]
    cdef const double* solved[GROUP]
    cdef Py_ssize_t i
    if start == origin:
        return
    for i in range(width):
        pivots[i] = factor.values + (start + i) * factor.step + origin
    for i in range(count):
        solved[i] = rows + i * step + origin
    if count < 4:
        add_inner_products(
            Panel(&solved[0], count), Panel(&pivots[0], width), start - origin, NULL, -1, width,
            Grid(rows + start, step, 1),
        )
    else:
        add_inner_products(
            Panel(&pivots[0], width), Panel(&solved[0], count), start - origin, NULL, -1, count,
            Grid(rows + start, 1, step),
        )


cdef void substitute(
    Cholesky factor, double* rows, Py_ssize_t step, Py_ssize_t count, Py_ssize_t origin,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Carry the solution of L x = row from column `start` to `stop`, for up to GROUP rows."""
    cdef double panel[LEFT_PANEL][GROUP]
    cdef Py_ssize_t first, i, j, k, width
    cdef const double* pivots
    cdef double value
    for first from start <= first < stop by LEFT_PANEL:
        width = min(<Py_ssize_t>LEFT_PANEL, stop - first)
        subtract_known(factor, rows, step, count, origin, first, width)
        for j in range(width):
            pivots = factor.values + (first + j) * factor.step + first
            if count == 1:
                value = rows[first + j]
                for k in range(j):
                    value -= pivots[k] * rows[first + k]
                rows[first + j] = value * factor.inverse[first + j]
                continue
            for i in range(count):
                panel[j][i] = rows[i * step + first + j]
            for k in range(j):
                add_multiple(panel[j], -pivots[k], panel[k], count)
            for i in range(count):
                panel[j][i] *= factor.inverse[first + j]
                rows[i * step + first + j] = panel[j][i]


cdef int substitute_group(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Substitution* job = <Substitution*>context
    cdef Py_ssize_t first = index * GROUP
    cdef Py_ssize_t origin = first if job.triangular else 0
    substitute(
        <Cholesky>job.factor, job.rows + first * job.step, job.step,
        min(<Py_ssize_t>GROUP, job.count - first), origin, max(origin, job.start), job.stop,
    )
    return 0


cdef int substitute_all(Cholesky factor, Substitution job) except -1 nogil:
    cdef bint large = <double>job.count * job.stop * (job.stop - job.start) > 1e6
    return pool.run(
        substitute_group, &job, (job.count + GROUP - 1) // GROUP, factor.n_threads if large else 1
    )


cdef void factor_panel(
    Cholesky factor, Py_ssize_t start, Py_ssize_t stop, double tolerance, bint damp
) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef double* row
    cdef double value, original
    subtract_known(
        factor, factor.values + start * factor.step, factor.step, stop - start, 0, start,
        stop - start,
    )
    for i in range(start, stop):
        row, original = factor.values + i * factor.step, factor.inverse[i]
        for j in range(start, i + 1):
            value = row[j]
            for k in range(start, j):
                value -= row[k] * factor.values[j * factor.step + k]
            row[j] = value * factor.inverse[j] if j < i else value
        if original >= 0:
            factor.smallest_pivot = min(
                factor.smallest_pivot, row[i] / original if original > 0 else 0
            )
        if original > 0 and (damp or row[i] > tolerance * original):
            # A negative pivot shows the rounding. Staying well above it keeps it from growing.
            row[i] = sqrt(max(row[i], tolerance * original, -100 * row[i]))
            factor.inverse[i] = 1 / row[i]
        else:
            row[i] = factor.inverse[i] = 0


cdef class Cholesky:
    """The lower factor L of a symmetric matrix, by rows `step` apart.

    `smallest_pivot` is the least share of a diagonal entry that earlier rows leave unexplained.
    """

    def __cinit__(self, int n_threads):
        self.n_threads = n_threads

    def __dealloc__(self):
        free(self.values)
        free(self.inverse)

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil:
        if capacity <= self.capacity:
            return 0
        if self.capacity:
            capacity += capacity // 2
        # An odd number of cache lines keeps the rows out of each other's cache sets.
        cdef Py_ssize_t i, step = (capacity + 7) // 16 * 16 + 8
        self.inverse = <double*>resized(self.inverse, capacity * sizeof(double))
        self.values = <double*>resized(self.values, capacity * step * sizeof(double))
        for i in range(self.size - 1, 0, -1):
            memmove(self.values + i * step, self.values + i * self.step, (i + 1) * sizeof(double))
        self.capacity, self.step = capacity, step
        return 0

    cdef int extend(self, Py_ssize_t size, double tolerance, bint damp) except -1 nogil:
        """Factor the matrix rows that the caller has written from `self.size` up to `size`.

        A row whose pivot share is under `tolerance` is left out or, with `damp`, raised to it.
        A row with a negative diagonal is left out without counting as a small pivot.
        """
        cdef Py_ssize_t i, block, start, stop, done = 0
        if self.size == 0:
            self.smallest_pivot = 1
        for i in range(self.size, size):
            self.inverse[i] = self.values[i * self.step + i]
        for block from self.size <= block < size by BLOCK:
            if block > done:
                substitute_all(self, Substitution(
                    <void*>self, self.values + block * self.step, self.step, size - block, done,
                    block, False,
                ))
            done = block
            for start from block <= start < min(block + BLOCK, size) by LEFT_PANEL:
                stop = min(start + LEFT_PANEL, size)
                substitute(
                    self, self.values + start * self.step, self.step, stop - start, 0, block, start
                )
                factor_panel(self, start, stop, tolerance, damp)
        self.size = size
        return 0

    cdef void remove(self, Py_ssize_t index, double* scratch) noexcept nogil:
        """Drop a row and its column by Givens rotations. `scratch` holds 2 * size values."""
        cdef double* cosine = scratch
        cdef double* sine = scratch + self.size
        cdef double carried[4]
        cdef double value, length
        cdef double* rows
        cdef Py_ssize_t first, count, i, j, step = self.step
        self.size -= 1
        for first from index <= first < self.size by 4:
            count = min(<Py_ssize_t>4, self.size - first)
            rows = self.values + first * step
            for i in range(count):
                memcpy(rows + i * step, rows + (i + 1) * step, index * sizeof(double))
                carried[i] = rows[(i + 1) * step + index]
            # Each row is one chain of dependent rotations, so four rows go together.
            for j in range(index, first):
                for i in range(4):
                    if i < count:
                        value = rows[(i + 1) * step + j + 1]
                        rows[i * step + j] = cosine[j] * carried[i] + sine[j] * value
                        carried[i] = cosine[j] * value - sine[j] * carried[i]
            for i in range(count):
                for j in range(first, first + i):
                    value = rows[(i + 1) * step + j + 1]
                    rows[i * step + j] = cosine[j] * carried[i] + sine[j] * value
                    carried[i] = cosine[j] * value - sine[j] * carried[i]
                j = first + i
                value = rows[(i + 1) * step + j + 1]
                length = sqrt(carried[i] * carried[i] + value * value)
                rows[i * step + j], self.inverse[j] = length, 1 / length
                cosine[j], sine[j] = carried[i] / length, value / length

    cdef void scale(self, double factor) noexcept nogil:
        """Become the factor of `factor` times the matrix."""
        cdef Py_ssize_t i, j
        cdef double root = sqrt(factor)
        for i in range(self.size):
            self.inverse[i] /= root
            for j in range(i + 1):
                self.values[i * self.step + j] *= root

    cdef void solve(self, double* x) noexcept nogil:
        """Overwrite `x` with the solution of L L' s = x; rows that are left out get zero."""
        cdef const double* rows[8]
        cdef double factors[8]
        cdef Py_ssize_t i, start, stop = self.size
        substitute(self, x, 0, 1, 0, 0, self.size)
        while stop > 0:
            start = max(stop - 8, 0)
            for i in range(stop - 1, start - 1, -1):
                x[i] *= self.inverse[i]
                rows[i - start], factors[i - start] = self.values + i * self.step, -x[i]
                add_multiple(x + start, -x[i], self.values + i * self.step + start, i - start)
            if start:
                add_combinations(
                    Panel(&rows[0], stop - start), start, Grid(&factors[0], 0, 1), 1, x, 0
                )
            stop = start

    cdef int inverse_root(self, double* out) except -1 nogil:
        """Write the upper triangular W for which W W' is the inverse of the matrix."""
        cdef Py_ssize_t i
        memset(out, 0, self.size * self.size * sizeof(double))
        for i in range(self.size):
            out[i * self.size + i] = 1
        return substitute_all(
            self, Substitution(<void*>self, out, self.size, self.size, 0, self.size, True)
        )


def factor_with_gaps(cnp.ndarray matrix not None, double tolerance, int n_threads):
    """Return the lower factor of `matrix`, with a zero diagonal in the rows that are left out.

    Such a row keeps its coordinates in the earlier rows, and takes no part in the later ones.
    """
    cdef Py_ssize_t i, size = len(matrix)
    cdef Cholesky factor = Cholesky(n_threads)
    cdef double* source = doubles(matrix, size * size)
    result = np.zeros((size, size))
    cdef double* out = doubles(result, size * size)
    with nogil:
        factor.reserve(size)
        for i in range(size):
            memcpy(factor.values + i * factor.step, source + i * size, (i + 1) * sizeof(double))
        factor.extend(size, tolerance, False)
        for i in range(size):
            memcpy(out + i * size, factor.values + i * factor.step, (i + 1) * sizeof(double))
    return result
