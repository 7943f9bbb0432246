"""Trend filtering of order 0, exactly and in linear time, by Johnson's (2013) dynamic programme.

The cost of the points so far, as a function of the last level, has a rising, piecewise linear
derivative. Allowing a jump clips it to [-lam, lam], which removes corners from its two ends.
"""

import numpy as np

cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

cdef struct Corner:
    double place, bend


def fit_steps(cnp.ndarray y not None, cnp.ndarray weights not None, double lam):
    """Return the levels, for positive weights and at least one point."""
    cdef Py_ssize_t i, n = len(y), first = n, last = n - 1
    levels, work = np.empty(n), np.empty(5 * n + 2)
    cdef const double* values = doubles(y, n)
    cdef const double* w = doubles(weights, n)
    cdef double* low = doubles(levels, n)
    cdef double* high = doubles(work, 5 * n + 2)
    cdef Corner* corners = <Corner*>(high + n)
    cdef double left_slope, right_slope, root, bound, clip = 0
    with nogil:
        for i in range(n):
            bound = lam if i < n - 1 else 0
            # `root` is where the current piece, extended, meets the bound.
            left_slope, root = w[i], values[i] + (clip - bound) / w[i]
            while first <= last and root > corners[first].place:
                root = corners[first].place + (root - corners[first].place) * left_slope / max(
                    left_slope + corners[first].bend, w[i]
                )
                left_slope = max(left_slope + corners[first].bend, w[i])
                first += 1
            low[i] = root
            right_slope, root = w[i], values[i] + (bound - clip) / w[i]
            while first <= last and root < corners[last].place:
                root = corners[last].place + (root - corners[last].place) * right_slope / max(
                    right_slope - corners[last].bend, w[i]
                )
                right_slope = max(right_slope - corners[last].bend, w[i])
                last -= 1
            high[i], clip = max(root, low[i]), lam
            first, last = first - 1, last + 1
            corners[first] = Corner(low[i], left_slope)
            corners[last] = Corner(high[i], -right_slope)
        for i in range(n - 2, -1, -1):
            low[i] = min(max(low[i + 1], low[i]), high[i])
    return levels
