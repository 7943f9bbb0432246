"""The Hodrick-Prescott filter, and the extent and units of a series."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs, frexp, isfinite, ldexp

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.trend_smoother cimport Smoother

cnp.import_array()


def ones(Py_ssize_t n):
    """`np.ones`, which is written in Python, takes a tenth of a short filter's time."""
    result = np.empty(n)
    cdef double* values = doubles(result, n)
    cdef Py_ssize_t i
    for i in range(n):
        values[i] = 1
    return result


def power_of_two(double size):
    """Dividing by this is exact, so close positions keep their differences."""
    cdef int exponent
    frexp(size, &exponent)
    return ldexp(0.5, exponent) if size else 1.0


def extent(cnp.ndarray y not None, cnp.ndarray weights not None):
    """Return how many points have weight, the first with the most, and their largest |y|."""
    cdef Py_ssize_t i, count = 0, heaviest = 0, n = len(y)
    cdef const double* values = doubles(y, n)
    cdef const double* w = doubles(weights, n)
    cdef double most = 0, largest = 0
    with nogil:
        for i in range(n):
            count += w[i] > 0
            if w[i] > most:
                heaviest, most = i, w[i]
            if fabs(values[i]) > largest and w[i] > 0:
                largest = fabs(values[i])
    return count, heaviest, largest


def hodrick_prescott(
    Smoother smoother not None, cnp.ndarray y not None, double unit, double level, double stiffness
):
    """Return the trend, or None if it overflows. It is solved for as y / unit - level."""
    cdef Py_ssize_t i, n = smoother.n_points, m = smoother.n_changes
    result, work = np.empty(n), np.empty(n + 2 * m)
    cdef const double* x = smoother.x
    cdef const double* values = doubles(y, n)
    cdef double* trend = doubles(result, n)
    cdef double* rest = doubles(work, n + 2 * m)
    cdef double* give = rest + n
    cdef Py_ssize_t n_finite = 0
    # A line passes through unchanged, and would only cost the rest its digits.
    cdef double slope = (values[n - 1] / unit - values[0] / unit) / (x[n - 1] - x[0])
    with nogil:
        for i in range(n):
            rest[i] = (values[i] / unit - level) - slope * (x[i] - x[0])
        for i in range(m):
            give[i] = (x[i + 2] - x[i]) * (0.5 / stiffness)
        smoother.solve(give, rest, NULL, NULL, trend, give + m, True)
        for i in range(n):
            trend[i] = values[i] + unit * (trend[i] - rest[i])
            n_finite += isfinite(trend[i]) != 0
    return result if n_finite == n else None
