"""Design: dense, sparse and categorical columns side by side, read where they lie."""

cimport cython
cimport numpy as cnp
from libc.math cimport fabs
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, indices, resized
from oddsmith._kernels.storage cimport MAX_TILE, read_tile, sparse_add, sparse_dot, value_at
from oddsmith._kernels.products cimport PANEL_ROWS, add_multiple
from oddsmith._kernels.products cimport dot as plain_dot
from oddsmith._kernels.unpacking cimport Band, unpack_columns

cnp.import_array()

cdef extern from "always_inline.h":
    pass

include "design_blocks.pxi"
include "design_levels.pxi"
include "design_picked.pxi"

cdef enum:
    FEW = 32  # Up to this many columns, starting a tile costs more than a long one's cache misses.
    FEW_UNPACKED = 8  # Long tiles of this many unpacked columns still stay in cache.
    SAMPLE = 9  # Rows from which a column's shift is chosen.
    SMALL = 1 << 17  # Up to this many values, one tidy copy costs less than unpacking each pass.

cdef double[MAX_TILE] ONES
for _ in range(MAX_TILE):
    ONES[_] = 1


@cython.final
cdef class Design:
    """The columns of a Matrix, after a column of ones if there is an intercept.

    With `centre`, a dense column far from zero is read less its `shift`, which the intercept
    absorbs. Sparse columns need none: those that are mostly filled are made dense.

    `whole` promises that passes and Gram matrices will take all the columns or only dense ones.
    A sparse array is then read by rows, which is faster. `once` says that one pass is all, which
    does not repay a tidy copy.
    """

    def __init__(
        self, matrix, bint intercept, int n_threads, bint centre=False, cnp.ndarray weights=None,
        bint whole=False, bint once=False,
    ):
        cdef Py_ssize_t j = intercept
        blocks, self.n_rows, n_columns = matrix
        self.n_columns, self.intercept, self.n_threads = n_columns + intercept, intercept, n_threads
        self.owners = [blocks]
        self.columns = <Column*>self.allocate(self.n_columns * (sizeof(Column) + sizeof(j)))
        memset(self.columns, 0, self.n_columns * sizeof(Column))
        if intercept:
            self.columns[0].values, self.columns[0].ready = ONES, True
        for block in blocks:
            if isinstance(block, cnp.ndarray):
                j += add_dense(self, block, j)
            elif isinstance(block, tuple):
                j += add_codes(self, block, j)
            elif whole and len(blocks) == 1 and 0 < 8 * block.nnz < self.n_rows * n_columns:
                j += add_sparse_rows(self, block, j)
            else:
                j += add_compressed(self, block.tocsc(), j)
        if j != self.n_columns:
            raise ValueError("the blocks do not add up to the matrix")
        cdef Py_ssize_t* ids = <Py_ssize_t*>(self.columns + self.n_columns)
        for j in range(self.n_columns):
            ids[j] = j
        self.everything = Selection(ids, self.n_columns)
        if centre and intercept and self.n_rows:
            choose_shifts(self, doubles(weights, self.n_rows))
        if self.n_sparse and not self.compressed.starts:
            index_bands(self)
        cdef Py_ssize_t n_values = (self.n_columns - self.n_sparse) * self.n_rows
        self.cache_room = max(<Py_ssize_t>SMALL, n_values // 2)
        if centre and n_values <= SMALL and not once:
            self.cache(self.everything)

    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL:
        """Return memory that lives as long as this design."""
        cdef cnp.npy_intp count = n_bytes // 8 + 8
        cdef cnp.ndarray memory = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_FLOAT64)
        self.owners.append(memory)
        return aligned(cnp.PyArray_DATA(memory))

    cdef int cache(self, Selection selection) except -1:
        """Copy the dense columns that need unpacking, unless that takes over half their size."""
        cdef Copy job
        cdef Column* column
        cdef Py_ssize_t j, n_tasks = (self.n_rows + PANEL_ROWS - 1) // PANEL_ROWS
        cdef bint is_partial = selection.count < self.n_columns
        if not is_partial:
            self.originals = NULL
        self.plan(selection, 1, &job.plan)
        try:
            if job.plan.n_unpacked * self.n_rows > self.cache_room or not job.plan.n_unpacked:
                return 0
            self.cache_room -= job.plan.n_unpacked * self.n_rows
            job.step = (self.n_rows + 7) // 16 * 16 + 8
            job.out = <double*>self.allocate(job.plan.n_unpacked * job.step * sizeof(double))
            with nogil:
                pool.run(
                    copy_rows, &job, n_tasks,
                    self.n_threads if job.plan.n_unpacked * self.n_rows > SMALL else 1,
                )
            for j in range(job.plan.n_dense):
                column = <Column*>job.plan.columns[j]
                if not column.ready:
                    if column.stride > 1 and is_partial and not self.originals:
                        self.originals = <Column*>self.allocate(self.n_columns * sizeof(Column))
                        memcpy(self.originals, self.columns, self.n_columns * sizeof(Column))
                    column.values, column.stride, column.single = job.out, 1, False
                    column.ready = True
                    job.out += job.step
        finally:
            free(job.plan.columns)
        return 0

    @property
    def by_rows(self):
        return self.compressed.starts != NULL

    @property
    def shift(self):
        """What is taken from each column."""
        cdef cnp.npy_intp j, count = self.n_columns
        cdef cnp.ndarray result = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_FLOAT64)
        cdef double* out = doubles(result, count)
        for j in range(count):
            out[j] = self.columns[j].shift
        return result

    def unshift(self, cnp.ndarray coef not None, Py_ssize_t width):
        """Move the shifts into the intercepts, in place if `coef` is contiguous, and return it.

        Each column has `width` values.
        """
        coef = cnp.PyArray_GETCONTIGUOUS(coef)
        cdef Py_ssize_t j, first, size = cnp.PyArray_SIZE(coef), block = self.n_columns * width
        cdef double* values = doubles(coef, size - size % max(block, 1))
        for first from 0 <= first < size * self.shifted by block:
            for j in range(1, self.n_columns):
                if self.columns[j].shift != 0:
                    add_multiple(
                        values + first, -self.columns[j].shift, values + first + j * width, width
                    )
        return coef

    cdef int plan(self, Selection selection, Py_ssize_t every, Plan* plan) except -1 nogil:
        """Plan a pass over each `every`-th band of rows. The caller frees `plan.columns`."""
        cdef Py_ssize_t j, at, dense = 0, sparse = 0, n_dense = 0
        cdef const Column* column
        cdef const Column* columns = self.columns
        cdef bint in_order = True, is_strided = False
        if self.originals and selection.count == self.n_columns:
            columns = self.originals  # Unbroken rows are read fastest.
        plan.columns = <const Column**>resized(NULL, selection.count * 2 * sizeof(void*))
        plan.position = <Py_ssize_t*>(plan.columns + selection.count)
        plan.n_unpacked, plan.entries = 0, 0
        for j in range(selection.count):
            n_dense += not self.columns[selection.ids[j]].rows
        for j in range(selection.count):
            column = &columns[selection.ids[j]]
            if column.rows:
                at = n_dense + sparse
                sparse += 1
                plan.entries += column.bands[self.n_bands] if column.bands else 0
                in_order &= selection.ids[j] == self.intercept + sparse - 1
            else:
                at = dense
                dense += 1
                plan.n_unpacked += not column.ready
                is_strided |= not column.ready and column.stride != 1
            plan.columns[at], plan.position[at] = column, j
        plan.count, plan.n_dense = dense + sparse, dense
        plan.n_rows, plan.every = self.n_rows, every
        plan.compressed = self.compressed if sparse else SparseRows(NULL, NULL, NULL)
        if plan.compressed.starts:
            plan.entries = plan.compressed.starts[self.n_rows]
            if sparse != self.n_sparse or not in_order:
                free(plan.columns)
                plan.columns = NULL
                with gil:
                    raise ValueError("this design was to be read whole")
        plan.entries = (plan.entries + <double>dense * self.n_rows) / every
        # Long runs down a column suit the prefetcher; short tiles keep unpacked values in cache.
        plan.tile_rows = PANEL_ROWS
        if every == 1 and plan.n_unpacked <= FEW_UNPACKED and not is_strided:
            if self.n_rows >= 8 * MAX_TILE or dense <= FEW and self.n_rows <= MAX_TILE:
                plan.tile_rows = MAX_TILE
            elif dense <= FEW:  # An even number of equal tiles can be shared out.
                at = (self.n_rows + 2 * MAX_TILE - 1) // (2 * MAX_TILE) * 2
                plan.tile_rows = (self.n_rows + 8 * at - 1) // (8 * at) * 8
        plan.band_rows = self.band_rows if sparse and self.n_bands else plan.tile_rows
        plan.n_bands = (self.n_rows + plan.band_rows * every - 1) // (plan.band_rows * every)
        return 0

    cdef double dot(self, Py_ssize_t j, const double* x, const double* weights) noexcept nogil:
        """Return the sum of column j times `x`, and times `weights` unless that is NULL."""
        cdef const Column* column = &self.columns[j]
        if not column.rows:
            return dense_dot(column, self.n_rows, x, weights)
        if weights:
            return sparse_dot(column, 0, column.bands[self.n_bands], x, weights)
        return sparse_dot(column, 0, column.bands[self.n_bands], x, NULL)

    cdef void add(
        self, Py_ssize_t j, double factor, const double* weights, double* out
    ) noexcept nogil:
        """Add `factor` times column j, and times `weights` unless that is NULL, to `out`."""
        cdef const Column* column = &self.columns[j]
        if column.rows:
            sparse_add(column, 0, column.bands[self.n_bands], factor, weights, out)
        else:
            dense_add(column, self.n_rows, factor, weights, out)


cdef Selection selection_of(Design design, object ids) except *:
    """View an array of column numbers, or None for all, as a selection."""
    if ids is None:
        return design.everything
    cdef Selection selection = Selection(indices(ids, len(ids)), len(ids))
    cdef Py_ssize_t j
    for j in range(selection.count):
        if not 0 <= selection.ids[j] < design.n_columns:
            raise IndexError(f"there is no column {selection.ids[j]}")
    return selection


cdef double dense_dot(
    const Column* column, Py_ssize_t n_rows, const double* x, const double* weights
) noexcept nogil:
    cdef double scratch[MAX_TILE]
    cdef const double* values
    cdef Py_ssize_t start, i, count
    cdef double result = 0
    for start from 0 <= start < n_rows by MAX_TILE:
        count = min(<Py_ssize_t>MAX_TILE, n_rows - start)
        values = read_tile(column, start, count, scratch)
        if weights:
            for i in range(count):
                scratch[i] = values[i] * weights[start + i]
            values = scratch
        result += plain_dot(values, x + start, count)
    return result


cdef void dense_add(
    const Column* column, Py_ssize_t n_rows, double factor, const double* weights, double* out
) noexcept nogil:
    cdef double scratch[MAX_TILE]
    cdef const double* values
    cdef Py_ssize_t start, i, count
    for start from 0 <= start < n_rows by MAX_TILE:
        count = min(<Py_ssize_t>MAX_TILE, n_rows - start)
        values = read_tile(column, start, count, scratch)
        if weights:
            for i in range(count):
                out[start + i] += factor * values[i] * weights[start + i]
        else:
            add_multiple(out + start, factor, values, count)


cdef void unpack_band(const Column** columns, Py_ssize_t n_columns, Band band) noexcept nogil:
    """One copy of the inline code, for its two callers."""
    unpack_columns(columns, n_columns, band)


cdef double* open_tiles(const Plan* plan, Py_ssize_t count) except NULL nogil:
    """Allocate the scratch that `read_tiles` needs for up to `count` columns."""
    return <double*>resized(
        NULL, (count + 8 + min(count, plan.n_unpacked) * (plan.tile_rows + 8)) * sizeof(double)
    )


cdef const double** read_tiles(
    const Plan* plan, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t count,
    double* scratch,
) noexcept nogil:
    """Return `count` contiguous, shifted values of each dense column from `first` to `last`."""
    cdef const double** tiles = <const double**>scratch
    cdef double* target = aligned(scratch + last - first)
    cdef Py_ssize_t j, step = plan.tile_rows + 8
    cdef const Column* column
    if plan.n_unpacked:
        unpack_band(plan.columns + first, last - first, Band(start, count, target, step))
    for j in range(first, last):
        column = plan.columns[j]
        if column.ready:
            tiles[j - first] = <const double*>column.values + start * column.stride
        else:
            tiles[j - first] = target
            target += step
    return tiles


cdef struct Copy:
    Plan plan
    double* out
    Py_ssize_t step


cdef int copy_rows(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Copy* job = <Copy*>context
    cdef Py_ssize_t start = index * PANEL_ROWS
    cdef Py_ssize_t count = min(<Py_ssize_t>PANEL_ROWS, job.plan.n_rows - start)
    unpack_band(job.plan.columns, job.plan.n_dense, Band(start, count, job.out + start, job.step))
    return 0


cdef void choose_shifts(Design design, const double* weights) noexcept nogil:
    """Shift by the median of a few rows: exact for a constant, and unmoved by an outlier."""
    cdef Py_ssize_t rows[SAMPLE]
    cdef double sample[SAMPLE]
    cdef Py_ssize_t i, j, k, row = 0
    cdef double value, total = 0, passed = 0
    cdef Column* column
    for i in range(design.n_rows if weights else 0):
        total += weights[i]
    for i in range(SAMPLE):
        if not weights:
            row = (2 * i + 1) * design.n_rows // (2 * SAMPLE)
        else:
            while row < design.n_rows - 1 and passed + weights[row] <= total * (i + 0.5) / SAMPLE:
                passed += weights[row]
                row += 1
        rows[i] = row
    for j in range(1, design.n_columns):
        column = &design.columns[j]
        if column.rows:
            continue
        for i in range(SAMPLE):
            value = value_at(column, rows[i])
            for k in range(i):
                sample[k], value = min(sample[k], value), max(sample[k], value)
            sample[i] = value
        if fabs(sample[SAMPLE // 2]) > 2 * (sample[SAMPLE - 2] - sample[1]):
            column.shift, column.ready = sample[SAMPLE // 2], False
            design.shifted = True
