"""A cross-validation curve: its summary over the folds, and the fits that it chooses."""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, isnan, sqrt

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport dot, sum_of, weighted_square

cnp.import_array()


def mean_and_se(scores, sizes):
    """Summarise a row of scores for each fold, counting each by its held-out weight."""
    if np.count_nonzero(sizes) < len(sizes):
        scores, sizes = scores[sizes > 0], sizes[sizes > 0]
    by_fit, shares = np.ascontiguousarray(scores.T, np.float64), np.array(sizes, np.float64)
    cdef Py_ssize_t i, k, count = len(by_fit), n_folds = len(shares)
    means, errors, gaps = np.empty(count), np.empty(count), np.empty(n_folds)
    cdef const double* score = doubles(by_fit, count * n_folds)
    cdef double* share = doubles(shares, n_folds)
    cdef double* mean = doubles(means, count)
    cdef double* error = doubles(errors, count)
    cdef double* gap = doubles(gaps, n_folds)
    cdef double weight = sum_of(share, n_folds)
    for k in range(n_folds):
        share[k] /= weight
    for i in range(count):
        mean[i] = dot(score, share, n_folds)
        for k in range(n_folds):
            gap[k] = score[k] - mean[i]
        error[i] = sqrt(weighted_square(gap, share, n_folds) / (n_folds - 1))
        score += n_folds
    return means, errors


def one_se_choice(mean, se, int sign=1):
    """Return the best fit, and the first within a standard error of it. Simpler fits come first."""
    losses = np.array(mean, np.float64, order="C")
    cdef Py_ssize_t i, count = len(losses)
    cdef double* loss = doubles(losses, count)
    cdef double least = INFINITY
    for i in range(count):
        loss[i] = INFINITY if isnan(loss[i]) else sign * loss[i]
        least = min(least, loss[i])
    # Scores that differ by rounding alone are tied.
    cdef double limit = least + 1e-13 * fabs(least)
    best = first_within(loss, count, limit)
    cdef double margin = se[best]
    return best, first_within(loss, count, limit + (min(margin, DBL_MAX) if margin >= 0 else 0))


cdef Py_ssize_t first_within(const double* loss, Py_ssize_t count, double limit) noexcept:
    cdef Py_ssize_t i
    for i in range(count):
        if loss[i] <= limit:
            return i
    return 0
