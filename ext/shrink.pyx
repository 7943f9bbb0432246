"""Shrink, threshold or reweigh a vector of any stride, and say whether its values were valid."""

cimport numpy as cnp
from libc.math cimport isfinite

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.pool cimport run
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.scored_rows cimport Rows, new_vector, rows_of
from oddsmith._kernels.simd cimport (
    LANES,
    choose,
    larger,
    less,
    load,
    load_some,
    magnitude,
    splat,
    store,
    store_some,
    total,
    vec,
)
from oddsmith._kernels.storage cimport Column, read_tile

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    BLOCK = 512
    CHUNK = 8192
    MAX_CHUNKS = 64

cdef enum Step:
    SUM
    SQUARES
    SHRINK
    SOFT
    HARD
    REWEIGH

cdef struct Job:
    Column y
    Py_ssize_t n, n_chunks
    Step step
    double centre, factor  # A threshold's limit is `factor`; REWEIGH's weights are both.
    double* out
    double[MAX_CHUNKS] sums


cdef inline vec changed(Step step, vec x, vec centre, vec factor) noexcept nogil:
    if step == SOFT:
        return x + larger(-larger(x, -factor), -factor)
    if step == HARD:
        return choose(less(factor, magnitude(x)), x, splat(0))
    if step == REWEIGH:
        return x * factor / (x * factor + (1.0 - x) * centre)
    return x if step == SUM else (x - centre) * factor if step == SQUARES else (
        centre + factor * (x - centre)
    )


cdef inline vec summed(Step step, vec x, vec result) noexcept nogil:
    """The sum is zero if a threshold's values are finite, or if REWEIGH's are probabilities."""
    if step == REWEIGH:
        return magnitude(x - larger(-larger(-x, splat(-1)), splat(0)))
    return x if step == SUM else result * result if step == SQUARES else x - x


cdef inline double take_block(
    const Job* job, Step step, const double* values, Py_ssize_t count, double* out
) noexcept nogil:
    cdef vec x, result, centre = splat(job.centre), factor = splat(job.factor)
    cdef vec[4] sums
    cdef double[LANES] terms
    cdef Py_ssize_t i, k, whole = count - count % (4 * LANES)
    cdef double rest = 0
    for k in range(4):
        sums[k] = splat(0)
    for i from 0 <= i < whole by 4 * LANES:
        for k in range(4):
            x = load(values + i + k * LANES)
            result = changed(step, x, centre, factor)
            sums[k] = sums[k] + summed(step, x, result)
            if step > SQUARES:
                store(out + i + k * LANES, result)
    for i from whole <= i < count by LANES:
        x = load_some(values + i, count - i)
        result = changed(step, x, centre, factor)
        store(terms, summed(step, x, result))
        rest += sum_of(terms, min(count - i, LANES))
        if step > SQUARES:
            store_some(out + i, result, count - i)
    return rest + total((sums[0] + sums[1]) + (sums[2] + sums[3]))


cdef int take_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t start, count, stop = (chunk + 1) * job.n // job.n_chunks
    cdef const double* values
    cdef double result = 0
    for start from chunk * job.n // job.n_chunks <= start < stop by BLOCK:
        count = min(stop - start, <Py_ssize_t>BLOCK)
        values = read_tile(&job.y, start, count, job.out + start)
        # Each step is a constant in its own copy of the loop.
        if job.step == SUM:
            result += take_block(job, SUM, values, count, NULL)
        elif job.step == SQUARES:
            result += take_block(job, SQUARES, values, count, NULL)
        elif job.step == SHRINK:
            take_block(job, SHRINK, values, count, job.out + start)
        elif job.step == SOFT:
            result += take_block(job, SOFT, values, count, job.out + start)
        elif job.step == HARD:
            result += take_block(job, HARD, values, count, job.out + start)
        else:
            result += take_block(job, REWEIGH, values, count, job.out + start)
    job.sums[chunk] = result
    return 0


cdef double take(Job* job, Step step, double factor, int n_threads) except? -1:
    job.step, job.factor = step, factor
    with nogil:
        run(take_chunk, job, job.n_chunks, n_threads)
    if not job.y.ready:  # A sum leaves its values gathered for the next step.
        job.y = Column(job.out, 1, 0, False, True, NULL, NULL)
    return sum_of(job.sums, job.n_chunks)


cdef cnp.ndarray open_job(Job* job, cnp.ndarray y):
    cdef Rows rows = rows_of(None, y, None)
    cdef Py_ssize_t stride = rows.stride // cnp.PyArray_ITEMSIZE(y)
    cdef cnp.ndarray result = new_vector(rows.n)
    job.y = Column(rows.scores, stride, 0, rows.single, stride == 1 and not rows.single, NULL, NULL)
    job.n, job.n_chunks = rows.n, min(max(rows.n // (2 * CHUNK) * 2, 1), <Py_ssize_t>MAX_CHUNKS)
    job.centre, job.out = 0, doubles(result, rows.n)
    return result


def threshold(cnp.ndarray y not None, double limit, bint soft, int n_threads):
    cdef Job job
    result = open_job(&job, y)
    return result, take(&job, SOFT if soft else HARD, limit, n_threads) == 0


def reweigh(cnp.ndarray y not None, double for_positives, double for_negatives, int n_threads):
    """Return probabilities after each class's weight is multiplied by its factor."""
    cdef Job job
    result = open_job(&job, y)
    job.centre = for_negatives
    return result, take(&job, REWEIGH, for_positives, n_threads) == 0


def stein(cnp.ndarray y not None, double sd, bint towards_mean, int n_threads):
    cdef Job job
    result = open_job(&job, y)
    if towards_mean:
        job.centre = take(&job, SUM, 1, n_threads) / job.n
    cdef double free = job.n - 2 - towards_mean, squares = take(&job, SQUARES, 1 / sd, n_threads)
    take(&job, SHRINK, 1 - free / max(squares, free), n_threads)
    return result, isfinite(squares)
