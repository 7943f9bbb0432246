# Cython treats `vec` and `bits` as scalars; the C compiler applies their operators per lane.
cdef extern from "simd.h" nogil:
    enum: LANES
    ctypedef double vec
    ctypedef long long bits
    vec load(const double*)
    void store(double*, vec)
    vec gather(const double*, Py_ssize_t step)
    vec gather_floats "gather"(const float*, Py_ssize_t step)
    vec splat(double)
    double lane(vec, int)
    double total(vec)
    bits as_bits(vec)
    vec as_vec(bits)
    bits less(vec, vec)
    vec choose(bits mask, vec if_set, vec otherwise)
    void prefetch(const void*)
