"""Tell a design's rows apart by 128-bit fingerprints, which differ unless by a 1e-38 chance."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, indices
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
    cdef Py_ssize_t i, j
    cdef Column column
    cdef Fingerprint key
    for j in range(job.n_columns):
        column, key = job.columns[j], key_of(j)
        if not column.rows:
            for i in range(band * BAND, min((band + 1) * BAND, job.n_rows)):
                add(job.prints + i, key, value_at(&column, i))
    return 0


cdef void add_sparse(Design design, Fingerprint* prints) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef const Column* column
    for j in range(design.n_columns):
        column = design.columns + j
        for k in range(column.bands[design.n_bands] if column.rows else 0):
            if entry(column, k) != 0:
                add(prints + column.rows[k], key_of(j), entry(column, k))


def distinct_rows(Design design not None):
    """Return each row's number among the distinct ones, and the first row with each number."""
    cdef Py_ssize_t i, at, row, count = 0, n = design.n_rows
    cdef Py_ssize_t room = 2 ** int(2 * n).bit_length()
    words, table = np.zeros(2 * n, np.uint64), np.zeros(room, np.intp)
    numbers, firsts = np.empty(n, np.intp), np.empty(n, np.intp)
    cdef Fingerprint* prints = <Fingerprint*>data_of(words, cnp.NPY_UINT64, 2 * n)
    cdef Py_ssize_t* slots = indices(table, room)  # One more than a first row, or 0.
    cdef Py_ssize_t* number = indices(numbers, n)
    cdef Py_ssize_t* first = indices(firsts, n)
    cdef Job job = Job(design.columns, n, design.n_columns, prints)
    with nogil:
        pool.run(add_dense, &job, (n + BAND - 1) // BAND, design.n_threads if n > 10000 else 1)
        add_sparse(design, prints)
        for i in range(n):
            at = prints[i].low & (room - 1)
            while True:
                row = slots[at] - 1
                if row < 0:
                    slots[at], number[i], first[count] = i + 1, count, i
                    count += 1
                    break
                if prints[row].low == prints[i].low and prints[row].high == prints[i].high:
                    number[i] = number[row]
                    break
                at = (at + 1) & (room - 1)
    return numbers, firsts[:count]
