"""A trend's value between and beyond its points."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, nextafter

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.scored_rows cimport new_vector

cnp.import_array()

cdef extern from "always_inline.h":
    pass

# Nodes nearer to each other than this share of the reach would amplify rounding.
cdef double CLOSEST = 1e-6


cdef inline Py_ssize_t count_below(
    const double* x, Py_ssize_t n, double value, Py_ssize_t guess
) noexcept nogil:
    """Gallop away from a guess, and then bisect."""
    cdef Py_ssize_t low = guess, high = guess, stride = 1
    while low > 0 and x[low - 1] >= value:
        high, low, stride = low - 1, max(low - stride, 0), 4 * stride
    while high < n and x[high] < value:
        low, high, stride = high + 1, min(high + stride, n), 4 * stride
    return first_at_least(x, low, high, value)


cdef inline double spline_at(
    const double* x, const double* values, Py_ssize_t n, int order, double at, Py_ssize_t high
) noexcept nogil:
    """Newton's form: each new node adds one divided difference."""
    cdef double margin = CLOSEST * min(fabs(at - x[high]), x[n - 1] - x[0])
    cdef double difference, result = values[high], product = 1
    cdef double[4] nodes, differences
    cdef Py_ssize_t chosen, low = high
    cdef int level, k
    nodes[0], differences[0] = x[high], result
    for level in range(1, order + 1):
        chosen = count_below(x, n, x[low] - margin, low) - 1
        if chosen < 0:
            chosen = high = count_below(x, n, nextafter(x[high] + margin, INFINITY), high)
            if chosen == n:
                break
        low, difference = min(low, chosen), values[chosen]
        for k in range(level):
            difference = (difference - differences[k]) / (x[chosen] - nodes[k])
        product *= at - nodes[level - 1]
        result += product * difference
        nodes[level], differences[level] = x[chosen], difference
    return result


def is_finite_vector(values):
    """Whether `interpolate` can take these as its positions, just as they are."""
    if not (
        type(values) is cnp.ndarray and cnp.PyArray_NDIM(values) == 1
        and cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT64 and cnp.PyArray_ISCARRAY_RO(values)
    ):
        return False
    cdef Py_ssize_t i, n_finite = 0, n = len(values)
    cdef const double* x = doubles(values, n)
    for i in range(n):
        n_finite += fabs(x[i]) < INFINITY
    return n_finite == n


def interpolate(cnp.ndarray x not None, cnp.ndarray values not None, int order, cnp.ndarray at):
    """Evaluate the polynomial through the order + 1 points that end just after each position.

    That is the discrete spline whose penalty is the trend's own. Order 0 takes the nearest point.
    """
    cdef Py_ssize_t i, high, n = len(x), count = len(at)
    if not (n and 0 <= order <= 3):
        raise ValueError("a spline needs a point, and an order from 0 to 3")
    result = new_vector(count)
    cdef const double* nodes = doubles(x, n)
    cdef const double* heights = doubles(values, n)
    cdef const double* places = doubles(at, count)
    cdef double* out = doubles(result, count)
    cdef double guess, density = (n - 1) / (nodes[n - 1] - nodes[0])
    with nogil:
        for i in range(count):
            guess = (places[i] - nodes[0]) * density + 1
            high = <Py_ssize_t>min(guess, <double>n) if guess > 0 else 0
            high = min(count_below(nodes, n, places[i], high), n - 1)
            if order == 1:  # As a constant, it unrolls the loops.
                out[i] = spline_at(nodes, heights, n, 1, places[i], high)
            elif order:
                out[i] = spline_at(nodes, heights, n, order, places[i], high)
            elif high and places[i] - nodes[high - 1] <= nodes[high] - places[i]:
                out[i] = heights[high - 1]
            else:
                out[i] = heights[high]
    return result
