"""Read the labels, scores and weights that are to be judged.

On a few hundred rows, doing this in Python would take longer than sorting them.
"""

from oddsmith._input.columns import read_column
from oddsmith._input.labels import encode_binary, encode_classes
from oddsmith._input.vectors import check_aligned, check_length, float_vector, weight_vector
from oddsmith._kernels.columns import split_two_values
from oddsmith._kernels.libraries import unequal_indexes
from oddsmith._kernels.pool import thread_count

cimport numpy as cnp
from libc.math cimport INFINITY, NAN

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.simd cimport LANES, larger, largest, load_some, splat, vec

cnp.import_array()

cdef enum:
    FEW_VALUES = 8000


def threads_for(n_threads, cnp.ndarray values not None):
    """`thread_count`, which does not ask the system for cores that few values cannot use."""
    if cnp.PyArray_SIZE(values) > FEW_VALUES:
        return thread_count(n_threads)
    if n_threads is not None:
        thread_count(n_threads)
    return 1


cdef bint is_vector(values) noexcept:
    return type(values) is cnp.ndarray and cnp.PyArray_NDIM(values) == 1


cdef bint may_have_index(value) noexcept:
    return not (value is None or type(value) in (cnp.ndarray, int, float))


def is_single(value):
    """Whether `value` is one value and not a collection, without converting a collection."""
    if isinstance(value, cnp.ndarray):
        return cnp.PyArray_NDIM(value) == 0
    if isinstance(value, (float, int, str)):
        return True
    return not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


cdef void check_indexes(y, weights, dict others) except *:
    cdef int n_indexed = may_have_index(y) + may_have_index(weights)
    for value in others.values():
        n_indexed += may_have_index(value)
    if n_indexed > 1 and unequal_indexes(inputs := {"y": y, "weights": weights, **others}):
        check_aligned(**inputs)


def class_rows(y, weights, dict others not None):
    """Return the class numbers, the classes and the weights; `others` must align with them."""
    check_indexes(y, weights, others)
    codes, classes = encode_classes(y)
    return codes, classes, row_weights(weights, len(codes))


def binary_rows(y, weights, positive, dict others not None):
    """The same with a mark for each positive row, and the negative and the positive label."""
    check_indexes(y, weights, others)
    column = y if is_vector(y) else read_column(y, "y")
    split = is_vector(column) and positive is None and split_two_values(column)
    is_positive, labels = split or encode_binary(column, positive)
    return is_positive, labels, row_weights(weights, len(is_positive))


cpdef double largest_weight(cnp.ndarray weights) except? -1:
    """Return the largest of some weights, or NaN unless they are all finite and not negative."""
    cdef Py_ssize_t i, n = len(weights), n_good = 0
    cdef const double* values = doubles(weights, n)
    cdef vec top = splat(0)
    with nogil:
        for i in range(n):
            n_good += (values[i] >= 0) & (values[i] < INFINITY)
        for i from 0 <= i < n by LANES:
            top = larger(top, load_some(values + i, n - i))
    return largest(top) if n_good == n else NAN


cdef row_weights(values, Py_ssize_t n_rows):
    """`weight_vector`, in one pass for an array that gives no cause for a message."""
    if values is None or (
        is_vector(values) and len(values) == n_rows and cnp.PyArray_ISCARRAY_RO(values)
        and cnp.PyArray_TYPE(values) == cnp.NPY_FLOAT64 and largest_weight(values) > 0
    ):
        return values
    return weight_vector(values, n_rows)


cdef bint is_scores(values) noexcept:
    return (
        is_vector(values) and cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT32)
        and cnp.PyArray_ISBEHAVED_RO(values)
    )


def score_vector(values, name, n_rows):
    """Return aligned float32 or float64, with any stride."""
    if not is_scores(values):
        values = read_column(values, name)
    if not is_scores(values):
        values = float_vector(values, name)
    if n_rows is not None and len(values) != n_rows:
        check_length(len(values), n_rows, name)
    return values
