"""Shrink or threshold a vector. Each function also says whether its values were all finite."""

cimport numpy as cnp
from libc.math cimport isfinite

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.simd cimport (
    LANES,
    as_bits,
    as_vec,
    choose,
    larger,
    less,
    load,
    load_some,
    magnitude,
    splat,
    store_some,
    total,
    vec,
)

cnp.import_array()


def threshold(cnp.ndarray y not None, double limit, bint soft):
    cdef cnp.npy_intp i, n = len(y)
    result = cnp.PyArray_SimpleNew(1, &n, cnp.NPY_FLOAT64)
    cdef const double* values = doubles(y, n)
    cdef double* out = doubles(result, n)
    cdef vec x, faults = splat(0), zero = splat(0), bound = splat(limit)
    with nogil:
        for i from 0 <= i < n by LANES:
            x = load_some(values + i, n - i)
            faults = as_vec(as_bits(faults) | as_bits(x - x))
            if soft:
                x = x + larger(-larger(x, -bound), -bound)
            else:
                x = choose(less(bound, magnitude(x)), x, zero)
            store_some(out + i, x, n - i)
    return result, total(faults) == 0


def stein(cnp.ndarray y not None, double sd, bint towards_mean):
    cdef cnp.npy_intp i, k, n = len(y), whole = n - n % (4 * LANES)
    result = cnp.PyArray_SimpleNew(1, &n, cnp.NPY_FLOAT64)
    cdef const double* values = doubles(y, n)
    cdef double* out = doubles(result, n)
    cdef double centre, squares, kept, unit = 1 / sd, free = n - 2 - towards_mean
    cdef vec z
    cdef vec[4] sums
    with nogil:
        centre = sum_of(values, n) / n if towards_mean else 0
        for k in range(4):
            sums[k] = splat(0)
        for i from 0 <= i < whole by 4 * LANES:
            for k in range(4):
                z = (load(values + i + k * LANES) - centre) * unit
                sums[k] = sums[k] + z * z
        squares = total((sums[0] + sums[1]) + (sums[2] + sums[3]))
        for i in range(whole, n):
            squares += ((values[i] - centre) * unit) ** 2
        kept = 1 - free / max(squares, free)
        for i in range(n):
            out[i] = centre + kept * (values[i] - centre)
    return result, isfinite(squares)
