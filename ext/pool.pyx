"""The thread pool: daemon threads that wait outside the GIL, so a hand-over costs microseconds.

A caller always works on its own tasks and borrows only idle workers. Runs can therefore nest,
and come from many threads at once, without waiting for each other.
"""

import operator
import os
import threading

from cpython.exc cimport PyErr_CheckSignals, PyErr_Fetch, PyErr_Restore
from cpython.object cimport PyObject
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_type_lock,
)
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)

cdef extern from * nogil:
    """
    static _Thread_local void *current_run;

    #include <sched.h>
    static long usable_cores(void) {
    #ifdef CPU_COUNT
        cpu_set_t cores;
        if (!sched_getaffinity(0, sizeof cores, &cores)) return CPU_COUNT(&cores);
    #endif
        return sysconf(_SC_NPROCESSORS_ONLN);
    }
    """
    long usable_cores()
    void* current_run

cdef enum:
    MAX_THREADS = 256

cdef double SPIN_SECONDS = 2e-4
cdef double SIGNAL_SECONDS = 0.05

# Calls a function that may raise, and leaves the exception for `keep_first_error`.
ctypedef int (*UncheckedTask)(void*, Py_ssize_t, int) noexcept nogil

cdef struct Run:
    Task task
    void* context
    Py_ssize_t count, next_index, failures
    Run* parent
    PyObject* error[3]

cdef struct Worker:
    PyThread_type_lock borrowed, wake, done
    Run* run
    int slot

cdef Worker[MAX_THREADS] workers
cdef Py_ssize_t n_workers = 0
cdef unsigned long main_thread
cdef double next_signal_check = 0
cdef object hiring


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef int check_interrupt() except -1 nogil:
    """Raise on Ctrl-C, or when another task of an enclosing run has failed. Cheap to call."""
    global next_signal_check
    cdef Run* enclosing = <Run*>current_run
    while enclosing:
        if peek(&enclosing.failures):
            with gil:
                raise InterruptedError("another task failed")
        enclosing = enclosing.parent
    if PyThread_get_thread_ident() == main_thread and now() > next_signal_check:
        with gil:
            PyErr_CheckSignals()
        next_signal_check = now() + SIGNAL_SECONDS
    return 0


cdef int interrupt_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    return check_interrupt()


cdef void keep_first_error(Run* job) noexcept with gil:
    if fetch_increment(&job.failures) == 0:
        PyErr_Fetch(&job.error[0], &job.error[1], &job.error[2])
    else:
        PyErr_Restore(NULL, NULL, NULL)


cdef bint attempt(Task task, Run* job, Py_ssize_t index, int slot) noexcept nogil:
    if (<UncheckedTask>task)(job.context, index, slot) == -1:
        keep_first_error(job)
        return False
    return True


cdef void take_tasks(Run* job, int slot) noexcept nogil:
    global current_run
    cdef void* outer = current_run
    cdef Py_ssize_t index = fetch_increment(&job.next_index)
    current_run = job
    while (index < job.count and attempt(interrupt_task, job, index, slot)
           and attempt(job.task, job, index, slot)):
        index = fetch_increment(&job.next_index)
    current_run = outer


cdef bint spin_for(PyThread_type_lock lock) noexcept nogil:
    """Solvers issue runs back to back, and waking a sleeping thread costs more than many take."""
    cdef double deadline = now() + SPIN_SECONDS
    while not PyThread_acquire_lock(lock, NOWAIT_LOCK):
        if now() > deadline:
            return False
    return True


def _serve(Py_ssize_t index):
    cdef Worker* worker = &workers[index]
    with nogil:
        while True:
            if not spin_for(worker.wake):
                PyThread_acquire_lock(worker.wake, WAIT_LOCK)
            take_tasks(worker.run, worker.slot)
            PyThread_release_lock(worker.done)


cdef PyThread_type_lock new_lock(bint held) except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if not lock:
        raise MemoryError
    if held:
        PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef int hire(int wanted) except -1 with gil:
    with hiring:
        while n_workers < wanted:
            workers[n_workers] = Worker(new_lock(False), new_lock(True), new_lock(True), NULL, 0)
            thread = threading.Thread(target=_serve, args=(n_workers,), name="oddsmith")
            thread.daemon = True
            try:
                thread.start()
            except RuntimeError:
                # At a limit on threads or memory, or at exit, the caller does the work itself.
                break
            fetch_increment(&n_workers)
    return 0


cdef void dismiss(Worker* worker, Run* job) noexcept nogil:
    # Taking the wake-up call back spares the wait for a worker that has not started yet.
    if not (PyThread_acquire_lock(worker.wake, NOWAIT_LOCK) or spin_for(worker.done)):
        while not PyThread_acquire_lock_timed(worker.done, <long long>(1e6 * SIGNAL_SECONDS), 0):
            attempt(interrupt_task, job, 0, 0)
    PyThread_release_lock(worker.borrowed)


cdef int run(Task task, void* context, Py_ssize_t count, int n_threads) except -1 nogil:
    """Call `task` for each index below `count`, on at most `n_threads` threads."""
    cdef Run job
    cdef Worker* team[MAX_THREADS]
    cdef int i, size = 0
    n_threads = min(n_threads, MAX_THREADS)
    if count == 1:
        return task(context, 0, 0)
    job.task, job.context, job.count, job.parent = task, context, count, <Run*>current_run
    job.next_index = job.failures = 0
    if peek(&n_workers) < min(n_threads, count) - 1:
        hire(min(n_threads, count) - 1)
    for i in range(min(n_threads - 1, peek(&n_workers))):
        if size + 1 < count and PyThread_acquire_lock(workers[i].borrowed, NOWAIT_LOCK):
            team[size] = &workers[i]
            size += 1
            workers[i].run, workers[i].slot = &job, size
            PyThread_release_lock(workers[i].wake)
    take_tasks(&job, 0)
    for i in range(size):
        dismiss(team[i], &job)
    if job.failures:
        with gil:
            PyErr_Restore(job.error[0], job.error[1], job.error[2])
        return -1
    return 0


cdef int python_task(void* context, Py_ssize_t index, int slot) except -1 nogil:
    with gil:
        function, values = <tuple>context
        values[index] = function(values[index])
    return 0


def parallel_map(function, items, int n_threads):
    """Return `[function(item) for item in items]`, computed on the pool."""
    values = list(items)
    cdef tuple context = (function, values)
    cdef Py_ssize_t count = len(values)
    with nogil:
        run(python_task, <void*>context, count, n_threads)
    return values


def thread_count(n_threads):
    """Check a user's `n_threads`; None means the cores that this process may use."""
    if n_threads is None:
        return min(usable_cores(), MAX_THREADS)
    if isinstance(n_threads, bool) or not hasattr(n_threads, "__index__"):
        raise TypeError(f"n_threads must be a positive integer or None, not {n_threads!r}")
    if n_threads < 1:
        raise ValueError(f"n_threads must be a positive integer or None, not {n_threads!r}")
    return min(operator.index(n_threads), MAX_THREADS)


def _start_afresh():
    """Threads do not survive a fork, so the child begins with no workers."""
    global n_workers, main_thread, hiring
    n_workers = 0
    main_thread = threading.main_thread().ident
    hiring = threading.Lock()


_start_afresh()
os.register_at_fork(after_in_child=_start_afresh)
