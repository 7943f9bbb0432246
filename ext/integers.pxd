# AVX2 cannot convert 64-bit integers, but those below 2**51 can be added to a float's bits.
from libc.stdint cimport int64_t, uint64_t

cdef union Word:
    uint64_t whole
    double real


cdef inline double small_to_double(int64_t value) noexcept nogil:
    cdef Word word
    word.whole = <uint64_t>value + 0x4338000000000000ULL
    return word.real - 6755399441055744.0  # 1.5 * 2**52, which has those bits.


cdef inline uint64_t excess(int64_t value) noexcept nogil:
    """Zero if `small_to_double` is exact for the value."""
    return (<uint64_t>value + (1ULL << 51)) >> 52
