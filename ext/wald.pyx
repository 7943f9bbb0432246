"""Wald statistics, their limits and their two-sided p-values."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.simd cimport (
    LANES,
    choose,
    less,
    load_some,
    magnitude,
    splat,
    store_some,
    vec,
)
from oddsmith._kernels.vecmath cimport (
    LOG_SQRT_2PI,
    exp_negative,
    log1p_unit,
    mills_ratio,
    normal_cdf,
)

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    N_TERMS = 10
    LEAST_DF = 30

# Taylor's coefficients of (sinh(s / 2) / (s / 2))^(-1/2), in s^2.
cdef double[N_TERMS] SERIES = [
    1.0, -0.020833333333333332, 0.000390625, -7.879670965608466e-06, 1.6967665791721782e-07,
    -3.805064191721906e-09, 8.748377596315407e-11, -2.044523359411974e-12,
    4.833351797967704e-14, -1.152434101767386e-15,
]


cdef cnp.ndarray floats(values):
    return cnp.PyArray_FROM_OTF(values, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY)


cdef cnp.ndarray like(cnp.ndarray values):
    return cnp.PyArray_EMPTY(values.ndim, values.shape, cnp.NPY_FLOAT64, 0)


def ratios(estimate, se):
    """Divide, with no warning for a zero or an infinity."""
    cdef cnp.ndarray top = floats(estimate), bottom = floats(se), result = like(top)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(top)
    cdef const double* x = doubles(top, n)
    cdef const double* y = doubles(bottom, n)
    cdef double* out = doubles(result, n)
    with nogil:
        for i in range(n):
            out[i] = x[i] / y[i]
    return result


def limits(estimate, se, critical):
    """Return the estimates less and plus `critical` (one value, or one each) standard errors."""
    cdef cnp.ndarray centres = floats(estimate), errors = floats(se), factors = floats(critical)
    cdef cnp.ndarray lows = like(centres), highs = like(centres)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(centres), step = factors.ndim > 0
    cdef const double* x = doubles(centres, n)
    cdef const double* error = doubles(errors, n)
    cdef const double* factor = doubles(factors, n if step else 1)
    cdef double* low = doubles(lows, n)
    cdef double* high = doubles(highs, n)
    cdef double centre, reach
    with nogil:
        for i in range(n):
            centre, reach = 0 if fabs(error[i]) == INFINITY else x[i], factor[i * step] * error[i]
            low[i], high[i] = centre - reach, centre + reach
    return lows, highs


def normal_tails(statistic):
    cdef cnp.ndarray values = floats(statistic), result = like(values)
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(values)
    cdef const double* z = doubles(values, n)
    cdef double* out = doubles(result, n)
    with nogil:
        for i from 0 <= i < n by LANES:
            store_some(out + i, 2.0 * normal_cdf(-magnitude(load_some(z + i, n - i))), n - i)
    return result


cdef inline vec student_tail(vec s, vec z, vec df) noexcept nogil:
    """Integrate exp(-rate x) / sqrt(2 sinh(x / 2)) beyond x = `s`, as a share of the whole.

    That is the incomplete beta function. Term by term, it is a sum of incomplete gamma functions,
    which follow from the normal tail beyond `z`, the root of 2 rate s.
    """
    cdef vec step = splat(1) / (0.5 * df - 0.25)
    cdef vec density = exp_negative(-0.5 * z * z - LOG_SQRT_2PI)
    cdef vec part = 2.0 * density * mills_ratio(z), whole = splat(1), edge = z * density * step
    cdef vec parts = part, wholes = whole
    cdef int k
    for k in range(2 * N_TERMS - 2):
        part, whole, edge = (k + 0.5) * step * part + edge, (k + 0.5) * step * whole, edge * s
        if k % 2:
            parts, wholes = parts + SERIES[k // 2 + 1] * part, wholes + SERIES[k // 2 + 1] * whole
    return choose(less(wholes, parts), splat(1), parts / wholes)


def student_tails(statistic, df):
    """Return p-values and the number that are left at -1, for few `df` or a t^2 above them."""
    cdef cnp.ndarray values = floats(statistic), counts = floats(df), result = like(values)
    cdef Py_ssize_t i, k, n = cnp.PyArray_SIZE(values), step = counts.ndim > 0, n_left = 0
    cdef const double* t = doubles(values, n)
    cdef const double* spare = doubles(counts, n if step else 1)
    cdef double* out = doubles(result, n)
    cdef double[LANES] roots
    cdef vec nu, s
    with nogil:
        for i from 0 <= i < n by LANES:
            nu = load_some(spare + i, n - i) if step else splat(spare[0])
            s = load_some(t + i, n - i)
            s = log1p_unit(s * s / nu)
            store_some(roots, (nu - 0.5) * s, LANES)
            for k in range(LANES):
                roots[k] = sqrt(roots[k])
            store_some(out + i, student_tail(s, load_some(roots, LANES), nu), n - i)
        for i in range(n):
            if not LEAST_DF <= spare[i * step] < 1e100 or t[i] * t[i] > spare[i * step]:
                out[i], n_left = -1, n_left + 1
    return result, n_left
