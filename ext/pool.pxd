# Counters that threads share.
cdef extern from * nogil:
    """
    #define fetch_increment(counter) __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL)
    #define peek(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
    #define publish(counter, value) __atomic_store_n(counter, value, __ATOMIC_RELEASE)
    """
    Py_ssize_t fetch_increment(Py_ssize_t*)
    Py_ssize_t peek(Py_ssize_t*)
    void publish(Py_ssize_t*, Py_ssize_t)

# `slot` numbers the threads of one run from 0, so that each can own scratch memory.
ctypedef int (*Task)(void* context, Py_ssize_t index, int slot) except -1 nogil

cdef int run(Task task, void* context, Py_ssize_t count, int n_threads) except -1 nogil
cdef int check_interrupt() except -1 nogil
