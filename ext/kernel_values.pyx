"""Gaussian and polynomial kernels between rows and centres, a tile at a time."""

import numpy as np

from oddsmith._kernels.standardise import spreads

cimport numpy as cnp
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.products cimport Grid, Panel, add_combinations, dot
from oddsmith._kernels.simd cimport LANES, larger, load, splat, store, vec
from oddsmith._kernels.vecmath cimport exp_negative

cnp.import_array()

cdef enum:
    ROWS = 24
    WIDTH = 256
    STEP = WIDTH + 8

cdef struct Job:
    Py_ssize_t n_rows, n_centres, n_features, n_functions
    double* rows
    const double* centres  # By feature.
    const double* norms
    const double* coef
    double* out
    double gamma, coef0
    int degree
    bint lower


cdef void transform(
    const Job* job, double* values, Py_ssize_t count, double norm, const double* norms
) noexcept nogil:
    """Turn inner products into kernel values, in whole vectors."""
    cdef Py_ssize_t j
    cdef int exponent
    cdef vec base, power
    cdef double gamma = job.gamma
    if job.degree == 0:
        for j from 0 <= j < count by LANES:
            base = larger(norm + load(norms + j) - 2.0 * load(values + j), splat(0))
            store(values + j, exp_negative(-gamma * base))
        return
    for j from 0 <= j < count by LANES:
        base, power, exponent = gamma * load(values + j) + job.coef0, splat(1), job.degree
        while exponent:
            if exponent & 1:
                power = power * base
            base, exponent = base * base, exponent >> 1
        store(values + j, power)


cdef int fill_rows(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, k, start, count, d = job.n_features, first = index * ROWS
    cdef Py_ssize_t height = min(<Py_ssize_t>ROWS, job.n_rows - first)
    cdef Py_ssize_t stop = first + height if job.lower else job.n_centres
    cdef double* rows = job.rows + first * d
    cdef double[ROWS] norms
    pool.check_interrupt()
    cdef double* tile = <double*>resized(NULL, (ROWS * STEP + d) * sizeof(double))
    cdef const double** features = <const double**>(tile + ROWS * STEP)
    cdef Py_ssize_t at
    for i in range(height):
        norms[i] = dot(rows + i * d, rows + i * d, d)
    for start from 0 <= start < stop by WIDTH:
        count = min(<Py_ssize_t>WIDTH, stop - start)
        for i in range(height):
            memset(tile + i * STEP, 0, (count + LANES) * sizeof(double))
        for i in range(d):
            features[i] = job.centres + i * job.n_centres + start
        for at from 0 <= at < d by 32:
            add_combinations(
                Panel(features + at, min(32, d - at)), count, Grid(rows + at, d, 1), height, tile,
                STEP,
            )
        for i in range(height):
            transform(job, tile + i * STEP, count, norms[i], job.norms + start)
            at = first + i
            if job.coef:
                for k in range(job.n_functions):
                    job.out[k * job.n_rows + at] += dot(
                        tile + i * STEP, job.coef + k * job.n_centres + start, count
                    )
            elif not job.lower:
                memcpy(job.out + at * job.n_centres + start, tile + i * STEP, count * 8)
            elif start <= at:
                memcpy(
                    job.out + at * (at + 1) // 2 + start, tile + i * STEP,
                    min(count, at + 1 - start) * 8,
                )
    free(tile)
    return 0


def units_of(Design design not None, sums, bint standardize, bint centre):
    """Return each column's shift, scale and spread, from the `moments` of [1 X]."""
    shift, spread, _ = spreads(design, sums, sums.item(0), True)
    cdef Py_ssize_t j, d = len(spread)
    scale = np.empty(d)
    cdef const double* deviation = doubles(spread, d)
    cdef double* mean = doubles(shift, d)
    cdef double* unit = doubles(scale, d)
    for j in range(d):
        mean[j], unit[j] = mean[j] * centre, deviation[j] if standardize and deviation[j] else 1
    return shift, scale, spread


def scaled_rows(matrix, cnp.ndarray shift not None, cnp.ndarray scale not None):
    """Return a Matrix's columns, less `shift` and over `scale`, as a row-major array."""
    cdef Design design = Design(matrix, False, 1)
    cdef Py_ssize_t i, j, first, count, n = design.n_rows, d = design.n_columns
    result, work = np.empty((n, d)), np.empty(min(d, 8) * n)
    cdef const double* centre = doubles(shift, d)
    cdef const double* unit = doubles(scale, d)
    cdef double* out = doubles(result, n * d)
    cdef double* columns = doubles(work, len(work))
    with nogil:
        for first from 0 <= first < d by 8:  # A cache line of each row at a time.
            count = min(d - first, 8)
            memset(columns, 0, count * n * sizeof(double))
            for j in range(count):
                design.add(first + j, 1, NULL, columns + j * n)
            for i in range(n):
                for j in range(first, first + count):
                    out[i * d + j] = (columns[(j - first) * n + i] - centre[j]) / unit[j]
    return result


def kernel_values(
    cnp.ndarray rows not None, cnp.ndarray centres, int degree, double gamma, double coef0,
    cnp.ndarray coef, int n_threads,
):
    """Return the kernel's matrix, or its product with each row of `coef`.

    Degree 0 is the Gaussian kernel. Without `centres`, return the lower triangle of the rows' own
    matrix, packed row after row.
    """
    cdef Job job
    job.lower, job.degree, job.gamma, job.coef0 = centres is None, degree, gamma, coef0
    centres = cnp.PyArray_GETCONTIGUOUS(rows if job.lower else centres)
    cdef Py_ssize_t i, j, m = len(centres), d = centres.shape[1]
    job.n_rows, job.n_features, job.n_centres = len(rows), d, m
    work = np.zeros((d + 1) * m + LANES)
    cdef const double* given = doubles(centres, m * d)
    cdef double* by_feature = doubles(work, (d + 1) * m + LANES)
    job.n_functions = 0 if coef is None else len(coef)
    if coef is not None:
        result = np.zeros((job.n_functions, job.n_rows))
    elif job.lower:
        result = np.empty(job.n_rows * (job.n_rows + 1) // 2)
    else:
        result = np.empty((job.n_rows, job.n_centres))
    job.rows = doubles(rows, job.n_rows * job.n_features)
    job.centres, job.norms = by_feature, by_feature + d * m
    job.coef, job.out = doubles(coef, job.n_functions * m), doubles(result, result.size)
    if job.n_rows * job.n_centres * (job.n_features + job.n_functions + 20) < 1000000:
        n_threads = 1
    with nogil:
        for i in range(m):
            by_feature[d * m + i] = dot(given + i * d, given + i * d, d)
            for j in range(d):
                by_feature[j * m + i] = given[i * d + j]
        pool.run(fill_rows, &job, (job.n_rows + ROWS - 1) // ROWS, n_threads)
    return result
