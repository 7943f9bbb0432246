# Cython treats `vec` and `bits` as scalars; the C compiler applies their operators per lane.
cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef double vec
    ctypedef float floats  # As wide as `vec`.
    ctypedef long long bits
    vec load(const double*)
    void store(double*, vec)
    vec gather(const double*, Py_ssize_t step)
    vec gather_floats "gather"(const float*, Py_ssize_t step)
    vec splat(double)
    double lane(vec, int)
    double total(vec)
    vec totals(const vec*)  # Lane i is the total of vector i.
    floats as_floats(vec)
    vec float_totals(const floats*)
    bits as_bits(vec)
    vec as_vec(bits)
    bits less(vec, vec)
    vec choose(bits mask, vec if_set, vec otherwise)
    void prefetch(const void*)  # Into the second-level cache.
    void prefetch_near(const void*)


cdef inline vec load_some(const double* values, Py_ssize_t remaining) noexcept nogil:
    """Load up to `remaining` values; the lanes past the end are zero."""
    cdef double padded[LANES]
    cdef Py_ssize_t i
    if remaining >= LANES:
        return load(values)
    for i in range(LANES):
        padded[i] = values[i] if i < remaining else 0
    return load(padded)


cdef inline void store_some(double* values, vec v, Py_ssize_t remaining) noexcept nogil:
    cdef double padded[LANES]
    cdef Py_ssize_t i
    if remaining >= LANES:
        store(values, v)
    else:
        store(padded, v)
        for i in range(LANES):
            if i < remaining:
                values[i] = padded[i]


cdef inline vec larger(vec a, vec b) noexcept nogil:
    return choose(less(a, b), b, a)


cdef inline vec magnitude(vec a) noexcept nogil:
    return as_vec(as_bits(a) & ~as_bits(splat(-0.0)))


cdef inline double largest(vec v) noexcept nogil:
    cdef double result = lane(v, 0)
    cdef int i
    for i in range(1, LANES):
        result = max(result, lane(v, i))
    return result
