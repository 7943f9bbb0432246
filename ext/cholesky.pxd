cdef class Cholesky:
    cdef double* values
    cdef double* inverse  # Of the diagonal; 0 for a row that is left out.
    cdef Py_ssize_t size, capacity, step
    cdef double smallest_pivot
    cdef int n_threads

    cdef int reserve(self, Py_ssize_t capacity) except -1 nogil
    cdef int extend(self, Py_ssize_t size, double tolerance, bint damp) except -1 nogil
    cdef void remove(self, Py_ssize_t index, double* scratch) noexcept nogil
    cdef void scale(self, double factor) noexcept nogil
    cdef void solve(self, double* x) noexcept nogil
    cdef int inverse_root(self, double* out) except -1 nogil
