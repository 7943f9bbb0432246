# Checked pointers into NumPy arrays, and raw memory. A module that uses the former calls
# `cnp.import_array()`.
cimport numpy as cnp
from libc.stdlib cimport realloc


cdef inline void* data_of(cnp.ndarray array, int dtype, Py_ssize_t size) except? NULL:
    """Return the data of a C-contiguous array of `size` elements, or NULL for None."""
    if array is None:
        return NULL
    if not (cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
            and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_SIZE(array) == size):
        raise ValueError(f"a kernel expected {size} contiguous values of NumPy type {dtype}")
    return cnp.PyArray_DATA(array)


cdef inline double* doubles(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <double*>data_of(array, cnp.NPY_FLOAT64, size)


cdef inline Py_ssize_t* indices(cnp.ndarray array, Py_ssize_t size) except? NULL:
    return <Py_ssize_t*>data_of(array, cnp.NPY_INTP, size)


cdef inline void* resized(void* memory, Py_ssize_t n_bytes) except NULL nogil:
    """`realloc` that raises MemoryError, in which case `memory` stays valid."""
    memory = realloc(memory, max(n_bytes, 1))
    if not memory:
        with gil:
            raise MemoryError(f"cannot allocate {n_bytes:,} bytes")
    return memory


cdef inline double* aligned(const void* memory) noexcept nogil:
    """The start of the first cache line at or after `memory`."""
    return <double*>((<size_t>memory + 63) // 64 * 64)
