"""Summaries of curves, from their areas or one pass over the cumulative counts `tp` and `fp`."""

cimport numpy as cnp
from libc.math cimport NAN

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport dot, weighted_square
from oddsmith._kernels.simd cimport LANES, larger, largest, load_some, magnitude, splat, vec

cnp.import_array()

cdef enum:
    BLOCK = 1024


def average_precision(cnp.ndarray tp not None, cnp.ndarray fp not None):
    """Average the precision at each point after the first, by the positives that it adds."""
    cdef Py_ssize_t i, start, count, n = len(tp)
    cdef const double* found = doubles(tp, n)
    cdef const double* alarms = doubles(fp, n)
    cdef double[BLOCK] precision, added
    cdef double area = 0
    with nogil:
        for start from 1 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            for i in range(count):
                precision[i] = found[start + i] / (found[start + i] + alarms[start + i])
                added[i] = found[start + i] - found[start + i - 1]
            area += dot(precision, added, count)
    return min(area / found[n - 1], 1.0) if n else NAN


def area_ratios(cnp.ndarray totals not None):
    """Turn each (doubled area, positives, negatives) along the last axis into an AUC, or NaN."""
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(totals.ndim - 1, totals.shape, cnp.NPY_FLOAT64, 0)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(result)
    cdef const double* given = doubles(totals, 3 * n)
    cdef double* out = doubles(result, n)
    for i in range(n):
        out[i] = given[3 * i] / (2 * given[3 * i + 1] * given[3 * i + 2])
        out[i] = 1 if out[i] > 1 else out[i]
    return result


def widest_gap(cnp.ndarray tp not None, cnp.ndarray fp not None):
    """Return the largest |tpr - fpr|."""
    cdef Py_ssize_t i, n = len(tp)
    cdef const double* found = doubles(tp, n)
    cdef const double* alarms = doubles(fp, n)
    cdef vec positives = splat(<double>tp[n - 1]), negatives = splat(<double>fp[n - 1])
    cdef vec widest = splat(0)
    with nogil:
        for i from 0 <= i < n by LANES:
            widest = larger(widest, magnitude(
                load_some(found + i, n - i) / positives - load_some(alarms + i, n - i) / negatives
            ))
    return largest(widest)


def placement_squares(cnp.ndarray own not None, cnp.ndarray other not None, double mean):
    """Over one class's rows, sum (the share of the other class above the row - mean)^2."""
    cdef Py_ssize_t i, start, count, n = len(own)
    cdef const double* rows = doubles(own, n)
    cdef const double* rivals = doubles(other, n)
    cdef double[BLOCK] gaps, added
    cdef double squares = 0, scale = 0.5 / <double>other[n - 1]
    with nogil:
        for start from 1 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            for i in range(count):
                gaps[i] = scale * (rivals[start + i] + rivals[start + i - 1]) - mean
                added[i] = rows[start + i] - rows[start + i - 1]
            squares += weighted_square(gaps, added, count)
    return squares
