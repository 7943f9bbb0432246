"""The sums behind a model's evidence."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, exp, fabs, lgamma, log, log1p, sqrt

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport dot, sum_of

cnp.import_array()

cdef enum:
    BLOCK = 512
    FEW = 16  # Cells with fewer successes and failures than this are many, and much alike.


cdef inline double stirling_rest(double x) noexcept nogil:
    return (1.0 / 12 - 1 / (360 * x * x)) / x


cdef double log_rising(double start, double count) noexcept nogil:
    """lgamma(start + count) - lgamma(start), without its cancellation at a large start."""
    if start < 500:
        return lgamma(start + count) - lgamma(start)
    return (
        (start - 0.5) * log1p(count / start) + count * (log(start + count) - 1)
        + (stirling_rest(start + count) - stirling_rest(start))
    )


cdef double log_run(double a, double b, double count) noexcept nogil:
    """The log chance of `count` successes in a row under Beta(a, b).

    It is symmetric in `b` and `count`, and the terms cancel least if they rise by the smaller.
    """
    return log_rising(a, min(b, count)) - log_rising(a + max(b, count), min(b, count))


cdef inline double of_cell(double a, double b, double successes, double failures) noexcept nogil:
    return log_run(a, b, successes) + log_run(b, a + successes, failures)


def beta_binomial(cnp.ndarray counts not None, double a, double b):
    """Return the log probability of all cells' outcomes in order, and how many cells have any."""
    cdef Py_ssize_t k, place, n_used = 0, n = counts.shape[1]
    cdef const double* successes = doubles(counts, 2 * n)
    cdef const double* failures = successes + n
    cdef double[FEW * FEW] known
    cdef double s, f
    cdef long double value = 0
    with nogil:
        for k in range(FEW * FEW):
            known[k] = NAN
        for k in range(n):
            s, f = successes[k], failures[k]
            n_used += s + f > 0
            if 0 <= s < FEW and 0 <= f < FEW and s == <int>s and f == <int>f:
                place = <int>s * FEW + <int>f
                if known[place] != known[place]:
                    known[place] = of_cell(a, b, s, f)
                value += known[place]
            else:
                value += of_cell(a, b, s, f)
    return <double>value, n_used


def response_sums(cnp.ndarray y not None, cnp.ndarray weights, bint is_binomial):
    """Return the weighted sums of y and of 1 - y, or else of |y| and of its square root."""
    cdef Py_ssize_t i, start, count, n = len(y)
    cdef const double* values = doubles(y, n)
    cdef const double* w = doubles(weights, n)
    cdef double[BLOCK] first, second
    cdef double one = 0, other = 0
    with nogil:
        for start from 0 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            for i in range(count):
                first[i] = fabs(values[start + i])
                second[i] = 1 - first[i] if is_binomial else sqrt(first[i])
            one += dot(first, w + start, count) if w else sum_of(first, count)
            other += dot(second, w + start, count) if w else sum_of(second, count)
    return one, other


def posterior_shares(cnp.ndarray logs not None, cnp.ndarray prior):
    """Return the prior (None is equal) and the posterior probabilities, each summing to 1."""
    cdef cnp.npy_intp i, n = len(logs)
    shares, chances = np.empty(n), np.empty(n)
    cdef const double* log_evidence = doubles(logs, n)
    cdef const double* given = doubles(prior, n)
    cdef double* before = doubles(shares, n)
    cdef double* after = doubles(chances, n)
    cdef double top = -INFINITY
    for i in range(n):
        before[i] = given[i] if given else 1
        top = max(top, log_evidence[i]) if before[i] else top
    for i in range(n):
        after[i] = before[i] * exp(min(log_evidence[i] - top, 0.0))
    cdef double total = sum_of(before, n), evidence = sum_of(after, n)
    for i in range(n):
        before[i], after[i] = before[i] / total, after[i] / evidence
    return shares, chances
