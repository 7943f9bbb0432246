"""Predictions under every draw of a posterior, a tile of rows and draws at a time."""

cimport numpy as cnp
from libc.stdlib cimport free

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.products cimport Grid, Panel, add_combinations, sum_of
from oddsmith._kernels.simd cimport LANES, load_some, store_some
from oddsmith._kernels.vecmath cimport logistic, normal_cdf

cnp.import_array()

cdef extern from "always_inline.h":
    pass

LINKS = ("identity", "logit", "probit")

cdef enum:
    ROWS = 48
    DRAWS = 256
    STEP = DRAWS + 8
    TERMS = 64
    SPARSE_COST = 5  # An entry on its own takes as long as this many in a block.

cdef struct Job:
    Py_ssize_t n_rows, n_columns, n_draws
    double* columns
    const double* offset
    const double* intercepts
    const double* slopes
    double* out
    int link
    bint average


cdef void invert_link(int link, double* eta, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < count * (link == 1) by LANES:
        store_some(eta + i, logistic(load_some(eta + i, count - i)), count - i)
    for i from 0 <= i < count * (link == 2) by LANES:
        store_some(eta + i, normal_cdf(load_some(eta + i, count - i)), count - i)


cdef bint is_mostly_zero(const Job* job, Py_ssize_t first, Py_ssize_t height) noexcept nogil:
    cdef Py_ssize_t i, j, n_entries = 0
    for j in range(job.n_columns):
        for i in range(height):
            n_entries += job.columns[j * job.n_rows + first + i] != 0
    return SPARSE_COST * n_entries < height * job.n_columns


cdef void add_entries(
    const Job* job, Py_ssize_t row, Py_ssize_t start, Py_ssize_t count, double* eta
) noexcept nogil:
    """Add the terms of one row that are not zero."""
    cdef const double* slopes[TERMS]
    cdef double[TERMS] values
    cdef Py_ssize_t j, width = 0
    for j in range(job.n_columns):
        if job.columns[j * job.n_rows + row]:
            values[width] = job.columns[j * job.n_rows + row]
            slopes[width] = job.slopes + j * job.n_draws + start
            width += 1
        if width == TERMS or (width and j == job.n_columns - 1):
            add_combinations(Panel(&slopes[0], width), count, Grid(&values[0], 1, 1), 1, eta, count)
            width = 0


cdef int predict_rows(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, j, start, count, term, width, first = index * ROWS
    cdef Py_ssize_t height = min(<Py_ssize_t>ROWS, job.n_rows - first)
    cdef Py_ssize_t step = STEP if job.average else job.n_draws
    cdef const double* slopes[TERMS]
    cdef double offset
    pool.check_interrupt()
    cdef double* scratch = <double*>resized(NULL, ROWS * STEP * sizeof(double) * job.average)
    cdef double* tile
    cdef bint is_sparse = is_mostly_zero(&job, first, height)
    for start from 0 <= start < job.n_draws by DRAWS:
        count = min(<Py_ssize_t>DRAWS, job.n_draws - start)
        tile = scratch if job.average else job.out + first * step + start
        for i in range(height):
            offset = job.offset[first + i] if job.offset else 0
            for j in range(count):
                tile[i * step + j] = offset + (job.intercepts[start + j] if job.intercepts else 0)
            if is_sparse:
                add_entries(&job, first + i, start, count, tile + i * step)
        for term from 0 <= term < (0 if is_sparse else job.n_columns) by TERMS:
            width = min(<Py_ssize_t>TERMS, job.n_columns - term)
            for j in range(width):
                slopes[j] = job.slopes + (term + j) * job.n_draws + start
            add_combinations(
                Panel(&slopes[0], width), count,
                Grid(job.columns + term * job.n_rows + first, 1, job.n_rows), height, tile, step,
            )
        for i in range(height):
            invert_link(job.link, tile + i * step, count)
            if job.average:
                job.out[first + i] += sum_of(tile + i * step, count)
    for i in range(height * job.average):
        job.out[first + i] /= job.n_draws
    free(scratch)
    return 0


def predict_each(
    cnp.ndarray columns not None, cnp.ndarray offset, cnp.ndarray terms not None, str link,
    cnp.ndarray out not None, int n_threads,
):
    """Fill `out` with a row of means for each row of data or, if it is 1-D, with their average.

    `columns` has a row for each predictor, and `terms` a row of draws for each of those, after one
    for any intercept.
    """
    cdef Job job
    job.n_columns, job.n_rows = (<object>columns).shape
    job.n_draws, job.link, job.average = (<object>terms).shape[1], LINKS.index(link), out.ndim == 1
    cdef bint intercept = len(terms) > job.n_columns
    job.columns = doubles(columns, job.n_columns * job.n_rows)
    job.offset = doubles(offset, job.n_rows)
    job.slopes = doubles(terms, (job.n_columns + intercept) * job.n_draws)
    job.intercepts = job.slopes if intercept else NULL
    job.slopes += intercept * job.n_draws
    job.out = doubles(out, job.n_rows * (1 if job.average else job.n_draws))
    if job.average:
        out.fill(0)
    if job.n_rows * job.n_draws * (job.n_columns + 20) < 1000000:
        n_threads = 1
    with nogil:
        pool.run(predict_rows, &job, (job.n_rows + ROWS - 1) // ROWS, n_threads)
    return out
