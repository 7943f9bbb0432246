from libc.stdint cimport int32_t

from oddsmith._kernels.residual_model cimport ResidualModel
from oddsmith._kernels.simd cimport vec

cdef enum:
    MAX_CHUNKS = 8
    HISTORY = 64

# A member in each lane. Their packed entries alternate, and the shorter columns end in zeros.
cdef struct Slice:
    vec l1, l2, lower, upper
    vec coef, anchor_slope, inverse  # Of the curvature, with the ridge term's.
    vec slope  # The least of the objective's subgradients.

# The sums over some members that a pass finds.
cdef struct Sums:
    double free_norm, overlap, strongest, gap, unbounded_norm
    double slope, ridge, length, nearest


cdef class ConjugateModel(ResidualModel):
    cdef void* block
    cdef Py_ssize_t room  # Its bytes.
    cdef Py_ssize_t* members  # Those read from the design, by output; then the packed, by length.
    cdef Py_ssize_t* places  # Of each coordinate among the members; -1 if it is not one.
    cdef Py_ssize_t n_members, n_read, n_chunks
    cdef Py_ssize_t* starts  # Of each output's members that are read from the design.
    cdef Py_ssize_t* ids
    cdef Slice* slices
    cdef Py_ssize_t* entries  # Where each slice's begin.
    cdef int32_t* rows
    cdef double* values
    cdef double* direction
    cdef double* reach  # The step at which each member meets a kink.
    cdef double* products
    cdef double* change  # Of the state, along the direction. The other chunks' shares follow it.
    cdef double* saved
    cdef Py_ssize_t[MAX_CHUNKS + 1] chunks  # The first slice of each.
    cdef Sums[MAX_CHUNKS] parts
    cdef Sums sums
    cdef const char* twins  # Marks the columns that nearly equal another; NULL if none does.
    cdef double acceptable  # What may be left to gain, if the tolerance proves slow to reach.
    cdef double step, momentum, threshold, last_norm
    cdef double flatness, earlier_flatness  # The least relative curvature of any direction taken.
    cdef double[HISTORY] gains
