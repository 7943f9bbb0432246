"""Cut scored rows into runs of descending, disjoint score ranges, each fit for one task."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint8_t, uint16_t

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.radix cimport Range, Scale, digit_of, scale_for
from oddsmith._kernels.scored_rows cimport (
    Rows,
    part_of,
    refuse_nan,
    rows_of,
    score_at,
)

cnp.import_array()

cdef enum:
    BUCKET_ROWS = 8192  # sorts within the second-level cache
    MAX_BUCKETS = 512  # more would be written slower than they are sorted
    EXTRA_CELL_BITS = 5  # a bucket is made of about 2**this cells
    CHUNK_ROWS = 32768
    MAX_CHUNKS = 64

cdef struct Partition:
    Rows rows
    Py_ssize_t chunk_rows, n_buckets
    Range span
    Scale scale
    const uint16_t* bucket_of_cell
    uint16_t* bucket_of_row
    Py_ssize_t* places  # chunk by bucket: first counts, then where the next row goes
    double* scores
    double* weights
    uint8_t* labels


cdef inline Py_ssize_t cell_of(Scale scale, Range span, double score) noexcept nogil:
    return digit_of(scale, min(span.high, max(span.low, score)))


cdef int count_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Partition job = (<Partition*>context)[0]
    cdef Py_ssize_t i, start = chunk * job.chunk_rows
    cdef Rows rows = part_of(job.rows, start, start + job.chunk_rows)
    cdef Py_ssize_t* counts = job.places + chunk * job.n_buckets
    cdef uint16_t bucket
    cdef double score
    for i in range(rows.n):
        score = score_at(rows, i)
        refuse_nan(score != score)
        bucket = job.bucket_of_cell[cell_of(job.scale, job.span, score)]
        job.bucket_of_row[start + i] = bucket
        counts[bucket] += 1
    return 0


cdef int scatter_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Partition job = (<Partition*>context)[0]
    cdef Py_ssize_t i, place, start = chunk * job.chunk_rows
    cdef Rows rows = part_of(job.rows, start, start + job.chunk_rows)
    cdef Py_ssize_t* places = job.places + chunk * job.n_buckets
    for i in range(rows.n):
        place = places[job.bucket_of_row[start + i]]
        places[job.bucket_of_row[start + i]] = place + 1
        job.scores[place] = score_at(rows, i)
        job.labels[place] = rows.labels[i]
        if rows.weights:
            job.weights[place] = rows.weights[i]
    return 0


cdef cnp.ndarray plan_buckets(Partition* job, sample):
    """Set the scale from a sorted sample; return each cell's bucket, so that buckets are even."""
    cdef Py_ssize_t i, n = len(sample), trim = n // (2 * job.n_buckets)
    cdef const double* scores = doubles(sample, n)
    job.span = Range(scores[trim], scores[n - 1 - trim])
    cdef int cell_bits = int(job.n_buckets).bit_length() + EXTRA_CELL_BITS
    job.scale = scale_for(job.span, cell_bits, True)
    counts = np.zeros(1 << cell_bits, np.intp)
    cdef Py_ssize_t* cell_counts = indices(counts, 1 << cell_bits)
    for i in range(n):
        cell_counts[cell_of(job.scale, job.span, scores[i])] += 1
    middles = counts.cumsum() - counts / 2
    return (middles * job.n_buckets / (n + 1)).astype(np.uint16)


def partition(labels, scores, weights, sample, out_scores, out_weights, int n_threads):
    """Reorder the rows by bucket into the `out` arrays. Return their labels and the bounds.

    `sample` holds some of the scores, ascending. The rows of a bucket keep their order.
    """
    cdef Partition job
    job.rows = rows_of(labels, scores, weights)
    cdef Py_ssize_t n = job.rows.n, n_chunks = min(<Py_ssize_t>MAX_CHUNKS, n // CHUNK_ROWS + 1)
    job.chunk_rows = (n + n_chunks - 1) // n_chunks
    job.n_buckets = min(<Py_ssize_t>MAX_BUCKETS, n // BUCKET_ROWS + 1)
    cdef cnp.ndarray bucket_of_cell = plan_buckets(&job, sample)
    cdef cnp.ndarray bucket_of_row = np.empty(n, np.uint16), out_labels = np.empty(n, bool)
    places = np.zeros((n_chunks, job.n_buckets), np.intp)
    job.bucket_of_cell = <uint16_t*>cnp.PyArray_DATA(bucket_of_cell)
    job.bucket_of_row = <uint16_t*>cnp.PyArray_DATA(bucket_of_row)
    job.places = indices(places, places.size)
    job.labels = <uint8_t*>cnp.PyArray_DATA(out_labels)
    job.scores, job.weights = doubles(out_scores, n), doubles(out_weights, n)
    with nogil:
        run(count_chunk, &job, n_chunks, n_threads)
    bounds = np.append(0, places.sum(axis=0).cumsum())
    places[:] = bounds[:job.n_buckets] + places.cumsum(axis=0) - places
    with nogil:
        run(scatter_chunk, &job, n_chunks, n_threads)
    return out_labels, bounds
