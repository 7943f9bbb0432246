# Runs of scored rows that tasks sort one at a time, each thread in memory of its own.
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memset

from oddsmith._kernels.arrays cimport resized
from oddsmith._kernels.pool cimport Task, run
from oddsmith._kernels.radix cimport Item, sort_items
from oddsmith._kernels.scored_rows cimport Rows, load_items

cdef enum:
    MAX_SLOTS = 256
    ONE_RUN_ROWS = 49152  # the most rows that are sorted without first being cut into buckets

cdef struct Scratch:
    Item* items
    Py_ssize_t capacity

cdef struct Runs:
    Rows rows
    const Py_ssize_t* bounds
    Py_ssize_t n_runs
    Scratch* scratch


cdef inline Py_ssize_t sort_rows(Rows rows, Scratch* scratch) except -1 nogil:
    """Return the number n of rows that have weight, and leave them at `scratch.items + n`."""
    if scratch.capacity < rows.n:
        scratch.items = <Item*>resized(scratch.items, rows.n * (2 * sizeof(Item) + 8))
        scratch.capacity = rows.n
    cdef Py_ssize_t n = load_items(rows, scratch.items)
    if n:
        sort_items(scratch.items, scratch.items + n, <uint64_t*>(scratch.items + 2 * n), n, True)
    return n


cdef inline int run_with_scratch(Task task, Runs* runs, Py_ssize_t count, int n_threads) except -1:
    """Run tasks whose context begins with `runs`."""
    cdef Scratch[MAX_SLOTS] scratch
    cdef Py_ssize_t slot, n_slots = max(1, min(count, n_threads, MAX_SLOTS))
    memset(scratch, 0, n_slots * sizeof(Scratch))
    runs.scratch = scratch
    try:
        with nogil:
            return run(task, runs, count, n_slots)
    finally:
        for slot in range(n_slots):
            free(scratch[slot].items)
