"""Random variates that NumPy lacks, drawn from its bit generators."""

import numpy as np

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.math cimport M_PI, exp, fabs, floor, log, pow, sin, sqrt, tanh

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

cdef extern from *:
    """
    #define JOINT 0.64 /* where the Jacobi density's two series meet */
    #define LEVY_MASS 0.42259909466742104 /* of the left envelope: 4 Phi(-1 / sqrt(JOINT)) */
    """
    const double JOINT, LEVY_MASS

cdef enum:
    MOST_SUMMED = 8  # Beyond this count, the gamma series is quicker than a sum of draws.
    MOST_PIECES = 1000


cdef Random* random_of(object bit_generator) except NULL:
    return <Random*>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")


cdef double reciprocal_wald(Random* random, double reciprocal_mean, double shape) noexcept nogil:
    """One over an inverse Gaussian variate. This form has no cancellation at a huge mean."""
    cdef double z = normal(random)
    cdef double spread = z * z / (2 * shape)
    cdef double root = reciprocal_mean + spread + sqrt(spread * (spread + 2 * reciprocal_mean))
    if uniform(random) * (root + reciprocal_mean) <= root:
        return root
    return reciprocal_mean * reciprocal_mean / root


cdef inline double normal_tail(Random* random, double bound) noexcept nogil:
    """Robert's (1995) exponential proposal, for a bound that is not far below zero."""
    cdef double x, rate = 0.5 * (bound + sqrt(bound * bound + 4))
    while True:
        x = bound + exponential(random) / rate
        if (x - rate) * (x - rate) <= 2 * exponential(random):
            return x


cdef double normal_above(Random* random, double bound) noexcept nogil:
    cdef double x
    if 0.4 < bound < 1e150:
        return normal_tail(random, bound)
    if not bound <= 0.4:
        return bound
    while True:
        x = normal(random)
        if bound >= 0:
            x = fabs(x)
        if x > bound:
            return x


cdef inline bint under_jacobi_density(Random* random, double x) noexcept nogil:
    """Settle a proposal by the alternating series, each term divided by the first."""
    cdef double height = uniform(random), partial = 1
    cdef double decay = 2 / x if x <= JOINT else M_PI * M_PI * x / 2
    cdef int k = 1
    if height < 0.994:  # The second term is at most 0.0058.
        return True
    while True:
        partial -= (2 * k + 1) * exp(-k * (k + 1) * decay)
        if height <= partial:
            return True
        partial += (2 * k + 3) * exp(-(k + 1) * (k + 2) * decay)
        if height > partial:
            return False
        k += 2


cdef inline double tilted_jacobi(Random* random, double z) noexcept nogil:
    """Devroye's sampler, as in Polson, Scott and Windle (2013).

    A rejected left proposal starts afresh, so the envelope's mass needs no normal CDF.
    """
    cdef double x, rate = M_PI * M_PI / 8 + z * z / 2
    cdef bint gentle = z < 1 / JOINT
    cdef double right = M_PI / (2 * rate) * exp((0 if gentle else z) - rate * JOINT)
    cdef double left = LEVY_MASS if gentle else 2
    while True:
        if uniform(random) * (left + right) < right:
            x = JOINT + exponential(random) / rate
        elif gentle:
            x = normal_tail(random, 1.25)
            x = 1 / (x * x)
            if 2 * exponential(random) < z * z * x:
                continue
        else:
            x = 1 / reciprocal_wald(random, z, 1)
            if x > JOINT:
                continue
        if under_jacobi_density(random, x):
            return x


cdef double gamma_series(Random* random, double count, double tilt) noexcept nogil:
    """The defining series, with one gamma variate of the same mean and variance for its tail."""
    cdef double share, result = 0, square = tilt * tilt, slope = tanh(tilt / 2)
    cdef double mean = 0.25 - square / 48 + square * square / 480
    cdef double variance = 1.0 / 24 - square / 120 + 17 * square * square / 13440
    cdef int k
    if tilt > 0.02:
        mean = slope / (2 * tilt)
        variance = (2 * slope - tilt * (1 - slope * slope)) / (4 * square * tilt)
    for k in range(12 + <int>min(tilt, 200.0)):
        share = 1 / (2 * M_PI * M_PI * (k + 0.5) * (k + 0.5) + square / 2)
        result += share * gamma(random, count)
        mean -= share
        variance -= share * share
    return result + variance / mean * gamma(random, count * mean * mean / variance)


cdef double polya_gamma(Random* random, double count, double tilt) noexcept nogil:
    cdef double result = 0
    tilt = fabs(tilt)
    if not tilt < 1e50:
        return count / (2 * tilt)
    if count > MOST_SUMMED or count != floor(count):
        return gamma_series(random, count, tilt)
    for _ in range(<int>count):
        result += tilted_jacobi(random, tilt / 2)
    return result / 4


cdef double tilted_stable(Random* random, double index, double tilt) noexcept nogil:
    """The variate whose Laplace transform is exp(tilt^index - (tilt + t)^index).

    It is a sum of pieces, each so small that Kanter's untilted draw is often accepted. A sum
    of very many is nearly constant, and a gamma variate of the same mean and variance stands in.
    """
    cdef double power = pow(tilt, index)
    cdef double angle, x, result = 0, done = 0, pieces = max(floor(power + 0.5), 1.0)
    if not power < MOST_PIECES:
        return gamma(random, power * index / (1 - index)) * (1 - index) / tilt
    while done < pieces:
        angle = M_PI * uniform(random)
        x = sin((1 - index) * angle) / exponential(random)
        x = sin(index * angle) / x * exp(log(x / (pieces * sin(angle))) / index)
        if tilt * x <= exponential(random):
            result += x
            done += 1
    return result


def sample(str name, bit_generator, Py_ssize_t size, double first, double second=0):
    """Return draws from one of this module's distributions."""
    cdef Random* random = random_of(bit_generator)
    cdef int which = ("reciprocal_wald", "polya_gamma", "normal_above", "tilted_stable").index(name)
    result = np.empty(size)
    cdef double* out = doubles(result, size)
    cdef Py_ssize_t i
    with nogil:
        for i in range(size):
            if which == 0:
                out[i] = reciprocal_wald(random, first, second)
            elif which == 1:
                out[i] = polya_gamma(random, first, second)
            elif which == 2:
                out[i] = normal_above(random, first)
            else:
                out[i] = tilted_stable(random, first, second)
    return result
