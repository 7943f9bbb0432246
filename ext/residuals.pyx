"""The residuals of a loss with one output, from the terms that keep their digits in the tails."""

cimport numpy as cnp
from libc.math cimport copysign, fabs, sqrt

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.loss cimport Loss, Terms
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.simd cimport LANES, larger, load_some, splat, store, vec
from oddsmith._kernels.vecmath cimport log, normal_cdf

cnp.import_array()

cpdef enum Kind:
    DEVIANCE
    PEARSON
    RESPONSE
    WORKING

cdef enum:
    BLOCK = 256
    CHUNK_ROWS = 4096
    MAX_CHUNKS = 64

cdef struct Job:
    void* loss
    double* values
    Kind kind
    bint of_proportions
    Py_ssize_t n_chunks
    double[MAX_CHUNKS] sums


cdef inline vec x_log_x(vec x) noexcept nogil:
    return x * log(larger(x, splat(1e-300)))


cdef double fill_block(Job* job, Loss loss, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef double[BLOCK] value, slope, curvature
    cdef double* out = job.values + start
    cdef const double* weights = loss.weights + start if loss.weights else NULL
    cdef Py_ssize_t i
    cdef vec eta, y
    cdef Terms terms
    for i from 0 <= i < n by LANES:
        eta, y = load_some(out + i, n - i), load_some(loss.y + start + i, n - i)
        if loss.offset:
            eta = eta + load_some(loss.offset + start + i, n - i)
        terms = loss.terms(eta, y)
        if job.of_proportions:
            terms.value = terms.value + (x_log_x(y) + x_log_x(1.0 - y))
        if job.kind == RESPONSE and not loss.canonical:
            terms.slope = normal_cdf(eta) - y
        store(value + i, terms.value)
        store(slope + i, terms.slope)
        store(curvature + i, terms.curvature)
    if job.kind == RESPONSE or loss.quadratic:
        for i in range(n):
            out[i] = 0.0 - slope[i]
    elif job.kind == DEVIANCE:
        for i in range(n):
            out[i] = copysign(sqrt(2 * fabs(value[i])), 0.0 - slope[i])
    else:
        for i in range(n if job.kind == PEARSON else 0):
            curvature[i] = sqrt(curvature[i])
        for i in range(n):
            out[i] = 0.0 if slope[i] == 0 else -slope[i] / curvature[i]
    for i in range(n if weights and job.kind in (DEVIANCE, PEARSON) else 0):
        out[i] = out[i] * sqrt(weights[i]) if weights[i] > 0 else 0.0
    for i in range(n if weights else 0):
        value[i] = value[i] * weights[i] if weights[i] > 0 else 0.0
    return sum_of(value, n)


cdef int fill_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t start, n_rows = (<Loss>job.loss).n_rows
    cdef Py_ssize_t stop = (chunk + 1) * n_rows // job.n_chunks
    cdef double total = 0
    for start from chunk * n_rows // job.n_chunks <= start < stop by BLOCK:
        total += fill_block(job, <Loss>job.loss, start, min(stop - start, <Py_ssize_t>BLOCK))
    job.sums[chunk] = total
    return 0


def to_residuals(
    Loss loss not None, cnp.ndarray eta not None, Kind kind, bint of_proportions, int n_threads
):
    """Replace linear predictors, which exclude the offset, by residuals. Return the deviance."""
    if loss.coupled:
        raise ValueError("a multinomial loss has several outputs")
    cdef Job job
    job.loss, job.values = <void*>loss, doubles(eta, loss.n_rows)
    job.kind, job.of_proportions = kind, of_proportions
    job.n_chunks = min(loss.n_rows // CHUNK_ROWS + 1, <Py_ssize_t>MAX_CHUNKS)
    job.n_chunks += job.n_chunks % 2 if job.n_chunks > 1 else 0
    with nogil:
        pool.run(fill_chunk, &job, job.n_chunks, n_threads)
    return 2 * sum_of(job.sums, job.n_chunks)
