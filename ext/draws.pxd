# Rows drawn with replacement, several times quicker than NumPy's generators give them.
from libc.stdint cimport uint32_t, uint64_t

cdef extern from * nogil:
    ctypedef unsigned long long wide "__uint128_t"

ctypedef fused counter:
    uint32_t
    double

cdef enum:
    DRAWN_AHEAD = 256  # So that the processor can overlap the scattered increments.


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Wang Yi's wyrand generator."""
    state[0] += 0xa0761d6478bd642fULL
    cdef wide product = <wide>state[0] * (state[0] ^ 0xe7037ed1a0b428dbULL)
    return <uint64_t>(product >> 64) ^ <uint64_t>product


cdef inline void count_draws(uint64_t state, Py_ssize_t size, counter* counts) noexcept nogil:
    """Draw `size` of `size` rows, which is under 2^32, and add one to a row's count each time."""
    cdef Py_ssize_t i, n, remaining = size
    cdef uint32_t[DRAWN_AHEAD] rows
    while remaining:
        n = min(remaining, <Py_ssize_t>DRAWN_AHEAD)
        for i in range(n):
            rows[i] = <uint32_t>((<wide>next_random(&state) * <uint64_t>size) >> 64)
        for i in range(n):
            counts[rows[i]] += 1
        remaining -= n
