"""The vector functions, applied to whole arrays."""

cimport numpy as cnp
from libc.math cimport sqrt

cimport oddsmith._kernels.vecmath as vecmath
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport dot
from oddsmith._kernels.simd cimport LANES, load_some, store_some, vec

cnp.import_array()

ctypedef vec (*Function)(vec) noexcept nogil


cdef inline cnp.ndarray apply(Function function, cnp.ndarray x):
    cdef Py_ssize_t i = 0, count = cnp.PyArray_SIZE(x)
    cdef double* values = doubles(x, count)
    cdef cnp.ndarray result = cnp.PyArray_SimpleNew(x.ndim, x.shape, cnp.NPY_FLOAT64)
    cdef double* out = doubles(result, count)
    with nogil:
        while i < count:
            store_some(out + i, function(load_some(values + i, count - i)), count - i)
            i += LANES
    return result


def exp(cnp.ndarray x not None):
    return apply(vecmath.exp, x)


def log1p(cnp.ndarray x not None):
    return apply(vecmath.log1p, x)


def logistic(cnp.ndarray x not None):
    return apply(vecmath.logistic, x)


def normal_cdf(cnp.ndarray x not None):
    return apply(vecmath.normal_cdf, x)


def row_lengths(cnp.ndarray matrix not None):
    """Return the Euclidean length of each row."""
    cdef cnp.npy_intp i, count = len(matrix), width = cnp.PyArray_SIZE(matrix) // max(count, 1)
    matrix = cnp.PyArray_GETCONTIGUOUS(matrix)
    cdef const double* row = doubles(matrix, count * width)
    cdef cnp.ndarray result = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_FLOAT64)
    cdef double* out = doubles(result, count)
    for i in range(count):
        out[i] = sqrt(dot(row + i * width, row + i * width, width))
    return result
