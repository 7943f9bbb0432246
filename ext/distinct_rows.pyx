"""Tell a design's rows apart by 128-bit fingerprints, which differ unless by a 1e-38 chance."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles, resized
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.storage cimport Column, entry, value_at

cnp.import_array()

cdef enum:
    BAND = 1024

cdef struct Fingerprint:
    uint64_t low, high

cdef struct Job:
    const Column* columns
    Py_ssize_t n_rows, n_columns
    Fingerprint* prints
    bint is_finite

cdef struct Cell:
    Fingerprint key
    double successes, failures

# Cells in the order met. A slot holds one more than a cell's number, or 0.
cdef struct Table:
    Cell* cells
    Py_ssize_t* slots
    Py_ssize_t count, room


cdef inline uint64_t mixed(uint64_t x) noexcept nogil:
    """The bijection that ends the SplitMix64 generator."""
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9ULL
    x = (x ^ x >> 27) * 0x94d049bb133111ebULL
    return x ^ x >> 31


cdef inline void add(Fingerprint* row, Fingerprint key, double value) noexcept nogil:
    cdef uint64_t word
    value += 0.0  # Negative zero is zero.
    memcpy(&word, &value, sizeof(word))
    word ^= word >> 32
    row.low += mixed(word + key.low)
    row.high += mixed(word ^ key.high)


cdef inline Fingerprint key_of(Py_ssize_t j) noexcept nogil:
    return Fingerprint(mixed(2 * j + 1), mixed(2 * j + 2))


cdef int add_dense(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t i, j, start = band * BAND, stop = min(start + BAND, job.n_rows)
    cdef Column column
    cdef Fingerprint key
    cdef double value
    cdef bint is_finite = True
    memset(job.prints + start, 0, (stop - start) * sizeof(Fingerprint))
    for j in range(job.n_columns):
        column, key = job.columns[j], key_of(j)
        if not column.rows:
            for i in range(start, stop):
                value = value_at(&column, i)
                is_finite &= fabs(value) < INFINITY
                add(job.prints + i, key, value)
    if not is_finite:
        (<Job*>context).is_finite = False
    return 0


cdef void add_sparse(Design design, Job* job) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef const Column* column
    for j in range(design.n_columns):
        column = design.columns + j
        for k in range(column.bands[design.n_bands] if column.rows else 0):
            if entry(column, k) != 0:
                job.is_finite &= fabs(entry(column, k)) < INFINITY
                add(job.prints + column.rows[k], key_of(j), entry(column, k))


cdef inline Py_ssize_t* slot_of(const Table* table, Fingerprint key) noexcept nogil:
    """The slot that leads to this key, or else an empty one for it."""
    cdef Py_ssize_t at = key.low & (table.room - 1)
    cdef const Cell* cell
    while table.slots[at]:
        cell = table.cells + table.slots[at] - 1
        if cell.key.low == key.low and cell.key.high == key.high:
            break
        at = (at + 1) & (table.room - 1)
    return table.slots + at


cdef int make_room(Table* table, Py_ssize_t room) except -1 nogil:
    cdef Py_ssize_t k
    table.slots = <Py_ssize_t*>resized(table.slots, room * sizeof(Py_ssize_t))
    table.cells, table.room = <Cell*>resized(table.cells, room // 2 * sizeof(Cell)), room
    memset(table.slots, 0, room * sizeof(Py_ssize_t))
    for k in range(table.count):
        slot_of(table, table.cells[k].key)[0] = k + 1
    return 0


cdef int count_rows(
    Table* table, const Job* job, const double* y, const double* weights
) except -1 nogil:
    cdef Py_ssize_t i
    cdef Py_ssize_t* slot
    cdef Cell* cell
    cdef double weight
    make_room(table, 1024)
    for i in range(job.n_rows):
        if 2 * table.count == table.room:
            make_room(table, table.room * (8 if 2 * table.room < job.n_rows else 2))
        slot = slot_of(table, job.prints[i])
        if not slot[0]:
            table.cells[table.count] = Cell(job.prints[i], 0, 0)
            table.count = slot[0] = table.count + 1
        cell, weight = table.cells + slot[0] - 1, weights[i] if weights else 1
        cell.successes += weight * y[i]
        cell.failures += weight * (1 - y[i])
    return 0


def cell_counts(Design design not None, cnp.ndarray y not None, cnp.ndarray weights):
    """Return the successes and the failures of each distinct row, as two rows.

    NaN or an infinity in the design raises FloatingPointError.
    """
    cdef Py_ssize_t k, n = design.n_rows
    words = np.empty(2 * n, np.uint64)
    cdef Fingerprint* prints = <Fingerprint*>data_of(words, cnp.NPY_UINT64, 2 * n)
    cdef Job job = Job(design.columns, n, design.n_columns, prints, True)
    cdef Table table = Table(NULL, NULL, 0, 0)
    cdef const double* shares = doubles(y, n)
    cdef const double* cases = doubles(weights, n)
    cdef double* out
    try:
        with nogil:
            pool.run(add_dense, &job, (n + BAND - 1) // BAND, design.n_threads if n > 4000 else 1)
            add_sparse(design, &job)
            count_rows(&table, &job, shares, cases)
        if not job.is_finite:
            raise FloatingPointError("a predictor is not finite")
        result = np.empty((2, table.count))
        out = doubles(result, 2 * table.count)
        for k in range(table.count):
            out[k], out[table.count + k] = table.cells[k].successes, table.cells[k].failures
        return result
    finally:
        free(table.cells)
        free(table.slots)
