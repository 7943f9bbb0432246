"""A symmetric matrix as Q T Q', with T tridiagonal, so that each shift of it solves in linear time.

That is all that ridge needs of an eigendecomposition, at a fraction of the cost.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport copysign, fabs, sqrt
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.products cimport (
    LEFT_PANEL,
    Grid,
    Panel,
    add_combinations,
    add_inner_products,
    add_multiple,
    dot,
)
from oddsmith._kernels.simd cimport LANES, load, load_some, splat, store, store_some, total, vec

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    MAX_CHUNKS = 8
    GROUP = 24  # Vectors that one task rotates.
    SPAN = 256  # Vectors whose forms one task finds.

# One pass over the leading rows: subtract v w' + w v', and multiply the result by u.
cdef struct Reflection:
    double* matrix
    Py_ssize_t step, size, n_chunks
    const double* u
    const double* v
    const double* w
    double* products  # For each chunk of rows, `step` apart.

cdef struct Rotation:
    void* reduced
    double* vectors
    Py_ssize_t count
    bint back

cdef struct Forms:
    const double* factors  # For each shift: multipliers, inverse pivots, and the solved target.
    const double* vectors
    double* squares
    double* products
    Py_ssize_t size, count, n_shifts


@cython.final
cdef class Tridiagonal:
    """Reduces `matrix`, whose memory it takes for the Householder vectors that make up Q."""

    cdef double* reflectors  # Row k is zero from entry k on, and has squared length 2 or 0.
    cdef double* diagonal
    cdef double* beside  # Entry k joins k - 1 and k.
    cdef double* overlaps  # Of each reflector with those of its panel.
    cdef readonly Py_ssize_t size
    cdef int n_threads
    cdef object owners

    def __init__(self, cnp.ndarray matrix not None, int n_threads):
        cdef Py_ssize_t size = len(matrix)
        parts, work = np.zeros((2 + LEFT_PANEL) * size), np.zeros((1 + MAX_CHUNKS) * size)
        self.size, self.n_threads, self.owners = size, n_threads, (matrix, parts)
        self.reflectors, self.diagonal = doubles(matrix, size * size), doubles(parts, len(parts))
        self.beside, self.overlaps = self.diagonal + size, self.diagonal + 2 * size
        cdef double* scratch = doubles(work, len(work))
        with nogil:
            reduce(self, scratch)

    def extremes(self):
        """Bound the eigenvalues below (by 0, if rounding hides the least) and above."""
        cdef double top = 0, low, high, middle, pivot
        cdef Py_ssize_t k
        for k in range(self.size):
            top = max(top, self.diagonal[k] + fabs(self.beside[k]) + (
                fabs(self.beside[k + 1]) if k + 1 < self.size else 0
            ))
        low, high = 1e-16, 1
        for _ in range(8):
            middle, pivot, k = sqrt(low * high), 1, 0
            while k < self.size and pivot > 0:
                pivot = self.diagonal[k] - middle * top - self.beside[k] / pivot * self.beside[k]
                k += 1
            low, high = (middle, high) if pivot > 0 else (low, middle)
        return low * top if low > 1e-15 else 0.0, top

    def rotate(self, cnp.ndarray vectors not None, bint back=False):
        """Multiply each row by Q', or with `back` by Q, in place. Returns `vectors`."""
        cdef Py_ssize_t count = len(vectors)
        cdef Rotation job = Rotation(<void*>self, doubles(vectors, count * self.size), count, back)
        with nogil:
            pool.run(
                rotate_group, &job, (count + GROUP - 1) // GROUP,
                self.n_threads if count * self.size * self.size > 400000 else 1,
            )
        return vectors

    def solve(self, cnp.ndarray target not None, cnp.ndarray shifts not None):
        """Return, for each shift, (T + shift)^-1 target and the trace of (T + shift)^-1 T."""
        solutions, traces = self.solve_together(target, shifts)
        return solutions.T.copy(), traces

    def solve_together(self, cnp.ndarray target not None, cnp.ndarray shifts not None):
        """Like `solve`, but each solution is a column."""
        cdef Py_ssize_t i, k, size = self.size, count = len(shifts)
        factors, traces = self.factor(target, shifts), np.zeros(count)
        cdef double* factor = doubles(factors, 3 * count * size)
        cdef const double* shift = doubles(shifts, count)
        cdef double* trace = doubles(traces, count)
        cdef const double* inverse = factor + size * count
        cdef double* solved = factor + 2 * size * count
        cdef double* growth = factor  # The pivot's derivative by the shift. This row was zero.
        for k in range(size - 1, 0, -1):
            for i in range(count):
                solved[(k - 1) * count + i] -= factor[k * count + i] * solved[k * count + i]
        for k in range(size):
            for i in range(count):
                growth[i] = 1 + factor[k * count + i] ** 2 * growth[i]
                trace[i] += 1 - shift[i] * growth[i] * inverse[k * count + i]
        return factors[2], traces

    def forms(
        self, cnp.ndarray vectors not None, cnp.ndarray target not None,
        cnp.ndarray shifts not None,
    ):
        """Return z' (T + shift)^-1 z and z' (T + shift)^-1 target, by shift and column z."""
        cdef Py_ssize_t count = vectors.shape[1], n_shifts = len(shifts)
        factors = self.factor(target, shifts).transpose(2, 0, 1).copy()
        squares, products = np.empty((n_shifts, count)), np.empty((n_shifts, count))
        cdef Forms job = Forms(
            doubles(factors, 3 * n_shifts * self.size), doubles(vectors, self.size * count),
            doubles(squares, n_shifts * count), doubles(products, n_shifts * count), self.size,
            count, n_shifts,
        )
        with nogil:
            pool.run(find_forms, &job, (count + SPAN - 1) // SPAN, self.n_threads)
        return squares, products

    def factor(self, cnp.ndarray target not None, cnp.ndarray shifts not None):
        """Write T + shift as L D L'. Returns L's multipliers, 1 / D, and (L D)^-1 target.

        Each is by row and shift, so that the shifts share the wait for each division.
        """
        cdef Py_ssize_t i, k, size = self.size, count = len(shifts)
        factors, carried = np.empty((3, size, count)), np.zeros(2 * count)
        cdef const double* b = doubles(target, size)
        cdef const double* shift = doubles(shifts, count)
        cdef double* out = doubles(factors, 3 * count * size)
        cdef double* inverse = doubles(carried, 2 * count)
        cdef double* solved = inverse + count
        cdef double diagonal, beside, value
        for k in range(size):
            diagonal, beside, value = self.diagonal[k], self.beside[k], b[k]
            for i in range(count):
                out[i] = beside * inverse[i]
                inverse[i] = 1 / (diagonal + shift[i] - out[i] * beside)
            for i in range(count):
                solved[i] = value - out[i] * solved[i]
            for i in range(count):
                out[size * count + i] = inverse[i]
                out[2 * size * count + i] = solved[i] * inverse[i]
            out += count
        return factors


cdef inline void reflect_rows(
    Reflection job, Py_ssize_t first, int count, double* products
) noexcept nogil:
    cdef double* rows = job.matrix + first * job.step
    cdef vec sums[2]
    cdef vec factors[2][3]
    cdef vec value, product, u, v, w
    cdef Py_ssize_t j, whole = first - first % LANES
    cdef double entry, rest
    cdef int i
    for i in range(count):
        sums[i], factors[i][0] = splat(0), splat(job.u[first + i])
        factors[i][1], factors[i][2] = splat(job.v[first + i]), splat(job.w[first + i])
    for j from 0 <= j < whole by LANES:
        u, v, w, product = load(job.u + j), load(job.v + j), load(job.w + j), load(products + j)
        for i in range(count):
            value = load(rows + i * job.step + j) - factors[i][1] * w - factors[i][2] * v
            store(rows + i * job.step + j, value)
            sums[i], product = sums[i] + value * u, product + value * factors[i][0]
        store(products + j, product)
    for i in range(count):
        rest = total(sums[i])
        for j in range(whole, first + i + 1):
            entry = rows[j] - job.v[first + i] * job.w[j] - job.w[first + i] * job.v[j]
            rows[j] = entry
            products[j] += entry * job.u[first + i]
            rest += entry * job.u[j] if j < first + i else 0
        products[first + i] += rest
        rows += job.step


cdef int reflect_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Reflection* job = <Reflection*>context
    # Equal areas of the triangle.
    cdef Py_ssize_t first = <Py_ssize_t>(job.size * sqrt(index / <double>job.n_chunks))
    cdef Py_ssize_t last = <Py_ssize_t>(job.size * sqrt((index + 1.0) / job.n_chunks))
    cdef double* products = job.products + index * job.step
    memset(products, 0, job.size * sizeof(double))
    while first + 2 <= last:
        reflect_rows(job[0], first, 2, products)
        first += 2
    if first < last:
        reflect_rows(job[0], first, 1, products)
    return 0


cdef double make_reflector(double* row, Py_ssize_t length) noexcept nogil:
    """Overwrite `row` with the reflector that leaves only its last entry, and return that."""
    cdef Py_ssize_t j
    cdef double norm, scale = 0
    for j in range(length):
        scale = max(scale, fabs(row[j]))
    if scale == 0:
        return 0
    for j in range(length):
        row[j] /= scale
    norm = copysign(sqrt(dot(row, row, length)), row[length - 1])
    row[length - 1] += norm
    cdef double factor = 1 / sqrt(norm * row[length - 1])
    for j in range(length):
        row[j] *= factor
    return -norm * scale


cdef int reduce(Tridiagonal self, double* w) except -1 nogil:
    """Work up from the last row. Each reflection is applied during the next one's product."""
    cdef Py_ssize_t j, k, size = self.size
    cdef Reflection job = Reflection(self.reflectors, size, 0, 1, NULL, w, w, w + size)
    cdef const double* rows[LEFT_PANEL]
    cdef double* row
    for k in range(size - 1, -1, -1):
        row = self.reflectors + k * size
        add_multiple(row, -job.v[k], w, k + 1)
        add_multiple(row, -w[k], job.v, k + 1)
        self.diagonal[k], self.beside[k] = row[k], make_reflector(row, k)
        memset(row + k, 0, (size - k) * sizeof(double))
        job.size, job.u = k, row
        job.n_chunks = 1 if k < 256 else 2 if k < 1024 else MAX_CHUNKS
        pool.run(reflect_chunk, &job, job.n_chunks, self.n_threads)
        for j in range(1, job.n_chunks):
            add_multiple(job.products, 1, job.products + j * size, k)
        add_multiple(job.products, -0.5 * dot(job.products, row, k), row, k)
        for j in range(k):
            w[j] = job.products[j]
        job.v = row
    for k from 0 <= k < size by LEFT_PANEL:
        add_inner_products(
            panel_at(self, k, rows), panel_at(self, k, rows), min(k + LEFT_PANEL, size), NULL, 1,
            LEFT_PANEL, Grid(self.overlaps + k * LEFT_PANEL, LEFT_PANEL, 1),
        )
    return 0


cdef Panel panel_at(Tridiagonal self, Py_ssize_t first, const double** rows) noexcept nogil:
    cdef Py_ssize_t j, count = min(<Py_ssize_t>LEFT_PANEL, self.size - first)
    for j in range(count):
        rows[j] = self.reflectors + (first + j) * self.size
    return Panel(rows, count)


cdef int rotate_group(void* context, Py_ssize_t index, int slot) except -1 nogil:
    """Apply the reflectors a panel at a time, as two matrix products."""
    cdef Rotation* job = <Rotation*>context
    cdef Py_ssize_t size = (<Tridiagonal>job.reduced).size
    cdef Py_ssize_t count = min(<Py_ssize_t>GROUP, job.count - index * GROUP)
    cdef Py_ssize_t i, j, k, turn, first, n_panels = (size + LEFT_PANEL - 1) // LEFT_PANEL
    cdef const double* rows[LEFT_PANEL]
    cdef const double* vectors[GROUP]
    cdef double shares[LEFT_PANEL][GROUP]
    cdef const double* overlaps
    cdef Panel panel
    for i in range(count):
        vectors[i] = job.vectors + (index * GROUP + i) * size
    for turn in range(n_panels):
        first = (turn if job.back else n_panels - 1 - turn) * LEFT_PANEL
        panel = panel_at(<Tridiagonal>job.reduced, first, rows)
        overlaps = (<Tridiagonal>job.reduced).overlaps + first * LEFT_PANEL
        memset(shares, 0, sizeof(shares))
        add_inner_products(
            panel, Panel(&vectors[0], count), first + panel.count, NULL, -1, count,
            Grid(&shares[0][0], GROUP, 1),
        )
        for i in range(panel.count):
            j = i if job.back else panel.count - 1 - i
            for k in range(j + 1 if job.back else 0, panel.count if job.back else j):
                add_multiple(shares[k], -overlaps[j * LEFT_PANEL + k], shares[j], count)
        add_combinations(
            panel, first + panel.count, Grid(&shares[0][0], 1, GROUP), count, <double*>vectors[0],
            size,
        )
    return 0


cdef int find_forms(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Forms job = (<Forms*>context)[0]
    cdef Py_ssize_t i, k, first, left, size = job.size
    cdef const double* factor
    cdef vec solved[4]
    cdef vec squares[4]
    cdef vec products[4]
    cdef int v
    cdef double* tile = <double*>resized(NULL, 4 * LANES * size * sizeof(double))
    for first from index * SPAN <= first < min((index + 1) * SPAN, job.count) by 4 * LANES:
        left = job.count - first
        for k in range(size):
            for v in range(4):
                store(tile + (4 * k + v) * LANES, load_some(
                    job.vectors + k * job.count + first + v * LANES, left - v * LANES
                ))
        for i in range(job.n_shifts):
            factor = job.factors + 3 * i * size
            for v in range(4):
                solved[v] = squares[v] = products[v] = splat(0)
            for k in range(size):
                for v in range(4):
                    solved[v] = load(tile + (4 * k + v) * LANES) - factor[k] * solved[v]
                    squares[v] = squares[v] + factor[size + k] * solved[v] * solved[v]
                    products[v] = products[v] + factor[2 * size + k] * solved[v]
            for v in range(4):
                k = i * job.count + first + v * LANES
                store_some(job.squares + k, squares[v], left - v * LANES)
                store_some(job.products + k, products[v], left - v * LANES)
    free(tile)
    return 0
