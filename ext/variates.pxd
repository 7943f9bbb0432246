from libc.stdint cimport uint64_t

cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct Random "bitgen_t":
        void* state
        uint64_t (*next_uint64)(void*) noexcept nogil

    double normal "random_standard_normal"(Random*)
    double exponential "random_standard_exponential"(Random*)
    double gamma "random_standard_gamma"(Random*, double shape)


cdef inline double uniform(Random* random) noexcept nogil:
    """Strictly between 0 and 1."""
    return (<long long>(random.next_uint64(random.state) >> 12) + 0.5) * (1.0 / 4503599627370496.0)


cdef Random* random_of(object bit_generator) except NULL
cdef double reciprocal_wald(Random* random, double reciprocal_mean, double shape) noexcept nogil
cdef double polya_gamma(Random* random, double count, double tilt) noexcept nogil
cdef double normal_above(Random* random, double bound) noexcept nogil
cdef double tilted_stable(Random* random, double index, double tilt) noexcept nogil
