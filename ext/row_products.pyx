"""The products of a design's rows with each other, over some of its columns, each scaled."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, indices, resized
from oddsmith._kernels.design cimport Design, Plan, open_tiles, read_tiles, selection_of
from oddsmith._kernels.products cimport (
    LEFT_PANEL,
    PANEL_ROWS,
    Grid,
    Panel,
    add_inner_products,
    add_multiple,
    dot,
    mirror,
)
from oddsmith._kernels.simd cimport LANES, load_some, splat, store, vec
from oddsmith._kernels.storage cimport Column, entry
from oddsmith._kernels.unpacking cimport turn

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    STEP = PANEL_ROWS + 8  # Between the rows of a slab.
    BAND = 64  # Rows that are copied together.
    MAX_CHUNKS = 8
    MAX_SUMS = 1 << 17  # Values in the sums of all chunks but the first.
    TASK_WORK = 400000  # Multiplications that make a task worth handing to another thread.

# Chunks of columns fix the order of the sums. Strips of the triangle only share out the work.
cdef struct Job:
    Plan plan
    const double* scales
    Py_ssize_t n_chunks, n_strips, n_bands
    double* out
    double* sums  # Of the later chunks.


cdef void copy_slab(
    Job* job, Py_ssize_t first, Py_ssize_t width, double* scratch, double** slab
) noexcept nogil:
    """Write some columns, scaled, by rows. The last squares reach past the rows and the width."""
    cdef Py_ssize_t i, j, k, at, top, count
    cdef const double** tiles
    cdef const double* columns[LANES]
    cdef vec[LANES] scales, square
    for top from 0 <= top < job.plan.n_rows by BAND:
        count = min(<Py_ssize_t>BAND, job.plan.n_rows - top)
        tiles = read_tiles(&job.plan, first, first + width, top, count, scratch)
        for j from 0 <= j < width by LANES:
            for k in range(LANES):
                at = min(j + k, width - 1)
                columns[k] = tiles[at]
                scales[k] = splat(job.scales[job.plan.position[first + at]] * (j + k < width))
            for i from 0 <= i < count by LANES:
                for k in range(LANES):
                    square[k] = load_some(columns[k] + i, count - i) * scales[k]
                turn(square)
                for k in range(LANES):
                    store(slab[top + i + k] + j, square[k])


cdef int add_dense(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t chunk = index // job.n_strips, strip = index % job.n_strips
    cdef Py_ssize_t i, width, size = job.plan.n_rows
    cdef Py_ssize_t first = chunk * job.plan.n_dense // job.n_chunks
    cdef Py_ssize_t last = (chunk + 1) * job.plan.n_dense // job.n_chunks
    cdef double* out = job.sums + (chunk - 1) * size * size if chunk else job.out
    cdef Py_ssize_t height = size + LANES
    cdef double** slab = <double**>resized(NULL, 8 * (height * (STEP + 1) + 8))
    cdef const double** rows = <const double**>slab
    cdef double* scratch = NULL
    for i in range(height):
        slab[i] = aligned(slab + height) + i * STEP
    try:
        scratch = open_tiles(&job.plan, PANEL_ROWS)
        while first < last:
            width = min(<Py_ssize_t>PANEL_ROWS, last - first)
            copy_slab(job, first, width, scratch, slab)
            for i from strip * LEFT_PANEL <= i < size by job.n_strips * LEFT_PANEL:
                add_inner_products(
                    Panel(rows + i, min(<Py_ssize_t>LEFT_PANEL, size - i)), Panel(rows, size),
                    (width + LANES - 1) // LANES * LANES, NULL, 1, i, Grid(out + i * size, size, 1),
                )
            first += width
            pool.check_interrupt()
    finally:
        free(slab)
        free(scratch)
    return 0


cdef int add_sparse(void* context, Py_ssize_t strip, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, j, k
    cdef Column column
    cdef double* out
    cdef double factor
    # Equal areas of the triangle.
    cdef Py_ssize_t first = <Py_ssize_t>(job.plan.n_rows * sqrt(strip / <double>job.n_strips))
    cdef Py_ssize_t last = <Py_ssize_t>(job.plan.n_rows * sqrt((strip + 1.0) / job.n_strips))
    for j in range(job.plan.n_dense, job.plan.count):
        column = job.plan.columns[j][0]
        for i in range(column.bands[job.n_bands]):
            if first <= column.rows[i] < last:
                factor = job.scales[job.plan.position[j]] ** 2 * entry(&column, i)
                out = job.out + column.rows[i] * job.plan.n_rows
                for k in range(i + 1):
                    out[column.rows[k]] += factor * entry(&column, k)
        if j % 256 == 0:
            pool.check_interrupt()
    return 0


cdef int add_products(Job* job, int n_threads) except -1 nogil:
    cdef Py_ssize_t k, area = job.plan.n_rows * job.plan.n_rows
    cdef double tasks = <double>area * job.plan.n_dense / 2 / TASK_WORK
    job.n_chunks, job.n_strips, job.plan.tile_rows = 1, 1, BAND
    while 2 * job.n_chunks <= min(tasks, MAX_CHUNKS, job.plan.n_dense // PANEL_ROWS) and (
        (2 * job.n_chunks - 1) * area <= MAX_SUMS
    ):
        job.n_chunks *= 2
    if tasks >= 2:
        job.n_strips = (n_threads - 1) // job.n_chunks + 1
    job.sums = <double*>resized(NULL, 8 * (job.n_chunks - 1) * area)
    memset(job.sums, 0, 8 * (job.n_chunks - 1) * area)
    pool.run(add_dense, job, job.n_chunks * job.n_strips * (job.plan.n_dense > 0), n_threads)
    for k in range(job.n_chunks - 1):
        add_multiple(job.out, 1, job.sums + k * area, area)
    job.n_strips = min(n_threads, (job.plan.count - job.plan.n_dense + 255) // 256)
    pool.run(add_sparse, job, job.n_strips, n_threads)
    mirror(job.out, job.plan.n_rows)
    return 0


def row_products(Design design not None, cnp.ndarray columns, cnp.ndarray scales not None):
    """Return Z Z', where Z is those columns times their `scales`."""
    cdef Job job
    if design.by_rows:
        raise ValueError("this design was to be read whole")
    result = np.zeros((design.n_rows, design.n_rows))
    job.out, job.sums = doubles(result, design.n_rows * design.n_rows), NULL
    job.scales, job.n_bands = doubles(scales, len(columns)), design.n_bands
    design.plan(selection_of(design, columns), 1, &job.plan)
    try:
        with nogil:
            add_products(&job, design.n_threads)
    finally:
        free(job.plan.columns)
        free(job.sums)
    return result


def centred_products(
    cnp.ndarray products not None, cnp.ndarray shares, cnp.ndarray rows not None,
    cnp.ndarray roots not None,
):
    """Turn `products` into those of rows less their mean by `shares`, unless that is None.

    Returns the products among `rows`, each weighted by its entry of `roots`.
    """
    cdef Py_ssize_t i, j, size = len(products), count = len(rows)
    result, means = np.empty((count, count)), np.empty(size)
    cdef double* values = doubles(products, size * size)
    cdef double* out = doubles(result, count * count)
    cdef double* mean = doubles(means, size)
    cdef const double* share = doubles(shares, size)
    cdef const double* root = doubles(roots, count)
    cdef const Py_ssize_t* ids = indices(rows, count)
    cdef double overall
    for i in range(count):
        if not 0 <= ids[i] < size:
            raise IndexError(f"there is no row {ids[i]}")
    if share:
        for i in range(size):
            mean[i] = dot(values + i * size, share, size)
        overall = dot(mean, share, size)
        for i in range(size):
            for j in range(size):
                values[i * size + j] -= mean[i] - overall + mean[j]
    for i in range(count):
        for j in range(count):
            out[i * count + j] = values[ids[i] * size + ids[j]] * root[i] * root[j]
    return result
