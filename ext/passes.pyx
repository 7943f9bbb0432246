"""One pass over a design: multiply, transform and correlate each tile while it is in cache."""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.compressed cimport correlate_compressed, multiply_compressed
from oddsmith._kernels.storage cimport (
    MAX_TILE,
    Column,
    fetch_band,
    sparse_add,
    sparse_dot,
    sparse_moments,
)
from oddsmith._kernels.design cimport Plan, open_tiles, read_tiles, selection_of
from oddsmith._kernels.interleaved cimport add_sparse_dots, interleave
from oddsmith._kernels.products cimport (
    Grid,
    Panel,
    add_inner_products,
    add_moments,
    add_multiple,
    combine,
)
from oddsmith._kernels.rowmajor cimport (
    RowBlock,
    RowProducts,
    add_row_products,
    correlate_rows,
    find_row_block,
    padded_index,
    padded_width,
)
from oddsmith._kernels.simd cimport prefetch_near

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    MAX_CHUNKS = 64
    SUMMARY = 4  # Values in a Summary.
    TASK_WORK = 60000  # Values that make a task worth handing to another thread.
    VISIT_WORK = 20  # What a visit costs per row, in the same unit.
    STRIP = 120  # Dense columns per task when a wide matrix is split by columns.
    ROW_STRIP = 720  # The same for a row-major block.
    ROW_TILE = 12000  # Values of a row-major block per tile.

# Chunks of rows depend on the problem alone and are summed in order, so threads change nothing.
cdef struct Job:
    Sweep* request
    Plan plan
    RowBlock block  # The last `block.width` dense columns, if they can be read by rows.
    Py_ssize_t n_tiled, n_chunks, n_strips, strip
    Py_ssize_t width, chunk_size  # `width`: of the coefficients and products of an output.
    double* coef
    bint has_slopes  # Some sparse column has a coefficient.
    double* interleaved  # The values by row, if sparse columns are to meet several given vectors.
    double* results  # For each chunk: the summary, the products, the squares.


cdef Sweep new_sweep(Selection columns, Py_ssize_t n_outputs, double* values) noexcept nogil:
    return Sweep(columns, n_outputs, 1, values, NULL, NULL, NULL, NULL, NULL, Summary(0, 0, 0, 0))


cdef void sweep_tile(
    Job* job, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t count,
    Py_ssize_t strip, double* scratch, double* results,
) noexcept nogil:
    cdef Sweep* request = job.request
    cdef Py_ssize_t i, k, done = 0, n_rows = job.plan.n_rows
    cdef double* values = request.values + start
    cdef double* products = results + SUMMARY
    cdef const double* outputs[12]
    cdef const double** vectors = read_tiles(&job.plan, first, last, start, count, scratch)
    cdef Panel tiles = Panel(vectors, last - first)
    cdef Grid coef = Grid(job.coef, job.width, 1)
    if request.coef:
        combine(tiles, count, coef, request.n_outputs, values, n_rows, job.has_slopes)
        if job.block.width:
            add_row_products(job.block, start, count, job.coef + job.plan.count, values, False)
    if request.visit:
        request.visit(request.context, start, start + count, <Summary*>results)
    if not request.products:
        return
    if job.block.width and request.n_outputs == 1 and not request.squares:
        add_row_products(job.block, start, count, values, products + job.plan.count, True)
    elif job.block.width:
        correlate_rows(
            job.block, start, count, strip * job.strip,
            min((strip + 1) * job.strip, padded_width(job.block.width)),
            RowProducts(
                values, products + job.plan.count, n_rows, job.width, request.n_outputs,
                request.squares != NULL,
            ),
        )
    if request.squares:
        done = min(request.n_outputs, 2)
        add_moments(
            tiles, count, values, values + n_rows if done == 2 else NULL,
            Grid(products + first, job.width, 1), products + request.n_outputs * job.width + first,
        )
    for k from done <= k < request.n_outputs by 12:
        for i in range(min(<Py_ssize_t>12, request.n_outputs - k)):
            outputs[i] = values + (k + i) * n_rows
        add_inner_products(
            Panel(&outputs[0], min(<Py_ssize_t>12, request.n_outputs - k)), tiles, count, NULL, 1,
            tiles.count, Grid(products + k * job.width + first, job.width, 1),
        )


cdef inline void look_ahead(const Plan* plan, Py_ssize_t j, Py_ssize_t band) noexcept nogil:
    cdef const Column* column = plan.columns[min(j + 8, plan.count - 1)]
    if plan.n_bands > 2:
        fetch_band(plan.columns[min(j + 2, plan.count - 1)], band)
    else:  # A choice of short columns leaves gaps, which the processor does not foresee.
        prefetch_near(plan.columns[min(j + 16, plan.count - 1)])
        prefetch_near(column.bands)
        prefetch_near(column.rows)
        prefetch_near(column.values)


cdef void multiply_sparse(Job* job, Py_ssize_t band) noexcept nogil:
    cdef const Column* column
    cdef Py_ssize_t j, k
    cdef double factor
    for k in range(job.request.n_outputs):
        for j in range(job.plan.n_dense, job.plan.count):
            column, factor = job.plan.columns[j], job.coef[k * job.width + j]
            if factor != 0:
                look_ahead(&job.plan, j, band)
                sparse_add(
                    column, column.bands[band], column.bands[band + 1], factor, NULL,
                    job.request.values + k * job.plan.n_rows,
                )


cdef void correlate_sparse(
    Job* job, Py_ssize_t first, Py_ssize_t last, Py_ssize_t band, double* products
) noexcept nogil:
    cdef const Column* column
    cdef const double* values = job.request.values
    cdef Py_ssize_t j, k, start, stop, n_outputs = job.request.n_outputs
    for j in range(first, last):
        column = job.plan.columns[j]
        look_ahead(&job.plan, j, band)
        start, stop = column.bands[band], column.bands[band + 1]
        if job.interleaved:
            add_sparse_dots(
                column, start, stop, job.interleaved, n_outputs, products + j, job.width
            )
            continue
        if job.request.squares:
            sparse_moments(
                column, start, stop, values, products + j, products + n_outputs * job.width + j
            )
        for k in range(job.request.squares != NULL, n_outputs):
            products[k * job.width + j] += sparse_dot(
                column, start, stop, values + k * job.plan.n_rows, NULL
            )


cdef void sweep_compressed(
    Job* job, Py_ssize_t start, Py_ssize_t stop, double* scratch, double* results
) noexcept nogil:
    cdef Sweep* request = job.request
    cdef Plan* plan = &job.plan
    cdef double* products = results + SUMMARY + plan.n_dense
    cdef Py_ssize_t k
    for k in range(request.n_outputs if job.has_slopes else 0):
        multiply_compressed(
            plan.compressed, start, stop, job.coef + k * job.width + plan.n_dense,
            request.values + k * plan.n_rows,
        )
    sweep_tile(job, 0, job.n_tiled, start, stop - start, 0, scratch, results)
    if request.squares:
        correlate_compressed(
            plan.compressed, start, stop, request.values, products,
            products + request.n_outputs * job.width,
        )
    for k in range(request.squares != NULL, request.n_outputs if request.products else 0):
        correlate_compressed(
            plan.compressed, start, stop, request.values + k * plan.n_rows,
            products + k * job.width, NULL,
        )


cdef int sweep_chunk(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Plan* plan = &job.plan
    cdef Py_ssize_t chunk = index // job.n_strips, first = index % job.n_strips * job.strip
    cdef Py_ssize_t last = min(first + job.strip, plan.count)
    cdef Py_ssize_t first_tiled = min(first, job.n_tiled), last_tiled = min(last, job.n_tiled)
    cdef Py_ssize_t band, start, stop, tile, k
    cdef double* results = job.results + chunk * job.chunk_size
    cdef double* scratch = open_tiles(plan, last_tiled - first_tiled)
    for band in range(chunk * plan.n_bands // job.n_chunks,
                      (chunk + 1) * plan.n_bands // job.n_chunks):
        start = band * plan.every * plan.band_rows
        stop = min(start + plan.band_rows, plan.n_rows)
        for k in range(job.request.n_outputs if job.request.coef and job.has_slopes else 0):
            memset(job.request.values + k * plan.n_rows + start, 0, (stop - start) * 8)
        if plan.compressed.starts:
            sweep_compressed(job, start, stop, scratch, results)
            continue
        if job.has_slopes:
            multiply_sparse(job, band)
        for tile from start <= tile < stop by plan.tile_rows:
            sweep_tile(
                job, first_tiled, last_tiled, tile, min(plan.tile_rows, stop - tile),
                index % job.n_strips, scratch, results,
            )
        if job.request.products:
            correlate_sparse(job, max(first, plan.n_dense), last, band, results + SUMMARY)
    free(scratch)
    return 0


cdef void divide(Job* job) noexcept nogil:
    cdef Sweep* request = job.request
    cdef Plan* plan = &job.plan
    cdef double work = plan.entries * (2 + request.n_outputs) / 3
    if request.visit:
        work += <double>VISIT_WORK * request.n_outputs * plan.n_rows / plan.every
    job.block.width, job.n_strips, job.strip = 0, 1, padded_width(plan.count)
    cdef bint is_simple = request.n_outputs == 1 and not request.squares
    cdef bint may_split = not (request.coef or request.visit) and work > 2 * TASK_WORK
    # With many outputs, unpacking is worth its cost.
    if is_simple or not request.coef and request.n_outputs <= 12:
        job.block = find_row_block(plan, 4 if is_simple else 1)
    if job.block.width:
        plan.n_unpacked -= job.block.width
        if may_split and not is_simple and job.block.width > ROW_STRIP:
            job.strip, job.n_strips = ROW_STRIP, (job.strip + ROW_STRIP - 1) // ROW_STRIP
        while plan.tile_rows > 16 and plan.tile_rows * min(job.block.width, job.strip) > ROW_TILE:
            plan.tile_rows //= 2
    elif may_split and plan.count > 5 * STRIP and not plan.compressed.starts:
        job.strip = STRIP if plan.n_unpacked else max(<Py_ssize_t>STRIP, plan.count // MAX_CHUNKS)
        job.n_strips = (plan.count + job.strip - 1) // job.strip
        if not plan.n_unpacked and plan.count == plan.n_dense and plan.every == 1:
            plan.band_rows = plan.tile_rows = MAX_TILE
            plan.n_bands = (plan.n_rows + MAX_TILE - 1) // MAX_TILE
    job.n_tiled = plan.n_dense - job.block.width
    job.n_chunks = max(
        min(<Py_ssize_t>min(work / TASK_WORK, MAX_CHUNKS) // job.n_strips, plan.n_bands), 1
    )
    if job.n_chunks > 1:
        job.n_chunks -= job.n_chunks % 2
    job.width = plan.count + padded_width(job.block.width)
    job.chunk_size = SUMMARY
    if request.products:
        job.chunk_size += (request.n_outputs + (request.squares != NULL)) * job.width
    job.chunk_size = (job.chunk_size + 15) // 8 * 8  # No two chunks share a cache line.


cdef inline Py_ssize_t place(const Job* job, Py_ssize_t j) noexcept nogil:
    """Where the plan's column j stands among the coefficients and products."""
    if job.n_tiled <= j < job.plan.n_dense:
        return job.plan.count + padded_index(j - job.n_tiled, job.block.width)
    return j


cdef void collect(Job* job) noexcept nogil:
    cdef Sweep* request = job.request
    cdef Py_ssize_t chunk, j, k
    cdef double* products = job.results + SUMMARY
    cdef double move = (<Summary*>job.results).move
    for chunk in range(1, job.n_chunks):
        move = max(move, (<Summary*>(job.results + chunk * job.chunk_size)).move)
        add_multiple(job.results, 1, job.results + chunk * job.chunk_size, job.chunk_size)
    request.summary = (<Summary*>job.results)[0]
    request.summary.move = move
    for k in range(request.n_outputs if request.products else 0):
        for j in range(job.plan.count):
            request.products[k * job.plan.count + job.plan.position[j]] = (
                products[k * job.width + place(job, j)]
            )
    for j in range(job.plan.count if request.squares else 0):
        request.squares[job.plan.position[j]] = (
            products[request.n_outputs * job.width + place(job, j)]
        )


cdef int sweep(Design design, Sweep* request) except -1 nogil:
    cdef Job job
    cdef Py_ssize_t j, k, size
    cdef double* shift
    job.request, job.results, job.interleaved, job.has_slopes = request, NULL, NULL, False
    design.plan(request.columns, request.every, &job.plan)
    try:
        divide(&job)
        size = job.n_chunks * job.chunk_size
        if request.coef or job.block.width:
            size += job.width * (1 + (request.n_outputs if request.coef else 0))
        job.results = <double*>memset(resized(NULL, size * 8), 0, size * 8)
        shift = job.results + job.n_chunks * job.chunk_size
        job.coef, job.block.shift = shift + job.width, shift + job.plan.count
        for j in range(job.n_tiled, job.plan.n_dense):
            shift[place(&job, j)] = job.plan.columns[j].shift
        for k in range(request.n_outputs if request.coef else 0):
            for j in range(job.plan.count):
                job.coef[k * job.width + place(&job, j)] = (
                    request.coef[k * job.plan.count + job.plan.position[j]]
                )
            for j in range(job.plan.n_dense, job.plan.count):
                job.has_slopes |= job.coef[k * job.width + j] != 0
        if request.n_outputs > 2 and not (request.coef or request.visit or request.squares) and (
            job.plan.entries > (job.plan.n_dense + 4) * job.plan.n_rows
            and not job.plan.compressed.starts
        ):
            job.interleaved = interleave(request.values, request.n_outputs, job.plan.n_rows)
        pool.run(sweep_chunk, &job, job.n_chunks * job.n_strips, design.n_threads)
        collect(&job)
    finally:
        free(job.plan.columns)
        free(job.results)
        free(job.interleaved)
    return 0


def multiply(Design design not None, cnp.ndarray coef not None, columns=None):
    """Return coef X': a row of linear predictors for each row of `coef`."""
    cdef Selection selection = selection_of(design, columns)
    cdef Py_ssize_t n_outputs = len(coef)
    result = np.empty((n_outputs, design.n_rows))
    cdef Sweep request = new_sweep(selection, n_outputs, doubles(result, result.size))
    request.coef = doubles(coef, n_outputs * selection.count)
    with nogil:
        sweep(design, &request)
    return result


def correlate(Design design not None, cnp.ndarray values not None, columns=None):
    """Return values X: each column's product with each row of `values`."""
    cdef Selection selection = selection_of(design, columns)
    cdef Py_ssize_t n_outputs = len(values)
    result = np.empty((n_outputs, selection.count))
    cdef Sweep request = new_sweep(selection, n_outputs, doubles(values, n_outputs * design.n_rows))
    request.products = doubles(result, result.size)
    with nogil:
        sweep(design, &request)
    return result


def moments(Design design not None, cnp.ndarray weights not None, columns=None):
    """Return each column's weighted sum and weighted sum of squares.

    `weights` may have further rows, each of which adds a sum before the squares.
    """
    cdef Selection selection = selection_of(design, columns)
    cdef Py_ssize_t n_sums = len(weights) if weights.ndim == 2 else 1
    result = np.empty((n_sums + 1, selection.count))
    cdef Sweep request = new_sweep(selection, n_sums, doubles(weights, n_sums * design.n_rows))
    request.products = doubles(result, result.size)
    request.squares = request.products + n_sums * selection.count
    with nogil:
        sweep(design, &request)
    return result
