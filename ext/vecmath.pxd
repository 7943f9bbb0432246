# Elementary functions on vectors, accurate to a few units in the last place. The coefficients
# are Chebyshev fits (mpmath.chebyfit) of the function named beside each, lowest power first.
from libc.math cimport INFINITY

from oddsmith._kernels.simd cimport (
    as_bits,
    as_vec,
    bits,
    choose,
    less,
    magnitude,
    splat,
    vec,
)

cdef extern from *:
    """
    #define LN2_HIGH 6.93147180369123816490e-01 /* its multiples by an exponent are exact */
    #define LN2_LOW 1.90821492927058770002e-10
    #define ROUNDER 6755399441055744.0 /* adding 1.5 * 2^52 rounds to a whole number */
    #define LOG_SQRT_2PI 0.91893853320467274178
    """
    const double LN2_HIGH, LN2_LOW, ROUNDER, LOG_SQRT_2PI


cdef inline vec polynomial(vec x, const double* coefficients, int count) noexcept nogil:
    """Horner's rule on the even and odd powers apart, which halves the latency."""
    cdef vec square = x * x
    cdef vec even = splat(coefficients[count - 2]), odd = splat(coefficients[count - 1])
    cdef int i
    for i in range(count // 2 - 2, -1, -1):
        even = even * square + coefficients[2 * i]
        odd = odd * square + coefficients[2 * i + 1]
    return even + odd * x


cdef inline vec exp_remainder(vec r) noexcept nogil:
    """exp(r) - 1 - r for |r| <= ln(2) / 2."""
    cdef double[10] scaled = [  # Divided by r^2.
        0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062,
        0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05,
        2.7557268459997064e-06, 2.7620088445409746e-07, 2.510038549551032e-08,
    ]
    return r * r * polynomial(r, scaled, 10)


cdef inline vec exp_negative(vec x) noexcept nogil:
    """exp(x) for x <= 709. Results too small for a normal double become zero."""
    cdef vec shifted = x * 1.4426950408889634 + ROUNDER
    cdef vec exponent = shifted - ROUNDER
    cdef vec r = x - exponent * LN2_HIGH - exponent * LN2_LOW
    cdef vec power = as_vec((as_bits(shifted) + 1023) << 52)
    cdef vec result = power + power * (r + exp_remainder(r))
    return choose(less(x, splat(-708)), splat(0), result)


cdef inline vec exp(vec x) noexcept nogil:
    """exp(x); infinite above 709."""
    return choose(less(splat(709), x), splat(INFINITY), exp_negative(x))


cdef inline vec log1p_unit(vec x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1."""
    cdef double[10] remainder = [  # (2 atanh(s) / s - 2) / s^2, in s^2 <= 1/9
        0.6666666666666666, 0.40000000000014585, 0.2857142856710876, 0.22222222717427864,
        0.18181789436132859, 0.15385570064958623, 0.13314144209654935, 0.12001072809590713,
        0.08800738486144674, 0.1616404561194353,
    ]
    cdef vec s = x / (x + 2.0)
    cdef vec square = s * s
    return x - s * (x - square * polynomial(square, remainder, 10))


cdef inline vec log(vec x) noexcept nogil:
    """log(x) for normal, positive x. Just below 1 the error is absolute, not relative."""
    cdef bits biased = as_bits(x) >> 52
    cdef vec mantissa = as_vec(as_bits(x) - ((biased - 1023) << 52))
    cdef vec exponent = as_vec(as_bits(splat(ROUNDER)) + biased) - (ROUNDER + 1023)
    return exponent * LN2_HIGH + (exponent * LN2_LOW + log1p_unit(mantissa - 1.0))


cdef inline vec log1p(vec x) noexcept nogil:
    """log(1 + x) for x >= 0."""
    cdef vec rounded = x + 1.0
    return log(rounded) + (x - (rounded - 1.0)) / rounded


cdef inline vec mills_ratio(vec z) noexcept nogil:
    """The normal tail beyond z >= 0, divided by the density at z."""
    cdef double[24] scaled = [  # (z + 5) times the ratio, in t = (z - 5) / (z + 5)
        1.9280810471531575, -1.66786659518896, 1.2415470615738775, -0.7859110755465564,
        0.4136447157321585, -0.17325473408686237, 0.05212550242204108, -0.007503282824110726,
        -0.001999962068763271, 0.0013658591836822514, -0.00014883252059344195,
        -0.00012473575030704642, 4.1812674011026156e-05, 9.975019887056722e-06,
        -6.940506858753588e-06, -8.364769829555506e-07, 1.0865133209531299e-06,
        9.714014063729512e-08, -1.6895078588786814e-07, -1.7716963082651302e-08,
        2.3233082810126316e-08, 3.314020668482012e-09, -1.9658975117262993e-09,
        -3.5573872689803867e-10,
    ]
    cdef vec inverse = splat(1) / (z + 5.0)
    return inverse * polynomial(1.0 - 10.0 * inverse, scaled, 24)


cdef inline vec logistic(vec x) noexcept nogil:
    cdef vec odds = exp_negative(-magnitude(x))
    return choose(less(splat(0), x), splat(1), odds) / (1.0 + odds)


cdef inline vec normal_cdf(vec x) noexcept nogil:
    cdef vec tail = exp_negative(-0.5 * x * x - LOG_SQRT_2PI) * mills_ratio(magnitude(x))
    return choose(less(splat(0), x), 1.0 - tail, tail)
