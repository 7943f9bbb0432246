"""Cut scored rows into runs of descending, disjoint score ranges, each fit for one task."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport uint8_t, uint16_t, uint32_t

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.radix cimport Range, Scale, digit_of, scale_for
from oddsmith._kernels.scored_rows cimport (
    Rows,
    part_of,
    read_scores,
    refuse_nan,
    rows_of,
    score_at,
)
from oddsmith._kernels.simd cimport prefetch_near

cnp.import_array()

cdef enum:
    BUCKET_ROWS = 8192  # sorts within the second-level cache
    MAX_BUCKETS = 512  # more would be written slower than they are sorted
    EXTRA_CELL_BITS = 3  # a bucket spans about 2**this cells
    CHUNK_ROWS = 32768
    MAX_CHUNKS = 64
    MAX_SAMPLE = 16384
    BLOCK = 256

# A score's bucket is the number of edges above it. Its cell, on an even scale, settles all but a
# few of them, and bisection settles those that crowd into one cell.
cdef struct Finder:
    Scale scale
    Py_ssize_t n_edges, most_in_cell
    double[4 * MAX_BUCKETS] edges  # descending, then minus infinity
    uint16_t[2 * MAX_BUCKETS << EXTRA_CELL_BITS] edges_above_cell

cdef struct Partition:
    Rows rows
    Py_ssize_t chunk_rows, n_buckets
    const Finder* finder
    uint16_t* bucket_of_row
    Py_ssize_t* places  # chunk by bucket: first counts, then where the next row goes
    double* scores
    double* weights
    uint8_t* labels


cdef inline uint32_t cell_of(Scale scale, double score) noexcept nogil:
    return digit_of(scale, min(scale.top, score))


cdef void choose_edges(Finder* finder, const double* sample, Py_ssize_t n, int parts) noexcept:
    """Take quantiles of an ascending sample. A heavy tie gets a bucket that needs no sorting."""
    cdef Py_ssize_t part, at, count = 0
    cdef double edge, above
    for part in range(1, parts):
        at = n - n * part // parts
        edge, above = sample[at], nextafter(sample[at], INFINITY) + 0.0
        if count and edge == finder.edges[count - 1]:
            continue
        if sample[at - n // (2 * parts)] == edge or sample[at + n // (2 * parts)] == edge:
            finder.edges[count] = above
            count += 1
        finder.edges[count] = edge
        count += 1
    finder.n_edges = count
    for at in range(count, 4 * MAX_BUCKETS):
        finder.edges[at] = -INFINITY


cdef void index_edges(Finder* finder, bint allow_linear) noexcept:
    cdef int cell_bits = int(finder.n_edges).bit_length() + EXTRA_CELL_BITS
    cdef Py_ssize_t cell, first, edge = 0
    cdef Range span = Range(finder.edges[finder.n_edges - 1], finder.edges[0])
    finder.scale, finder.most_in_cell = scale_for(span, cell_bits, allow_linear), 0
    for cell in range(1 << cell_bits):
        finder.edges_above_cell[cell] = first = edge
        while edge < finder.n_edges and cell_of(finder.scale, finder.edges[edge]) == cell:
            edge += 1
        finder.most_in_cell = max(finder.most_in_cell, edge - first)


cdef void plan_buckets(Finder* finder, const double* sample, Py_ssize_t n, int parts) noexcept:
    choose_edges(finder, sample, n, parts)
    index_edges(finder, False)
    cdef Py_ssize_t by_bit_pattern = finder.most_in_cell
    index_edges(finder, True)
    if finder.most_in_cell > by_bit_pattern:
        index_edges(finder, False)


cdef void find_buckets(
    const Finder* finder, const double* scores, Py_ssize_t n, uint16_t* buckets
) noexcept nogil:
    cdef uint32_t[BLOCK] cells
    cdef Scale scale = finder.scale
    cdef Py_ssize_t i, above, step = 1
    for i in range(n):
        cells[i] = cell_of(scale, scores[i])
    while 2 * step <= finder.most_in_cell:
        step *= 2
    for i in range(n):
        above = finder.edges_above_cell[cells[i]]
        buckets[i] = above + step * (finder.edges[above + step - 1] > scores[i])
    while step > 1:
        step //= 2
        for i in range(n):
            buckets[i] += step * (finder.edges[buckets[i] + step - 1] > scores[i])


cdef int count_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Partition job = (<Partition*>context)[0]
    cdef Py_ssize_t i, start, stop = min((chunk + 1) * job.chunk_rows, job.rows.n)
    cdef Py_ssize_t* counts = job.places + chunk * job.n_buckets
    cdef double[BLOCK] scores
    cdef Rows rows
    for start from chunk * job.chunk_rows <= start < stop by BLOCK:
        rows = part_of(job.rows, start, min(start + BLOCK, stop))
        refuse_nan(read_scores(rows, scores))
        find_buckets(job.finder, scores, rows.n, job.bucket_of_row + start)
        for i in range(rows.n):
            counts[job.bucket_of_row[start + i]] += 1
    return 0


cdef int scatter_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Partition job = (<Partition*>context)[0]
    cdef Py_ssize_t i, place, start = chunk * job.chunk_rows
    cdef Rows rows = part_of(job.rows, start, start + job.chunk_rows)
    cdef Py_ssize_t* places = job.places + chunk * job.n_buckets
    for i in range(rows.n):
        place = places[job.bucket_of_row[start + i]]
        places[job.bucket_of_row[start + i]] = place + 1
        # There are too many streams for the processor to see them coming.
        prefetch_near(job.scores + place + 16)
        job.scores[place] = score_at(rows, i)
        job.labels[place] = rows.labels[i]
        if rows.weights:
            prefetch_near(job.weights + place + 16)
            job.weights[place] = rows.weights[i]
    return 0


def sample_of(scores):
    """Return a copy of some evenly spaced scores."""
    # An odd step avoids sampling one phase of a pattern that repeats every 2 or 10 rows.
    return scores[::max(64, len(scores) // MAX_SAMPLE) | 1].astype(np.float64) + 0.0


def partition(labels, scores, weights, sample, out_scores, out_weights, int n_threads):
    """Reorder the rows by bucket into the `out` arrays. Return their labels and the bounds.

    `sample` comes from `sample_of`, and is sorted here. The rows of a bucket keep their order.
    """
    cdef Partition job
    cdef Finder finder
    job.rows, job.finder = rows_of(labels, scores, weights), &finder
    cdef Py_ssize_t n = job.rows.n, n_chunks = min(<Py_ssize_t>MAX_CHUNKS, n // CHUNK_ROWS + 1)
    if n < 2 * BUCKET_ROWS:
        raise ValueError("there are too few rows to partition")
    sample.sort()
    refuse_nan(np.isnan(sample[len(sample) - 1]))
    plan_buckets(
        &finder, doubles(sample, len(sample)), len(sample), min(MAX_BUCKETS, n // BUCKET_ROWS)
    )
    job.chunk_rows, job.n_buckets = (n + n_chunks - 1) // n_chunks, finder.n_edges + 1
    cdef cnp.ndarray bucket_of_row = np.empty(n, np.uint16), out_labels = np.empty(n, bool)
    places = np.zeros((n_chunks, job.n_buckets), np.intp)
    job.bucket_of_row = <uint16_t*>cnp.PyArray_DATA(bucket_of_row)
    job.places = indices(places, places.size)
    job.labels = <uint8_t*>cnp.PyArray_DATA(out_labels)
    job.scores, job.weights = doubles(out_scores, n), doubles(out_weights, n)
    with nogil:
        run(count_chunk, &job, n_chunks, n_threads)
    bounds = np.empty(job.n_buckets + 1, np.intp)
    cdef Py_ssize_t* starts = indices(bounds, job.n_buckets + 1)
    cdef Py_ssize_t bucket, at, total = 0
    for bucket in range(job.n_buckets):
        starts[bucket] = total
        for at from bucket <= at < n_chunks * job.n_buckets by job.n_buckets:
            job.places[at], total = total, total + job.places[at]
    starts[job.n_buckets] = total
    with nogil:
        run(scatter_chunk, &job, n_chunks, n_threads)
    return out_labels, bounds
