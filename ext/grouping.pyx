"""Rows in the order of their groups."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t

from oddsmith._kernels.arrays cimport data_of, indices

cnp.import_array()


def rows_with(cnp.ndarray codes not None, int32_t wanted):
    """Mark the rows that have this code."""
    cdef cnp.npy_intp i, n = len(codes)
    cdef const int32_t* code = <int32_t*>data_of(codes, cnp.NPY_INT32, n)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(1, &n, cnp.NPY_BOOL, 0)
    cdef uint8_t* marks = <uint8_t*>cnp.PyArray_DATA(result)
    with nogil:
        for i in range(n):
            marks[i] = code[i] == wanted
    return result


def rows_by_code(cnp.ndarray codes not None, Py_ssize_t n_codes):
    """Return the rows in order of their codes, and where each code's rows begin and end."""
    cdef Py_ssize_t i, n = len(codes)
    cdef const int32_t* code = <int32_t*>data_of(codes, cnp.NPY_INT32, n)
    order, bounds = np.empty(n, np.intp), np.zeros(n_codes + 2, np.intp)
    cdef Py_ssize_t* rows = indices(order, n)
    cdef Py_ssize_t* ends = indices(bounds, n_codes + 2) + 1
    with nogil:
        for i in range(n):
            if not 0 <= code[i] < n_codes:
                raise IndexError("a code is out of range")
            ends[code[i] + 1] += 1
        for i in range(n_codes):
            ends[i + 1] += ends[i]
        for i in range(n):
            rows[ends[code[i]]] = i
            ends[code[i]] += 1
    return order, bounds[: n_codes + 1]
