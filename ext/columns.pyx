"""Single passes over a column of input: its range, and its two labels."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int8_t


def all_at_least(cnp.ndarray values not None, double floor):
    """Say whether every float64 value is finite and no less than `floor`."""
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(values), n_good = 0
    cdef const double* x = doubles(values, n)
    with nogil:
        for i in range(n):
            n_good += (x[i] >= floor) & (x[i] < INFINITY) & (x[i] > -INFINITY)
    return n_good == n


cdef object split(const number* y, cnp.npy_intp n):
    cdef cnp.ndarray mask = cnp.PyArray_EMPTY(1, &n, cnp.NPY_BOOL, 0)
    cdef uint8_t* is_high = <uint8_t*>cnp.PyArray_DATA(mask)
    cdef number low = y[0], high = y[0]
    cdef Py_ssize_t i
    cdef uint8_t is_other = 0
    with nogil:
        for i in range(n):
            if y[i] != low:
                low, high = min(low, y[i]), max(low, y[i])
                break
        for i in range(n):
            is_high[i] = y[i] == high
            is_other |= (y[i] != high) & (y[i] != low)
    if is_other or not -INFINITY < <double>low or not <double>high < INFINITY or low == high:
        return None
    return mask, (low, high)


def split_two_values(cnp.ndarray y not None):
    """Return (mask of the larger value, (smaller, larger)) if `y` has exactly two finite values.

    Otherwise, or for an unusual dtype, return None.
    """
    cdef int dtype = cnp.PyArray_TYPE(y)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(y)
    if n == 0 or not cnp.PyArray_ISNOTSWAPPED(y):
        return None
    if not cnp.PyArray_ISCARRAY_RO(y):
        y = y.copy()
    cdef void* data = cnp.PyArray_DATA(y)
    if dtype == cnp.NPY_FLOAT64:
        return split(<double*>data, n)
    if dtype == cnp.NPY_FLOAT32:
        return split(<float*>data, n)
    if cnp.PyArray_EquivTypenums(dtype, cnp.NPY_INT64):
        return split(<int64_t*>data, n)
    if dtype == cnp.NPY_INT32:
        return split(<int32_t*>data, n)
    if dtype == cnp.NPY_INT8:
        return split(<int8_t*>data, n)
    return None
