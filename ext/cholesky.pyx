"""A Cholesky factor that can grow, shrink, and pass over dependent rows."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memcpy, memmove, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, resized
from oddsmith._kernels.pages cimport in_huge_pages
from oddsmith._kernels.products cimport (
    LEFT_PANEL,
    Grid,
    Panel,
    add_combinations,
    add_inner_products,
    add_multiple,
)
from oddsmith._kernels.simd cimport LANES, load, splat, store, vec

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef extern from "<sched.h>" nogil:
    """
    #define STRIP (2 * LANES)
    """
    enum: STRIP  # Rows whose sums with PIVOTS rows of the factor fill the registers.
    int sched_yield()

cdef enum:
    PIVOTS = 6
    GROUP = 48  # Rows that one task carries through the substitution.

# Rows that are solved together against the factor, from column `origin` on.
cdef struct Group:
    double* rows
    Py_ssize_t step, count, origin
    double* packed  # The solved columns, strip by strip, with a strip's rows side by side.
    Py_ssize_t strip_size

cdef struct Extension:
    void* factor
    Py_ssize_t first, size
    Py_ssize_t finished  # Rows that are final.
    double tolerance
    bint damp

cdef struct Inversion:
    void* factor
    double* out


cdef inline double unexplained(
    const double* row, const double* pivots, Py_ssize_t start, Py_ssize_t j
) noexcept nogil:
    """Take from `row[j]` what the columns from `start` up to it explain."""
    cdef double value = row[j]
    cdef Py_ssize_t k
    for k in range(start, j):
        value -= pivots[k] * row[k]
    return value


cdef void subtract_known(
    Cholesky factor, double* rows, Py_ssize_t step, Py_ssize_t count, Py_ssize_t start,
    Py_ssize_t width,
) noexcept nogil:
    """Take from a panel of columns what the columns before it already explain."""
    cdef const double* pivots[LEFT_PANEL]
    cdef const double* solved[LEFT_PANEL]
    cdef Py_ssize_t i
    if start == 0:
        return
    for i in range(width):
        pivots[i] = factor.values + (start + i) * factor.step
    for i in range(count):
        solved[i] = rows + i * step
    add_inner_products(
        Panel(&solved[0], count), Panel(&pivots[0], width), start, NULL, -1, width,
        Grid(rows + start, step, 1),
    )


cdef void substitute(
    Cholesky factor, double* rows, Py_ssize_t step, Py_ssize_t count, Py_ssize_t stop
) noexcept nogil:
    """Solve L x = row in the first `stop` columns, for a few rows."""
    cdef Py_ssize_t first, i, j, last
    cdef const double* pivots
    cdef double value
    for first from 0 <= first < stop by LEFT_PANEL:
        last = min(first + LEFT_PANEL, stop)
        subtract_known(factor, rows, step, count, first, last - first)
        for j in range(first, last):
            pivots = factor.values + j * factor.step
            for i in range(count):
                value = unexplained(rows + i * step, pivots, first, j)
                rows[i * step + j] = value * factor.inverse[j]


cdef void substitute_strip(
    Cholesky factor, const Group* group, Py_ssize_t strip, Py_ssize_t low, Py_ssize_t start,
    Py_ssize_t width,
) noexcept nogil:
    """Solve `width` more columns of a strip's rows, from the group's row `low` on."""
    cdef const double* pivots[PIVOTS]
    cdef vec sums[PIVOTS][2]
    cdef vec known[2]
    cdef double* packed = group.packed + strip * group.strip_size
    cdef double* tile = packed + (start - group.origin) * STRIP
    cdef double* rows = group.rows + strip * STRIP * group.step + start
    cdef Py_ssize_t i, j, k, half, high = min(group.count - strip * STRIP, STRIP)
    low = max(low - strip * STRIP, 0)
    if high - low < STRIP or width < PIVOTS:
        memset(tile, 0, PIVOTS * STRIP * sizeof(double))
    for i in range(low, high):
        for j in range(width):
            tile[j * STRIP + i] = rows[i * group.step + j]
    for j in range(PIVOTS):
        pivots[j] = factor.values + (start + min(j, width - 1)) * factor.step
        sums[j][0] = sums[j][1] = splat(0)
    for k in range(group.origin, start):
        known[0], known[1] = load(packed), load(packed + LANES)
        packed += STRIP
        for j in range(PIVOTS):
            for half in range(2):
                sums[j][half] = sums[j][half] + pivots[j][k] * known[half]
    for j in range(PIVOTS):
        for half in range(2 if j < width else 0):
            known[half] = load(tile + j * STRIP + half * LANES) - sums[j][half]
            for k in range(j):
                known[half] = known[half] - pivots[j][start + k] * sums[k][half]
            sums[j][half] = known[half] * factor.inverse[start + j]
            store(tile + j * STRIP + half * LANES, sums[j][half])
    for i in range(low, high):
        for j in range(width):
            rows[i * group.step + j] = tile[j * STRIP + i]


cdef void substitute_group(
    Cholesky factor, const Group* group, Py_ssize_t low, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    """Carry the group's rows from `low` on through columns `start` to `stop`."""
    cdef Py_ssize_t first, strip, width
    for first from start <= first < stop by PIVOTS:
        width = min(stop - first, <Py_ssize_t>PIVOTS)
        for strip in range(low // STRIP, (group.count + STRIP - 1) // STRIP):
            substitute_strip(factor, group, strip, low, first, width)


cdef void* open_group(
    Group* group, double* rows, Py_ssize_t step, Py_ssize_t count, Py_ssize_t origin,
    Py_ssize_t stop,
) except NULL nogil:
    """Set up a group of at most GROUP rows. The caller frees the memory that this returns."""
    cdef Py_ssize_t strip_size = (stop - origin + PIVOTS) * STRIP
    count = min(count, <Py_ssize_t>GROUP)
    cdef void* memory = resized(NULL, (((count - 1) // STRIP + 1) * strip_size + 8) * 8)
    group[0] = Group(rows, step, count, origin, aligned(memory), strip_size)
    return memory


cdef int invert_group(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Inversion* job = <Inversion*>context
    cdef Py_ssize_t i, first = index * GROUP, size = (<Cholesky>job.factor).size
    cdef Group group
    cdef void* memory = open_group(&group, job.out + first * size, size, size - first, first, size)
    memset(group.rows, 0, group.count * size * sizeof(double))
    for i in range(first, first + group.count):
        job.out[i * size + i] = 1
    substitute_group(<Cholesky>job.factor, &group, 0, first, size)
    free(memory)
    return 0


cdef int factor_group(void* context, Py_ssize_t index, int slot) except -1 nogil:
    """Tasks start in order, so the rows that this one waits for are always being worked on."""
    cdef Extension* job = <Extension*>context
    cdef Py_ssize_t start = 0, stop, first = job.first + index * GROUP
    cdef Py_ssize_t step = (<Cholesky>job.factor).step, last = min(first + GROUP, job.size)
    cdef Group group
    cdef void* memory = open_group(
        &group, (<Cholesky>job.factor).values + first * step, step, last - first, 0, last
    )
    try:
        while start < first:
            # Fixed steps, so that the sums do not depend on the other threads' progress.
            stop = min(start + GROUP, first)
            while pool.peek(&job.finished) < stop:
                pool.check_interrupt()
                sched_yield()
            substitute_group(<Cholesky>job.factor, &group, 0, start, stop)
            start = stop
        for start from first <= start < last by PIVOTS:
            stop = min(start + PIVOTS, last)
            factor_panel(<Cholesky>job.factor, start, stop, job.tolerance, job.damp)
            if stop < last:
                substitute_group(<Cholesky>job.factor, &group, stop - first, start, stop)
        pool.publish(&job.finished, last)
    finally:
        free(memory)
    return 0


cdef void factor_panel(
    Cholesky factor, Py_ssize_t start, Py_ssize_t stop, double tolerance, bint damp
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double* below
    cdef double original
    subtract_known(
        factor, factor.values + start * factor.step, factor.step, stop - start, start, stop - start
    )
    for i in range(start, stop):
        row, original = factor.values + i * factor.step, factor.inverse[i]
        row[i] = unexplained(row, row, start, i)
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
        for j in range(i + 1, stop):  # By columns, the entries need not wait for each other.
            below = factor.values + j * factor.step
            below[i] = unexplained(below, row, start, i) * factor.inverse[i]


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
        in_huge_pages(self.values, capacity * step * sizeof(double))
        for i in range(self.size - 1, 0, -1):
            memmove(self.values + i * step, self.values + i * self.step, (i + 1) * sizeof(double))
        self.capacity, self.step = capacity, step
        return 0

    cdef int extend(self, Py_ssize_t size, double tolerance, bint damp) except -1 nogil:
        """Factor the matrix rows that the caller has written from `self.size` up to `size`.

        A row whose pivot share is under `tolerance` is left out or, with `damp`, raised to it.
        A row with a negative diagonal is left out without counting as a small pivot.
        """
        cdef Py_ssize_t i, count = size - self.size
        cdef Extension job = Extension(<void*>self, self.size, size, self.size, tolerance, damp)
        if self.size == 0:
            self.smallest_pivot = 1
        for i in range(self.size, size):
            self.inverse[i] = self.values[i * self.step + i]
        if count > 3 and size > LEFT_PANEL:
            pool.run(factor_group, &job, (count - 1) // GROUP + 1, threads_for(self, count, size))
        elif count > 0:
            substitute(self, self.values + self.size * self.step, self.step, count, self.size)
            factor_panel(self, self.size, size, tolerance, damp)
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
        substitute(self, x, 0, 1, self.size)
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
        cdef Inversion job = Inversion(<void*>self, out)
        cdef Py_ssize_t size = self.size
        return pool.run(
            invert_group, &job, (size + GROUP - 1) // GROUP, threads_for(self, size, size)
        )


cdef int threads_for(Cholesky factor, Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return factor.n_threads if <double>count * size * size > 3e6 else 1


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
