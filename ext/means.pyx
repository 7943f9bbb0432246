"""The mean as a function of one linear predictor: its derivatives, and intervals for it."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, sqrt

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.simd cimport (
    LANES,
    choose,
    less,
    load_some,
    magnitude,
    splat,
    store_some,
    total,
    vec,
)
from oddsmith._kernels.vecmath cimport LOG_SQRT_2PI, exp, exp_negative, logistic, normal_cdf

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum Link:
    IDENTITY
    LOG
    LOGIT
    PROBIT

cdef dict LINKS = {"identity": IDENTITY, "log": LOG, "logit": LOGIT, "probit": PROBIT}

cdef enum:
    BAND = 2048

cdef struct Mean:
    vec value, first, second


cdef inline Mean mean_at(Link link, vec eta) noexcept nogil:
    cdef vec odds, value, slope
    if link == IDENTITY:
        return Mean(eta, splat(1), splat(0))
    if link == LOG:
        slope = exp(eta)
        return Mean(slope, slope, slope)
    if link == PROBIT:
        slope = exp_negative(-0.5 * eta * eta - LOG_SQRT_2PI)
        return Mean(normal_cdf(eta), slope, choose(less(splat(0), slope), -eta * slope, splat(0)))
    odds, value = exp_negative(-magnitude(eta)), logistic(eta)
    slope = odds / ((1.0 + odds) * (1.0 + odds))
    return Mean(value, slope, slope * (1.0 - 2.0 * value))


cdef struct Slopes:
    Link link
    Py_ssize_t n_rows, n_bands
    const double* eta
    const double* shares
    double* first
    double* second
    double* sums


cdef inline double fill_slopes(
    Slopes job, Link link, Py_ssize_t at, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i
    cdef vec share, sums = splat(0)
    cdef Mean mean
    for i from start <= i < stop by LANES:
        share = load_some(job.shares + i, stop - i)
        mean = mean_at(link, load_some(job.eta + at + i, stop - i))
        sums = sums + share * mean.value
        store_some(job.first + at + i, share * mean.first, stop - i)
        if job.second:
            store_some(job.second + at + i, share * mean.second, stop - i)
    return total(sums)


cdef int slopes_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Slopes job = (<Slopes*>context)[0]
    cdef Py_ssize_t at = index // job.n_bands * job.n_rows, start = index % job.n_bands * BAND
    cdef Py_ssize_t stop = min(start + BAND, job.n_rows)
    if job.link == LOGIT:
        job.sums[index] = fill_slopes(job, LOGIT, at, start, stop)
    else:
        job.sums[index] = fill_slopes(job, job.link, at, start, stop)
    return 0


def mean_slopes(str link, cnp.ndarray eta not None, shares, second, int n_threads):
    """Average the mean along the last axis of `eta`, and replace `eta` by the mean's derivative.

    `second`, unless None, gets the second derivative. Both are multiplied by `shares`.
    """
    cdef Py_ssize_t n_rows = len(shares), size = cnp.PyArray_SIZE(eta)
    cdef Py_ssize_t n_bands = (n_rows + BAND - 1) // BAND
    if (<object>eta).shape[eta.ndim - 1] != n_rows:
        raise ValueError("eta and shares differ in their number of rows")
    sums = np.empty((*(<object>eta).shape[:eta.ndim - 1], n_bands))
    cdef Py_ssize_t n_tasks = sums.size
    cdef Slopes job = Slopes(
        LINKS[link], n_rows, n_bands, doubles(eta, size), doubles(shares, n_rows),
        doubles(eta, size), doubles(second, size), doubles(sums, n_tasks),
    )
    with nogil:
        pool.run(slopes_task, &job, n_tasks, n_threads if size > 4 * BAND else 1)
    return np.add.reduce(sums, -1)


cdef struct Intervals:
    Link link
    Py_ssize_t size
    double z
    const double* eta
    const double* variance
    double* out


cdef int intervals_task(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Intervals job = (<Intervals*>context)[0]
    cdef Py_ssize_t i, start = band * BAND, stop = min(start + BAND, job.size)
    cdef double* errors = job.out + job.size
    cdef double* limits
    cdef vec eta, se
    cdef Mean mean
    cdef int side
    for i in range(start, stop):
        errors[i] = sqrt(job.variance[i]) if fabs(job.eta[i]) < INFINITY else NAN
    for side in range(2):
        limits = job.out + (2 + side) * job.size
        for i from start <= i < stop by LANES:
            eta, se = load_some(job.eta + i, stop - i), load_some(errors + i, stop - i)
            mean = mean_at(job.link, eta + (job.z if side else -job.z) * se)
            store_some(limits + i, choose(less(splat(-1), se), mean.value, splat(NAN)), stop - i)
    for i from start <= i < stop by LANES:
        mean = mean_at(job.link, load_some(job.eta + i, stop - i))
        store_some(job.out + i, mean.value, stop - i)
        store_some(errors + i, mean.first * load_some(errors + i, stop - i), stop - i)
    return 0


def mean_intervals(str link, cnp.ndarray eta not None, variance, double z, int n_threads):
    """Return the mean, its standard error, and the means at `z` standard errors on each side.

    Where `eta` is infinite, all but the first are NaN.
    """
    cdef Py_ssize_t size = cnp.PyArray_SIZE(eta)
    result = np.empty((4, *(<object>eta).shape))
    cdef Intervals job = Intervals(
        LINKS[link], size, z, doubles(eta, size), doubles(variance, size),
        doubles(result, 4 * size),
    )
    with nogil:
        pool.run(intervals_task, &job, (size + BAND - 1) // BAND, n_threads)
    return result
