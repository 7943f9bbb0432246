from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.gibbs_state cimport State


cdef class JointMove:
    cdef Cholesky factor
    cdef list owners

    cdef double* allocate(self, Py_ssize_t size) except NULL
    cdef int prepare(self, State* state, bint adapt) except -1 nogil
    cdef int move(self, State* state, bint adapt) except -1 nogil
