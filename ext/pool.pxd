# `slot` numbers the threads of one run from 0, so that each can own scratch memory.
ctypedef int (*Task)(void* context, Py_ssize_t index, int slot) except -1 nogil

cdef int run(Task task, void* context, Py_ssize_t count, int n_threads) except -1 nogil
cdef int check_interrupt() except -1 nogil
