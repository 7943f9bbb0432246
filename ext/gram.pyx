"""Weighted products between two selections of a design's columns: left' diag(w) right."""

import numpy as np

cimport numpy as cnp
from libc.math cimport sqrt
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, resized
from oddsmith._kernels.compressed_gram cimport compressed_gram
from oddsmith._kernels.storage cimport Column, entry, fetch_band, read_tile
from oddsmith._kernels.design cimport Plan, open_tiles, read_tiles, selection_of
from oddsmith._kernels.narrow cimport NARROW, add_narrow_products
from oddsmith._kernels.pages cimport in_huge_pages
from oddsmith._kernels.products cimport (
    FETCH_BYTES,
    LEFT_PANEL,
    PANEL_ROWS,
    Panel,
    add_float_products,
    add_inner_products,
    add_multiple,
)
from oddsmith._kernels.simd cimport prefetch, prefetch_near
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    MAX_CHUNKS = 32
    MAX_FETCHES = 4096
    STRETCH = 600000  # Sparse entries that are turned into rows at a time.
    ROWS_PER_TASK = 4
    TASK_WORK = 400000  # Multiplications that make a task worth handing to another thread.

cdef packed struct Entry:
    int32_t position
    double value

cdef struct Job:
    Gram* request
    Plan left, right
    Py_ssize_t n_chunks, n_strips
    bint single, narrow
    double* sums  # Dense by dense, for each chunk of rows.
    double** scratch  # Two pieces for each thread, kept from one of its chunks to the next.
    Py_ssize_t first_band, last_band  # A stretch of rows whose entries stay in cache.
    Entry* entries  # The right's sparse columns in that stretch, by row.
    Py_ssize_t* row_starts
    Py_ssize_t row_length  # On average.
    const Column* dense  # The dense column now being multiplied by the sparse ones.
    double* weighted


cdef inline double* cell(const Gram* request, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return request.out.values + i * request.out.row_step + j


cdef void pack_floats(
    Panel tiles, const double* weights, Py_ssize_t count, Py_ssize_t at, const double** packed
) noexcept nogil:
    """Write PANEL_ROWS floats from `at` on, each value times the root of its weight."""
    cdef double roots[PANEL_ROWS]
    cdef Py_ssize_t i, j
    cdef const double* source
    cdef const double* upcoming
    cdef float* target
    for i in range(count):
        roots[i] = sqrt(weights[i]) if weights else 1
    for j in range(tiles.count):
        source, target = tiles.vectors[j], <float*>packed[j] + at
        upcoming = tiles.vectors[min(j + 2, tiles.count - 1)]
        for i from 0 <= i < count by 8:
            prefetch(upcoming + i)
        for i in range(count):
            target[i] = <float>(source[i] * roots[i])
        for i in range(count, PANEL_ROWS):
            target[i] = 0


cdef Panel addresses(
    const Plan* plan, Py_ssize_t start, Py_ssize_t stop, Panel room
) noexcept nogil:
    """List where these rows of the dense columns lie, FETCH_BYTES apart, while there is room."""
    cdef const Column* column
    cdef const char* leader = NULL  # The first of some strided columns that lie together.
    cdef const char* values
    cdef Py_ssize_t i, j, step, count = 0
    for j in range(plan.n_dense):
        column = plan.columns[j]
        values, step = <const char*>column.values, column.stride * (4 if column.single else 8)
        if step <= 0 or column.stride > 1 and 0 <= values - leader < FETCH_BYTES:
            continue
        leader = values
        for i from start <= i < stop by max(FETCH_BYTES // step, 1):
            if count < room.count:
                room.vectors[count] = <const double*>(values + i * step)
                count += 1
    return Panel(room.vectors, count)


cdef int dense_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Gram* request = job.request
    cdef Py_ssize_t chunk = index // job.n_strips, strip = index % job.n_strips
    cdef Py_ssize_t n_left = job.left.n_dense, n_right = job.right.n_dense
    cdef Py_ssize_t band, start, count, first, n_packed = 0, n_bands = job.right.n_bands
    cdef Py_ssize_t last_band = (chunk + 1) * n_bands // job.n_chunks - 1
    cdef Py_ssize_t diagonal = n_right - n_left if request.lower else n_right
    cdef double* sums = job.sums + chunk * (n_left * n_right + 8)
    cdef double** scratch = job.scratch + 2 * slot
    cdef const double* weights = NULL
    cdef const double** left
    cdef const double* upcoming[MAX_FETCHES]
    cdef Panel panel, ahead, right = Panel(NULL, n_right)
    cdef Grid out = Grid(NULL, n_right, 1)
    if not scratch[0]:
        scratch[0] = open_tiles(&job.right, n_right)
    if job.single:
        if not scratch[1]:
            scratch[1] = <double*>resized(NULL, (8 + n_left * (PANEL_ROWS + 9)) * sizeof(double))
        left = <const double**>scratch[1]
        for first in range(n_left):
            left[first] = aligned(scratch[1] + n_left) + first * (PANEL_ROWS + 8)
    elif not (request.lower or scratch[1]):
        scratch[1] = open_tiles(&job.left, n_left)
    # Writing first spares a fresh page a second fault. These rows are this task's own.
    for first from strip * LEFT_PANEL <= first < n_left by job.n_strips * LEFT_PANEL:
        count = min(<Py_ssize_t>LEFT_PANEL, n_left - first)
        memset(sums + first * n_right, 0, count * n_right * sizeof(double))
    for band in range(chunk * n_bands // job.n_chunks, last_band + 1):
        start = band * request.every * PANEL_ROWS
        count = min(<Py_ssize_t>PANEL_ROWS, job.right.n_rows - start)
        right.vectors = read_tiles(&job.right, 0, n_right, start, count, scratch[0])
        if request.weights:
            weights = request.weights + start
        if job.single:  # Two bands of floats take the room of one of doubles.
            pack_floats(right, weights, count, n_packed, left)
            n_packed += PANEL_ROWS
            if n_packed == PANEL_ROWS and band < last_band:
                continue
            right.vectors, count, n_packed = left, n_packed, 0
            ahead = addresses(
                &job.right, start + PANEL_ROWS, start + 3 * PANEL_ROWS,
                Panel(&upcoming[0], MAX_FETCHES if request.every == 1 else 0),
            )
        elif job.narrow:
            out.values = sums
            if weights:
                add_narrow_products(right, count, weights, True, out)
            else:
                add_narrow_products(right, count, NULL, False, out)
            continue
        elif request.lower:
            left = right.vectors + diagonal
        else:
            left = read_tiles(&job.left, 0, n_left, start, count, scratch[1])
        for first from strip * LEFT_PANEL <= first < n_left by job.n_strips * LEFT_PANEL:
            panel = Panel(left + first, min(<Py_ssize_t>LEFT_PANEL, n_left - first))
            out.values = sums + first * n_right
            if job.single:
                add_float_products(panel, right, count, first, out, &ahead)
            else:
                add_inner_products(panel, right, count, weights, 1, diagonal + first, out)
        if n_left * n_right > 10000:
            pool.check_interrupt()
    return 0


cdef int dense_by_dense(Job* job, int n_threads) except -1 nogil:
    cdef Gram* request = job.request
    cdef Py_ssize_t i, j, chunk, width, n_left = job.left.n_dense, n_right = job.right.n_dense
    cdef Py_ssize_t n_rows = job.right.n_rows // request.every, size = n_left * n_right + 8
    cdef double tasks = <double>n_rows * (n_left + 8) * n_right / (1 + request.lower) / TASK_WORK
    job.left.tile_rows = job.right.tile_rows = PANEL_ROWS
    job.right.n_bands = (job.right.n_rows - 1) // (PANEL_ROWS * request.every) + 1
    # Chunks of rows fix the order of the sums. Strips of columns only share out the work.
    job.n_chunks = job.n_strips = 1
    while 2 * job.n_chunks <= min(tasks, MAX_CHUNKS, n_rows // (32 * n_left), job.right.n_bands):
        job.n_chunks *= 2
    job.narrow = request.lower and n_left == n_right <= NARROW and not job.single
    if tasks >= 2 and job.n_chunks < n_threads and not job.narrow:
        job.n_strips = min(
            (n_threads - 1) // job.n_chunks + 1, (n_left - 1) // LEFT_PANEL + 1
        )
    job.sums = <double*>resized(job.sums, job.n_chunks * size * sizeof(double))
    n_threads = min(n_threads, job.n_chunks * job.n_strips)
    job.scratch = <double**>memset(resized(NULL, 16 * n_threads), 0, 16 * n_threads)
    try:
        pool.run(dense_chunk, job, job.n_chunks * job.n_strips, n_threads)
    finally:
        for i in range(2 * n_threads):
            free(job.scratch[i])
        free(job.scratch)
    for i in range(n_left):
        width = n_right - n_left + i + 1 if request.lower else n_right
        for chunk in range(1, job.n_chunks):
            add_multiple(job.sums + i * n_right, 1, job.sums + chunk * size + i * n_right, width)
        for j in range(width):
            cell(request, job.left.position[i], job.right.position[j])[0] = (
                job.sums[i * n_right + j]
            )
        if job.single and not 1e-20 < job.sums[i * n_right + i] / n_rows < 1e20:
            job.single = False  # The squares came too near the ends of a float's range.
            return dense_by_dense(job, n_threads)
    return 0


cdef int transpose_band(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Plan* plan = &job.right
    cdef Py_ssize_t band = job.first_band + index
    cdef Py_ssize_t start = band * plan.band_rows, stop = min(start + plan.band_rows, plan.n_rows)
    cdef Py_ssize_t i, j, k, count, passed = 0
    cdef Py_ssize_t* ends = job.row_starts + 1
    cdef Column column
    memset(ends + start, 0, (stop - start) * sizeof(Py_ssize_t))
    for j in range(plan.n_dense, plan.count):
        column = plan.columns[j][0]
        fetch_band(plan.columns[min(j + 2, plan.count - 1)], band)
        passed += column.bands[band] - column.bands[job.first_band]
        for k in range(column.bands[band], column.bands[band + 1]):
            ends[column.rows[k]] += 1
    for i in range(start, stop):
        count, ends[i] = ends[i], passed
        passed += count
    for j in range(plan.n_dense, plan.count):
        column = plan.columns[j][0]
        for k in range(column.bands[band], column.bands[band + 1]):
            i = column.rows[k]
            job.entries[ends[i]] = Entry(plan.position[j], entry(&column, k))
            ends[i] += 1
    return 0


cdef void sparse_row(Job* job, Py_ssize_t index) noexcept nogil:
    """Add to one row of the result the data rows in which its column has an entry."""
    cdef Gram* request = job.request
    cdef Column column = job.left.columns[index][0]
    cdef Py_ssize_t i, j, k, position = job.left.position[index], last = job.right.count
    cdef Py_ssize_t stop = column.bands[job.last_band]
    cdef const Py_ssize_t* starts = job.row_starts
    cdef const double* weights = request.weights
    cdef const Entry* other
    cdef const Entry* end
    cdef double* out = cell(request, position, 0)
    cdef double factor
    if request.lower:
        last += position - job.left.count
    cdef double* next_out = out + request.out.row_step
    cdef double* next_end = next_out + last
    # Cache lines of a data row that come before the diagonal.
    cdef Py_ssize_t reach = min(1 + job.row_length * last // job.right.count // 4, 8)
    for j in range(job.right.n_dense, job.right.count if job.first_band == 0 else 0):
        if job.right.position[j] <= last:
            out[job.right.position[j]] = 0
    for k in range(column.bands[job.first_band], stop):
        i = column.rows[min(k + 12, stop - 1)]
        prefetch_near(starts + i)
        if weights:
            prefetch_near(weights + i)
        other = job.entries + starts[column.rows[min(k + 5, stop - 1)]]
        for j in range(reach):
            prefetch_near(other + 5 * j)
        if next_out < next_end:
            prefetch(next_out)
            next_out += 8
        i = column.rows[k]
        factor = entry(&column, k) * (weights[i] if weights else 1)
        other, end = job.entries + starts[i], job.entries + starts[i + 1]
        while other < end and other.position <= last:
            out[other.position] += factor * other.value
            other += 1


cdef int sparse_rows(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t j, first = job.left.n_dense + index * ROWS_PER_TASK
    for j in range(first, min(first + ROWS_PER_TASK, job.left.count)):
        sparse_row(job, j)
    return 0


cdef Py_ssize_t entries_before(const Plan* plan, Py_ssize_t band) noexcept nogil:
    cdef Py_ssize_t j, count = 0
    for j in range(plan.n_dense, plan.count):
        count += plan.columns[j].bands[band]
    return count


cdef int compressed_by_itself(Job* job, int n_threads) except -1 nogil:
    cdef Plan* plan = &job.right
    cdef Py_ssize_t first = plan.position[plan.n_dense]
    if not (job.request.lower and job.left.count == plan.count and first == plan.n_dense):
        with gil:
            raise ValueError("this design was to be read whole")
    return compressed_gram(
        plan.compressed, plan.n_rows, plan.count - first, job.request.weights,
        Grid(cell(job.request, first, first), job.request.out.row_step, 1), n_threads,
    )


cdef int sparse_by_sparse(Job* job, int n_threads) except -1 nogil:
    if job.right.compressed.starts:
        return compressed_by_itself(job, n_threads)
    cdef Py_ssize_t n_bands = job.right.n_bands, count = entries_before(&job.right, n_bands)
    cdef Py_ssize_t n_left = job.left.count - job.left.n_dense
    cdef Py_ssize_t together = max(STRETCH * n_bands // (count + 1), 2)
    job.row_length = count // max(job.right.n_rows, 1)
    if count < 20000:
        n_threads = 1
    job.row_starts = <Py_ssize_t*>resized(NULL, (job.right.n_rows + 1) * sizeof(Py_ssize_t))
    while job.last_band < n_bands:
        job.first_band, job.last_band = job.last_band, min(job.last_band + together, n_bands)
        count = entries_before(&job.right, job.last_band)
        count -= entries_before(&job.right, job.first_band)
        job.entries = <Entry*>resized(job.entries, count * sizeof(Entry))
        in_huge_pages(job.entries, count * sizeof(Entry))
        job.row_starts[job.first_band * job.right.band_rows] = 0
        pool.run(transpose_band, job, job.last_band - job.first_band, n_threads)
        pool.run(sparse_rows, job, (n_left - 1) // ROWS_PER_TASK + 1, n_threads)
    return 0


cdef void weigh_dense(
    void* context, Py_ssize_t start, Py_ssize_t stop, double* summary
) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef double* out = job.weighted + start
    cdef const double* values = read_tile(job.dense, start, stop - start, out)
    cdef const double* weights = job.request.weights
    cdef Py_ssize_t i
    for i in range(stop - start):
        out[i] = values[i] * (weights[start + i] if weights else 1)


cdef int dense_by_sparse(Design design, Job* job, bint dense_on_left) except -1 nogil:
    """Sweep one side's sparse columns once for each dense column of the other."""
    cdef Gram* request = job.request
    cdef Plan* dense = &job.left if dense_on_left else &job.right
    cdef Plan* sparse = &job.right if dense_on_left else &job.left
    cdef const Py_ssize_t* all_ids = request.right.ids if dense_on_left else request.left.ids
    cdef Py_ssize_t d, s, i, count = sparse.count - sparse.n_dense
    cdef Py_ssize_t diagonal = job.right.count - (job.left.count if request.lower else 0)
    if not (count and dense.n_dense):
        return 0
    job.weighted = <double*>resized(job.weighted, (design.n_rows + 2 * count) * 8)
    cdef Py_ssize_t* ids = <Py_ssize_t*>(job.weighted + design.n_rows + count)
    cdef const Py_ssize_t* position = sparse.position + sparse.n_dense
    cdef Sweep column = new_sweep(Selection(ids, 0), 1, job.weighted)
    column.visit, column.context, column.products = weigh_dense, job, job.weighted + design.n_rows
    for d in range(dense.n_dense):
        # Positions rise, so the wanted sparse columns are the first or the last few.
        column.columns.count = 0
        for s in range(count):
            if (position[s] - dense.position[d]) * (1 if dense_on_left else -1) <= diagonal:
                ids[column.columns.count] = all_ids[position[s]]
                column.columns.count += 1
        if not column.columns.count:
            continue
        job.dense = dense.columns[d]
        sweep(design, &column)
        for s in range(column.columns.count):
            if dense_on_left:
                cell(request, dense.position[d], position[s])[0] = column.products[s]
            else:
                i = position[count - column.columns.count + s]
                cell(request, i, dense.position[d])[0] = column.products[s]
    return 0


cdef int gram(Design design, Gram* request) except -1 nogil:
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.request = request
    try:
        design.plan(request.left, request.every, &job.left)
        design.plan(request.right, request.every, &job.right)
        if job.left.n_dense < job.left.count and job.right.n_dense < job.right.count:
            sparse_by_sparse(&job, design.n_threads)
        dense_by_sparse(design, &job, True)
        dense_by_sparse(design, &job, False)
        if job.left.n_dense and job.right.n_dense:
            job.single = (
                request.rough and request.lower and job.left.n_dense == job.right.n_dense >= 16
                and job.left.n_dense * job.left.entries > 2e6
            )
            dense_by_dense(&job, design.n_threads)
    finally:
        free(job.left.columns)
        free(job.right.columns)
        free(job.sums)
        free(job.entries)
        free(job.row_starts)
        free(job.weighted)
    return 0


def weighted_gram(Design design not None, cnp.ndarray weights, columns=None):
    """Return the symmetric matrix X' diag(weights) X; None stands for unit weights."""
    cdef Selection selection = selection_of(design, columns)
    cdef Py_ssize_t i, j, size = selection.count
    result = np.empty((size, size))
    cdef double* out = doubles(result, size * size)
    cdef Gram request = Gram(
        selection, selection, True, doubles(weights, design.n_rows), 1, Grid(out, size, 1), False
    )
    with nogil:
        gram(design, &request)
        for i in range(size):
            for j in range(i):
                out[j * size + i] = out[i * size + j]
    return result
