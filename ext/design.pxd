from libc.stdint cimport int32_t

from oddsmith._kernels.storage cimport Column

cdef struct Selection:
    const Py_ssize_t* ids
    Py_ssize_t count

cdef struct SparseRows:
    const Py_ssize_t* starts  # NULL if there is no such block.
    const int32_t* columns
    const double* values

# A selection regrouped by storage, and the bands of rows that a pass over it reads.
cdef struct Plan:
    const Column** columns  # Dense first.
    Py_ssize_t* position  # Of each in the selection.
    Py_ssize_t count, n_dense, n_unpacked
    Py_ssize_t n_rows, n_bands, band_rows, tile_rows, every
    double entries  # Stored values in those bands.
    SparseRows compressed  # The sparse columns, if they are stored by rows.


cdef class Design:
    cdef readonly Py_ssize_t n_rows, n_columns, n_sparse
    cdef readonly bint intercept, shifted
    cdef readonly int n_threads
    cdef Py_ssize_t n_bands, band_rows, cache_room
    cdef Column* columns
    cdef Column* originals  # As they were before `cache` copied some out of a row-major array.
    cdef SparseRows compressed
    cdef Selection everything
    cdef list owners

    cdef void* allocate(self, Py_ssize_t n_bytes) except NULL
    cdef int cache(self, Selection selection) except -1
    cdef int plan(self, Selection selection, Py_ssize_t every, Plan* plan) except -1 nogil
    cdef double dot(self, Py_ssize_t j, const double* x, const double* weights) noexcept nogil
    cdef void add(
        self, Py_ssize_t j, double factor, const double* weights, double* out
    ) noexcept nogil


cdef Selection selection_of(Design design, object ids) except *
cdef double* open_tiles(const Plan* plan, Py_ssize_t count) except NULL nogil
cdef const double** read_tiles(
    const Plan* plan, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t count,
    double* scratch,
) noexcept nogil
