"""The covariance of each row's linear predictors, from a root of that of the coefficients.

Summing squares along the root's columns loses half as many digits as x' cov x would.
"""

import numpy as np

from oddsmith._errors import require_memory

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, resized
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.design cimport Design, Plan, open_tiles, read_tiles
from oddsmith._kernels.products cimport PANEL_ROWS, Grid, Panel, add_combinations
from oddsmith._kernels.simd cimport LANES, load, load_some, store_some, vec
from oddsmith._kernels.storage cimport Column, entry

cnp.import_array()

cdef enum:
    BATCH = 12  # Directions whose products with a tile stay in the first-level cache.
    STEP = PANEL_ROWS + 8
    TASK_WORK = 200000

cdef struct Job:
    Plan plan
    const double* root
    const double* dense_root  # The rows of the dense columns, in the plan's order.
    Py_ssize_t n_outputs, n_directions, task_rows, n_bands
    double* out

# The entries of a sparse column that lie in one tile.
cdef struct Stretch:
    const Column* column
    const double* root
    Py_ssize_t first, last


cdef void add_sparse(
    const Stretch* stretches, Py_ssize_t n, Py_ssize_t place, Py_ssize_t n_directions,
    Py_ssize_t start, double* along,
) noexcept nogil:
    cdef Py_ssize_t j, k, d
    cdef const double* coef
    cdef double* target
    cdef double value
    for j in range(n):
        coef = stretches[j].root + place
        for k in range(stretches[j].first, stretches[j].last):
            value = entry(stretches[j].column, k)
            target = along + (stretches[j].column.rows[k] - start)
            for d in range(n_directions):
                target[d * STEP] += value * coef[d]


cdef void add_products(
    const double* a, const double* b, Py_ssize_t n_directions, Py_ssize_t count, double* out
) noexcept nogil:
    cdef Py_ssize_t i, d
    cdef vec sums
    for i from 0 <= i < count by LANES:
        sums = load_some(out + i, count - i)
        for d in range(n_directions):
            sums = sums + load(a + d * STEP + i) * load(b + d * STEP + i)
        store_some(out + i, sums, count - i)


cdef void spread_tile(
    const Job* job, Panel dense, const Stretch* sparse, Py_ssize_t n_sparse, Py_ssize_t start,
    Py_ssize_t count, double* along,
) noexcept nogil:
    cdef Py_ssize_t first, size, k, m, width = job.n_directions, n_outputs = job.n_outputs
    cdef double* own
    for first from 0 <= first < width by BATCH:
        size = min(width - first, <Py_ssize_t>BATCH)
        for k in range(n_outputs):
            own = <double*>memset(along + k * BATCH * STEP, 0, size * STEP * sizeof(double))
            add_combinations(
                dense, count,
                Grid(<double*>job.dense_root + k * dense.count * width + first, 1, width),
                size, own, STEP,
            )
            add_sparse(sparse, n_sparse, k * job.plan.count * width + first, size, start, own)
            for m in range(k + 1):
                add_products(
                    own, along + m * BATCH * STEP, size, count,
                    job.out + (k * n_outputs + m) * job.plan.n_rows + start,
                )


cdef int spread_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Plan* plan = &job.plan
    cdef Py_ssize_t j, start, count, n_found, n_sparse = plan.count - plan.n_dense
    cdef Py_ssize_t stop = min((index + 1) * job.task_rows, plan.n_rows)
    cdef Stretch* every = <Stretch*>resized(
        NULL, 2 * n_sparse * sizeof(Stretch) + (job.n_outputs * BATCH * STEP + 8) * sizeof(double)
    )
    cdef Stretch* found = every + n_sparse
    cdef double* scratch = NULL
    cdef const Column* column
    cdef const double** tiles
    try:
        scratch = open_tiles(plan, plan.n_dense)
        for j in range(n_sparse):
            column = plan.columns[plan.n_dense + j]
            every[j] = Stretch(
                column, job.root + plan.position[plan.n_dense + j] * job.n_directions, 0,
                first_at_least(column.rows, 0, column.bands[job.n_bands], index * job.task_rows),
            )
        for start from index * job.task_rows <= start < stop by PANEL_ROWS:
            count, n_found = min(stop - start, <Py_ssize_t>PANEL_ROWS), 0
            for j in range(n_sparse):
                column, every[j].first = every[j].column, every[j].last
                while every[j].last < column.bands[job.n_bands] and (
                    column.rows[every[j].last] < start + count
                ):
                    every[j].last += 1
                found[n_found] = every[j]
                n_found += every[j].last > every[j].first
            tiles = read_tiles(plan, 0, plan.n_dense, start, count, scratch)
            spread_tile(
                job, Panel(tiles, plan.n_dense), found, n_found, start, count,
                aligned(found + n_sparse),
            )
    finally:
        free(every)
        free(scratch)
    return 0


def predictor_covariances(Design design not None, root):
    """Return an array shaped (output, output, row). `root` has a row for each coefficient."""
    cdef Job job
    cdef Py_ssize_t j, k, m, n_outputs = len(root) // design.n_columns
    if n_outputs > 1:
        require_memory(32 * n_outputs * n_outputs * design.n_rows, "a covariance for each row")
    root = dense_root = np.ascontiguousarray(root)
    job.n_outputs, job.n_directions, job.n_bands = n_outputs, root.shape[1], design.n_bands
    job.root = doubles(root, n_outputs * design.n_columns * job.n_directions)
    result = np.zeros((n_outputs, n_outputs, design.n_rows))
    job.out = doubles(result, result.size)
    design.plan(design.everything, 1, &job.plan)
    try:
        if design.n_sparse:
            dense = [job.plan.position[j] for j in range(job.plan.n_dense)]
            dense_root = root.reshape(n_outputs, design.n_columns, -1).take(dense, 1)
        job.dense_root = doubles(dense_root, n_outputs * job.plan.n_dense * job.n_directions)
        job.task_rows = PANEL_ROWS * max(
            TASK_WORK // (PANEL_ROWS * (<Py_ssize_t>root.size + 100)), 2
        )
        with nogil:
            pool.run(
                spread_task, &job, (design.n_rows + job.task_rows - 1) // job.task_rows,
                design.n_threads,
            )
    finally:
        free(job.plan.columns)
    for k in range(n_outputs):
        for m in range(k):
            result[m, k] = result[k, m]
    return result
