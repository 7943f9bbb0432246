from oddsmith._kernels.design cimport Design, Plan
from oddsmith._kernels.gram cimport Gram

cdef int sparse_gram(Design design, Gram* request, Plan left, Plan right) except -1 nogil
