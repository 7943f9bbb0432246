"""The lower triangle of X' diag(w) X, for a sparse block that is stored by rows.

A result that fits in cache is the sum of the data rows' outer products. For a larger one, the
entries of a stretch of rows are first listed by column, and the result is summed a row at a time.
"""

from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.pages cimport in_huge_pages
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.simd cimport prefetch, prefetch_near

cdef enum:
    BANDS = 8  # In a stretch. They are worked on in parallel.
    ENTRIES_PER_COLUMN = 40  # In a band. Together, enough to pay for fetching a row of the result.
    LEAST_ENTRIES = 8000
    ROWS_PER_TASK = 16
    AHEAD = 10  # Entries between fetching a data row and using it.

# An entry, and those before it in its row.
cdef struct Prefix:
    int32_t start, count  # `start` counts from the stretch's first entry.
    double factor

cdef struct Job:
    SparseRows block
    const double* weights
    Grid out
    Py_ssize_t width, row_length
    Py_ssize_t bounds[BANDS + 1]  # The stretch's bands of rows.
    double* triangles  # A result for each band, with its rows end to end.
    Prefix* prefixes
    Py_ssize_t* ends  # For each band: where its prefixes start, then where each column's end.


cdef inline Py_ssize_t triangular(Py_ssize_t count) noexcept nogil:
    return count * (count + 1) >> 1


cdef int add_outer_products(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef const int32_t* columns = job.block.columns
    cdef const double* values = job.block.values
    cdef double* triangle = job.triangles + band * triangular(job.width)
    cdef double* upper
    cdef double* lower
    cdef Py_ssize_t i, j, k, start, stop
    cdef double weight, first, second
    memset(triangle, 0, triangular(job.width) * sizeof(double))
    for i in range(job.bounds[band], job.bounds[band + 1]):
        start, stop = job.block.starts[i], job.block.starts[i + 1]
        weight = job.weights[i] if job.weights else 1
        # Two entries at a time share the reading of those before them.
        for j from start + (stop - start) % 2 <= j < stop by 2:
            upper, lower = triangle + triangular(columns[j]), triangle + triangular(columns[j + 1])
            first, second = weight * values[j], weight * values[j + 1]
            for k in range(start, j + 1):
                upper[columns[k]] += first * values[k]
                lower[columns[k]] += second * values[k]
            lower[columns[j + 1]] += second * values[j + 1]
        if (stop - start) % 2:
            triangle[triangular(columns[start] + 1) - 1] += weight * values[start] * values[start]
    return 0


cdef int sum_outer_products(Job* job, Py_ssize_t n_rows, int n_threads) except -1 nogil:
    cdef Py_ssize_t band, j, size = triangular(job.width)
    cdef Py_ssize_t n_bands = min(job.block.starts[n_rows] // (LEAST_ENTRIES + size) + 1, BANDS)
    job.triangles = <double*>resized(NULL, n_bands * size * sizeof(double))
    for band in range(n_bands + 1):
        job.bounds[band] = band * n_rows // n_bands
    try:
        pool.run(add_outer_products, job, n_bands, n_threads)
        for band in range(1, n_bands):
            add_multiple(job.triangles, 1, job.triangles + band * size, size)
        for j in range(job.width):
            memcpy(job.out.values + j * job.out.row_step, job.triangles + triangular(j), 8 * j + 8)
    finally:
        free(job.triangles)
    return 0


cdef int list_band(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef SparseRows block = job.block
    cdef Prefix* prefixes = job.prefixes
    cdef Py_ssize_t* ends = job.ends + band * (job.width + 1) + 1
    cdef Py_ssize_t i, j, k, count, first = job.bounds[band], last = job.bounds[band + 1]
    cdef Py_ssize_t start, origin = block.starts[job.bounds[0]]
    cdef Py_ssize_t passed = block.starts[first] - origin
    cdef double weight
    memset(ends, 0, job.width * sizeof(Py_ssize_t))
    for k in range(block.starts[first], block.starts[last]):
        ends[block.columns[k]] += 1
    job.ends[band * (job.width + 1)] = passed
    for j in range(job.width):
        count, ends[j] = ends[j], passed
        passed += count
    for i in range(first, last):
        start, weight = block.starts[i], job.weights[i] if job.weights else 1
        for k in range(start, block.starts[i + 1]):
            j = ends[block.columns[k]]
            ends[block.columns[k]] = j + 1
            prefetch(prefixes + j + 4)
            prefixes[j] = Prefix(start - origin, k - start + 1, weight * block.values[k])
    return 0


cdef void sum_row(const Job* job, Py_ssize_t j) noexcept nogil:
    cdef const int32_t* columns = job.block.columns + job.block.starts[job.bounds[0]]
    cdef const double* values = job.block.values + job.block.starts[job.bounds[0]]
    cdef const Py_ssize_t* ends
    cdef double* out = job.out.values + j * job.out.row_step
    cdef double* next_out = out + job.out.row_step
    cdef double* next_end = next_out + j
    cdef Py_ssize_t band, at, k, upcoming
    cdef Py_ssize_t reach = min(job.row_length * j // job.width + 12, 64)
    cdef Prefix prefix
    if job.bounds[0] == 0:
        memset(out, 0, (j + 1) * sizeof(double))
    for band in range(BANDS):
        ends = job.ends + band * (job.width + 1) + j
        for at in range(ends[0], ends[1]):
            upcoming = job.prefixes[at + AHEAD].start
            for k from upcoming <= k < upcoming + reach by 8:
                prefetch_near(values + k)
            prefetch_near(columns + upcoming)
            prefetch_near(columns + upcoming + reach // 2)
            if next_out < next_end:
                prefetch(next_out)
                next_out += 8
            prefix = job.prefixes[at]
            for k in range(prefix.start, prefix.start + prefix.count):
                out[columns[k]] += prefix.factor * values[k]


cdef int sum_rows(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t j, last = job.width - index * ROWS_PER_TASK  # The longest go first.
    for j in range(max(last - ROWS_PER_TASK, 0), last):
        sum_row(job, j)
    return 0


cdef int compressed_gram(
    SparseRows block, Py_ssize_t n_rows, Py_ssize_t width, const double* weights, Grid out,
    int n_threads,
) except -1 nogil:
    cdef Job job
    cdef Py_ssize_t band, full, room, row = 0, entries = block.starts[n_rows]
    cdef Py_ssize_t per_band = min(
        max(ENTRIES_PER_COLUMN * width, <Py_ssize_t>LEAST_ENTRIES), entries // BANDS + 1
    )
    job.block, job.weights, job.out, job.width = block, weights, out, width
    if width <= CACHED_WIDTH:
        return sum_outer_products(&job, n_rows, n_threads)
    job.row_length = entries // n_rows
    room = BANDS * (per_band + width) + AHEAD
    job.prefixes = <Prefix*>resized(NULL, room * sizeof(Prefix) + BANDS * (width + 1) * 8)
    in_huge_pages(job.prefixes, room * sizeof(Prefix))
    job.ends = <Py_ssize_t*>(job.prefixes + room)
    if entries < 2 * LEAST_ENTRIES:
        n_threads = 1
    try:
        while row < n_rows:
            for band in range(BANDS):
                job.bounds[band] = row
                full = block.starts[row] + per_band
                while row < n_rows and block.starts[row] < full:
                    row += 1
            job.bounds[BANDS] = row
            memset(
                job.prefixes + block.starts[row] - block.starts[job.bounds[0]], 0,
                AHEAD * sizeof(Prefix),
            )
            pool.run(list_band, &job, BANDS, n_threads)
            pool.run(sum_rows, &job, (width - 1) // ROWS_PER_TASK + 1, n_threads)
    finally:
        free(job.prefixes)
    return 0
