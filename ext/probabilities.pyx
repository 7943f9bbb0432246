"""Single passes over predicted probabilities, which check them on the way.

A value that is no probability, or a row that does not sum to 1, raises FloatingPointError.
"""

cimport numpy as cnp
from libc.math cimport fabs, log
from libc.stdint cimport int32_t

from oddsmith._kernels.arrays cimport data_of
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.products cimport dot, sum_of
from oddsmith._kernels.scored_rows cimport Rows, part_of, read_scores, rows_of
from oddsmith._kernels.simd cimport LANES, load_some, store
from oddsmith._kernels.vecmath cimport log1p

cnp.import_array()

cdef enum:
    BLOCK = 256
    CHUNK_ROWS = 16384
    MAX_CHUNKS = 64

cdef double LEAST_HIT = 1e-300  # Below this, the odds against an outcome may overflow.

cdef struct Scoring:
    Rows rows  # With `codes`, its labels are not set.
    const int32_t* codes
    Py_ssize_t n_classes, column_stride, n_chunks
    double sum_tolerance
    bint squared
    double[MAX_CHUNKS] losses, weights


cdef int refuse() except -1 with gil:
    raise FloatingPointError("these are not probabilities")


cdef inline int read_probabilities(Rows rows, double* out) except -1 nogil:
    cdef Py_ssize_t i, n_good = 0
    read_scores(rows, out)
    for i in range(rows.n):
        n_good += (out[i] >= 0) & (out[i] <= 1)
    return 0 if n_good == rows.n else refuse()


cdef int read_two_classes(Rows rows, bint squared, double* hit, double* miss) except -1 nogil:
    """Find the probabilities given to the outcome and to the rest, or else the squared error."""
    cdef Py_ssize_t i
    cdef double[BLOCK] given, observed
    read_probabilities(rows, given)
    for i in range(rows.n):
        observed[i] = <int32_t>(rows.labels[i] != 0)
    for i in range(rows.n):
        miss[i] = fabs(observed[i] - given[i])
        if squared:
            miss[i] *= miss[i]
        else:
            hit[i] = fabs((1 - observed[i]) - given[i])
    return 0


cdef int read_classes(
    const Scoring* job, Rows rows, const int32_t* codes, double* hit, double* miss
) except -1 nogil:
    """The same, from a column for each class."""
    cdef Py_ssize_t i, n_good = 0
    cdef int32_t k
    cdef double[BLOCK] given, sums
    cdef double observed
    for i in range(rows.n):
        hit[i] = miss[i] = sums[i] = 0
    for k in range(job.n_classes):
        read_probabilities(rows, given)
        for i in range(rows.n):
            observed = <int32_t>(codes[i] == k)
            sums[i] += given[i]
            hit[i] += observed * given[i]
            miss[i] += (observed - given[i]) * (observed - given[i])
        rows.scores += job.column_stride
    for i in range(rows.n):
        n_good += fabs(sums[i] - 1) <= job.sum_tolerance
    for i in range(0 if job.squared else rows.n):
        miss[i] = 1 - hit[i]
    return 0 if n_good == rows.n else refuse()


cdef void take_logs(Rows rows, const double* hit, double* miss) noexcept nogil:
    """Replace `miss` by -log(hit). Going by way of the odds keeps the digits of a small loss."""
    cdef Py_ssize_t i, n_tiny = 0
    for i in range(rows.n):
        n_tiny += hit[i] < LEAST_HIT
        miss[i] /= hit[i]
    for i from 0 <= i < rows.n by LANES:
        store(miss + i, log1p(load_some(miss + i, rows.n - i)))
    for i in range(rows.n if n_tiny else 0):
        if hit[i] < LEAST_HIT:
            miss[i] = 0 if rows.weights and rows.weights[i] == 0 else -log(hit[i])


cdef int score_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Scoring* job = <Scoring*>context
    cdef Py_ssize_t start, stop = (chunk + 1) * job.rows.n // job.n_chunks
    cdef double[BLOCK] hit, miss
    cdef double loss = 0, weight = 0
    cdef Rows rows
    for start from chunk * job.rows.n // job.n_chunks <= start < stop by BLOCK:
        rows = part_of(job.rows, start, min(start + BLOCK, stop))
        if job.codes:
            read_classes(job, rows, job.codes + start, hit, miss)
        else:
            read_two_classes(rows, job.squared, hit, miss)
        if not job.squared:
            take_logs(rows, hit, miss)
        loss += dot(miss, rows.weights, rows.n) if rows.weights else sum_of(miss, rows.n)
        weight += sum_of(rows.weights, rows.n) if rows.weights else rows.n
    job.losses[chunk], job.weights[chunk] = loss, weight
    return 0


def mean_loss(
    cnp.ndarray observed not None, cnp.ndarray probabilities not None, weights, bint squared,
    double sum_tolerance, int n_threads,
):
    """Return the mean log loss or, if `squared`, the mean of the summed squared errors.

    `observed` marks the positive rows; for 2-D probabilities it holds class numbers.
    """
    cdef Scoring job
    job.codes, job.squared, job.sum_tolerance = NULL, squared, sum_tolerance
    if probabilities.ndim == 2:
        job.rows = rows_of(None, probabilities, weights)
        job.codes = <int32_t*>data_of(observed, cnp.NPY_INT32, job.rows.n)
        job.n_classes, job.column_stride = probabilities.shape[1], probabilities.strides[1]
    else:
        job.rows = rows_of(observed, probabilities, weights)
    job.n_chunks = min(job.rows.n // CHUNK_ROWS + 1, <Py_ssize_t>MAX_CHUNKS)
    with nogil:
        run(score_chunk, &job, job.n_chunks, n_threads)
    return sum_of(job.losses, job.n_chunks) / sum_of(job.weights, job.n_chunks)
