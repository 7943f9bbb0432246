"""The vector functions, applied to whole arrays."""

cimport numpy as cnp
from libc.math cimport M_PI, lgamma, log, sqrt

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


cdef double peak_of(double count) noexcept nogil:
    if count >= 256:  # Stirling's series, since the plain formula cancels.
        return -0.5 * log(2 * M_PI * count) - (1 - 1 / (30 * count * count)) / (12 * count)
    return count * (log(count) - 1) - lgamma(count + 1) if count > 0 else 0


cdef double[256] PEAKS
for _ in range(256):
    PEAKS[_] = peak_of(_)


def poisson_peaks(cnp.ndarray counts not None):
    """Return the log-probability of each count under the Poisson law that has it as its mean."""
    cdef cnp.npy_intp i, size = len(counts)
    cdef const double* y = doubles(counts, size)
    cdef cnp.ndarray result = cnp.PyArray_SimpleNew(1, &size, cnp.NPY_FLOAT64)
    cdef double* out = doubles(result, size)
    with nogil:
        for i in range(size):
            out[i] = PEAKS[<int>y[i]] if 0 <= y[i] < 256 and y[i] == <int>y[i] else peak_of(y[i])
    return result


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
