cimport numpy as cnp


cdef list best_subsets(
    cnp.ndarray hessian, cnp.ndarray pull, Py_ssize_t n_fixed, Py_ssize_t least, Py_ssize_t depth
)
