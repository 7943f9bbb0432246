from libc.stdint cimport int32_t

from oddsmith._kernels.penalty cimport Penalty
from oddsmith._kernels.residual_model cimport ResidualModel

cdef enum:
    MAX_CHUNKS = 8
    HISTORY = 64

cdef struct Member:
    Penalty penalty
    double coef, anchor_slope, inverse  # Of the curvature, with the ridge term's.
    double slope  # The least of the objective's subgradients.
    int32_t index, count  # Its place in the model, and how many of its entries are packed.

# Members `first` to `last`, and the sums over them that one task found.
cdef struct Chunk:
    Py_ssize_t first, last, first_entry
    double free_norm, overlap, strongest, waiting_norm, gap, unbounded_norm
    double slope, ridge, length, nearest


cdef class ConjugateModel(ResidualModel):
    cdef void* block
    cdef Member* members  # Those read from the design, by output; then the packed, by length.
    cdef Py_ssize_t n_members, n_read, n_chunks
    cdef Py_ssize_t* starts  # Of each output's members that are read from the design.
    cdef Py_ssize_t* ids
    cdef int32_t* rows
    cdef double* values
    cdef double* direction
    cdef double* reach  # The step at which each member meets a kink.
    cdef double* products
    cdef double* change  # Of the state, along the direction.
    cdef double* saved
    cdef double* buffers  # A vector of rows for each chunk.
    cdef Chunk[MAX_CHUNKS] chunks
    cdef Chunk sums  # Over all chunks.
    cdef const char* twins  # Marks the columns that nearly equal another; NULL if none does.
    cdef double acceptable  # What may be left to gain, if the tolerance proves slow to reach.
    cdef double step, momentum, threshold, last_norm
    cdef double flatness, earlier_flatness  # The least relative curvature of any direction taken.
    cdef double[HISTORY] gains
