"""The entries of a weighted Gram matrix in which a sparse column takes part."""

from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.compressed_gram cimport compressed_gram
from oddsmith._kernels.design cimport Selection
from oddsmith._kernels.gram cimport cell
from oddsmith._kernels.pages cimport in_huge_pages
from oddsmith._kernels.passes cimport Summary, Sweep, new_sweep, sweep
from oddsmith._kernels.products cimport Grid
from oddsmith._kernels.simd cimport prefetch, prefetch_near
from oddsmith._kernels.storage cimport Column, entry, fetch_band, read_tile

cdef enum:
    STRETCH = 600000  # Sparse entries that are turned into rows at a time.
    ROWS_PER_TASK = 4

cdef packed struct Entry:
    int32_t position
    double value

cdef struct Job:
    Gram* request
    Plan left, right
    Py_ssize_t first_band, last_band  # A stretch of rows whose entries stay in cache.
    Entry* entries  # The right's sparse columns in that stretch, by row.
    Py_ssize_t* row_starts
    Py_ssize_t row_length  # On average.
    const Column* dense  # The dense column now being multiplied by the sparse ones.
    double* weighted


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
    void* context, Py_ssize_t start, Py_ssize_t stop, Summary* _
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


cdef int sparse_gram(Design design, Gram* request, Plan left, Plan right) except -1 nogil:
    cdef Job job
    memset(&job, 0, sizeof(Job))
    job.request, job.left, job.right = request, left, right
    try:
        if left.n_dense < left.count and right.n_dense < right.count:
            sparse_by_sparse(&job, design.n_threads)
        dense_by_sparse(design, &job, True)
        dense_by_sparse(design, &job, False)
    finally:
        free(job.entries)
        free(job.row_starts)
        free(job.weighted)
    return 0
