"""Weighted products between two selections of a design's columns: left' diag(w) right."""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport aligned, doubles, resized
from oddsmith._kernels.design cimport Plan, open_tiles, read_tiles, selection_of
from oddsmith._kernels.narrow cimport NARROW, add_narrow_products
from oddsmith._kernels.packing cimport pack_rows, pack_tiles, take_roots
from oddsmith._kernels.products cimport (
    FETCH_BYTES,
    LEFT_PANEL,
    PANEL_ROWS,
    Panel,
    add_float_products,
    add_inner_products,
    add_multiple,
    mirror,
)
from oddsmith._kernels.rowmajor cimport RowBlock, find_row_block
from oddsmith._kernels.sparse_gram cimport sparse_gram
from oddsmith._kernels.storage cimport Column

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    MAX_CHUNKS = 32
    MAX_FETCHES = 4096
    CACHED = 400000  # Up to this many values are likely to be in cache already.
    PACKED_STEP = PANEL_ROWS + 8  # Doubles' room between packed columns.
    TASK_WORK = 400000  # Multiplications that make a task worth handing to another thread.

cdef struct Job:
    Gram* request
    Plan left, right
    Py_ssize_t n_chunks, n_strips
    bint single, narrow, fetch_ahead
    RowBlock block  # With `single`: the last columns, if they can be read by rows.
    double* sums  # For each chunk of rows.
    double** scratch  # Two pieces for each thread, kept from one of its chunks to the next.


cdef void pack_band(
    Job* job, Py_ssize_t start, Py_ssize_t count, double* scratch, float* out
) noexcept nogil:
    cdef double roots[PANEL_ROWS]
    cdef RowBlock block = job.block
    cdef Py_ssize_t n_tiled = job.right.n_dense - block.width, step = 2 * PACKED_STEP
    cdef Panel tiles = Panel(read_tiles(&job.right, 0, n_tiled, start, count, scratch), n_tiled)
    take_roots(job.request.weights + start if job.request.weights else NULL, count, roots)
    pack_tiles(tiles, roots, count, out, step)
    out, start = out + n_tiled * step, start * block.stride
    if block.width and block.single:
        pack_rows(<const float*>block.values + start, block, roots, count, out, step)
    elif block.width:
        pack_rows(<const double*>block.values + start, block, roots, count, out, step)


cdef Panel addresses(
    const Plan* plan, Py_ssize_t start, Py_ssize_t stop, Panel room
) noexcept nogil:
    """List where these rows of the dense columns lie, FETCH_BYTES apart, while there is room."""
    cdef const Column* column
    cdef const char* values
    cdef Py_ssize_t j = 0, at, part, step, length, n_parts, count = 0
    while j < plan.n_dense:
        column = plan.columns[j]
        values, step = <const char*>column.values, column.stride * (4 if column.single else 8)
        j += 1
        while j < plan.n_dense and 0 < <const char*>plan.columns[j].values - values < step:
            j += 1  # The same rows hold this column.
        if step <= 0:
            continue
        # Rows that are mostly read are one stretch. Memory serves its quarters faster in turns.
        length = <const char*>plan.columns[j - 1].values - values + 1
        n_parts = 1 if column.stride == 1 else 4
        values += start * step
        if length + FETCH_BYTES < step:
            n_parts = stop - start
        else:
            length = step = step * (stop - start) // n_parts
        for at from 0 <= at < length by FETCH_BYTES:
            for part in range(min(n_parts, room.count - count)):
                room.vectors[count] = <const double*>(values + part * step + at)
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
        scratch[0] = open_tiles(&job.right, n_right - job.block.width)
    if job.single:
        if not scratch[1]:
            scratch[1] = <double*>resized(NULL, (8 + n_left * (PACKED_STEP + 1)) * sizeof(double))
        left = <const double**>scratch[1]
        for first in range(n_left):
            left[first] = aligned(scratch[1] + n_left) + first * PACKED_STEP
    elif not (request.lower or scratch[1]):
        scratch[1] = open_tiles(&job.left, n_left)
    # Writing first spares a fresh page a second fault. These rows are this task's own.
    for first from strip * LEFT_PANEL <= first < n_left by job.n_strips * LEFT_PANEL:
        count = min(<Py_ssize_t>LEFT_PANEL, n_left - first)
        memset(sums + first * n_right, 0, count * n_right * sizeof(double))
    for band in range(chunk * n_bands // job.n_chunks, last_band + 1):
        start = band * request.every * PANEL_ROWS
        count = min(<Py_ssize_t>PANEL_ROWS, job.right.n_rows - start)
        if not job.single:
            right.vectors = read_tiles(&job.right, 0, n_right, start, count, scratch[0])
        if request.weights:
            weights = request.weights + start
        ahead = Panel(&upcoming[0], MAX_FETCHES if job.fetch_ahead else 0)
        if job.single:  # Two bands of floats take the room of one of doubles.
            pack_band(job, start, count, scratch[0], <float*>left[0] + n_packed)
            n_packed += PANEL_ROWS
            if n_packed == PANEL_ROWS and band < last_band:
                continue
            right.vectors, count, n_packed = left, n_packed, 0
            ahead = addresses(&job.right, start + PANEL_ROWS, start + 3 * PANEL_ROWS, ahead)
        else:
            ahead = addresses(&job.right, start + PANEL_ROWS, start + 2 * PANEL_ROWS, ahead)
        if job.narrow:
            out.values = sums
            if weights:
                add_narrow_products(right, count, weights, True, out, ahead)
            else:
                add_narrow_products(right, count, NULL, False, out, ahead)
            continue
        if not request.lower:
            left = read_tiles(&job.left, 0, n_left, start, count, scratch[1])
        elif not job.single:
            left = right.vectors + diagonal
        for first from strip * LEFT_PANEL <= first < n_left by job.n_strips * LEFT_PANEL:
            panel = Panel(left + first, min(<Py_ssize_t>LEFT_PANEL, n_left - first))
            out.values = sums + first * n_right
            if job.single:
                add_float_products(panel, right, count, first, out, &ahead)
            else:
                add_inner_products(panel, right, count, weights, 1, diagonal + first, out, &ahead)
            if n_right > 1000 or n_left * n_right > 10000:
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
    job.fetch_ahead = request.every == 1 and n_rows * n_right > CACHED
    if tasks >= 2 and job.n_chunks < n_threads and not job.narrow:
        job.n_strips = min(
            (n_threads - 1) // job.n_chunks + 1, (n_left - 1) // LEFT_PANEL + 1
        )
    job.sums = <double*>resized(job.sums, (job.n_chunks * size + n_right) * sizeof(double))
    cdef double* shift = job.sums + job.n_chunks * size
    job.block = find_row_block(&job.right, 1)
    job.block.width *= job.single
    job.block.shift = shift
    for j in range(job.block.width):
        shift[j] = job.right.columns[n_right - job.block.width + j].shift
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


cdef int gram(Design design, Gram* request) except -1 nogil:
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.request = request
    try:
        design.plan(request.left, request.every, &job.left)
        design.plan(request.right, request.every, &job.right)
        if design.n_sparse:
            sparse_gram(design, request, job.left, job.right)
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
    return 0


def weighted_gram(Design design not None, cnp.ndarray weights, columns=None):
    """Return the symmetric matrix X' diag(weights) X; None stands for unit weights."""
    cdef Selection selection = selection_of(design, columns)
    cdef Py_ssize_t size = selection.count
    result = np.empty((size, size))
    cdef double* out = doubles(result, size * size)
    cdef Gram request = Gram(
        selection, selection, True, doubles(weights, design.n_rows), 1, Grid(out, size, 1), False
    )
    with nogil:
        gram(design, &request)
        mirror(out, size)
    return result
