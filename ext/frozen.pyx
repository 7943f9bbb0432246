"""Make arrays read-only, which every result does."""

cimport numpy as cnp

cnp.import_array()


cpdef read_only(array):
    if isinstance(array, cnp.ndarray):
        cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


def lock_arrays(dict fields not None):
    for value in fields.values():
        read_only(value)
