"""Tell a design's rows apart by 128-bit fingerprints, which differ unless by a 1e-38 chance."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, resized
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.simd cimport prefetch_near
from oddsmith._kernels.storage cimport Column, entry, value_at

cnp.import_array()

cdef enum:
    BAND = 1024
    CHUNK_ROWS = 4096
    MAX_CHUNKS = 8
    AHEAD = 8  # Rows between fetching a slot, fetching its cell, and adding to that.

cdef struct Fingerprint:
    uint64_t low, high

cdef struct Cell:
    Fingerprint key
    double successes, failures

# Cells in the order met. A slot holds one more than a cell's number, or 0.
cdef struct Table:
    Cell* cells
    Py_ssize_t* slots
    Py_ssize_t count, room

# Each chunk of bands is counted in a table of its own.
cdef struct Job:
    const Column* columns
    Py_ssize_t n_rows, n_columns, band_rows, n_bands, n_chunks
    const double* y
    const double* weights
    Table* tables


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


cdef int take_prints(
    const Job* job, Py_ssize_t band, Py_ssize_t start, Py_ssize_t stop, Fingerprint* prints
) except -1 nogil:
    cdef Py_ssize_t i, j
    cdef Column column
    cdef Fingerprint key
    cdef double value
    cdef bint is_finite = True
    memset(prints, 0, (stop - start) * sizeof(Fingerprint))
    for j in range(job.n_columns):
        column, key = job.columns[j], key_of(j)
        if column.rows:
            for i in range(column.bands[band], column.bands[band + 1]):
                value = entry(&column, i)
                is_finite &= fabs(value) < INFINITY
                if value != 0:
                    add(prints + column.rows[i] - start, key, value)
        else:
            for i in range(start, stop):
                value = value_at(&column, i)
                is_finite &= fabs(value) < INFINITY
                add(prints + i - start, key, value)
    if not is_finite:
        raise FloatingPointError("a predictor is not finite")
    return 0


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


cdef inline int add_cell(Table* table, Cell cell) except -1 nogil:
    if 2 * table.count == table.room:
        make_room(table, max(4 * table.room, 256))
    cdef Py_ssize_t* slot = slot_of(table, cell.key)
    if slot[0]:
        table.cells[slot[0] - 1].successes += cell.successes
        table.cells[slot[0] - 1].failures += cell.failures
    else:
        table.cells[table.count] = cell
        table.count = slot[0] = table.count + 1
    return 0


cdef inline void fetch_cells(const Table* table, const Fingerprint* prints) noexcept nogil:
    prefetch_near(table.slots + (prints[2 * AHEAD].low & (table.room - 1)))
    prefetch_near(table.cells + table.slots[prints[AHEAD].low & (table.room - 1)] - 1)


cdef int count_chunk(void* context, Py_ssize_t chunk, int slot) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Table table = Table(NULL, NULL, 0, 0)
    cdef Py_ssize_t i, band, start, stop
    cdef double weight, y
    cdef Fingerprint* prints = <Fingerprint*>resized(NULL, job.band_rows * sizeof(Fingerprint))
    try:
        for band in range(
            chunk * job.n_bands // job.n_chunks, (chunk + 1) * job.n_bands // job.n_chunks
        ):
            start, stop = band * job.band_rows, min((band + 1) * job.band_rows, job.n_rows)
            take_prints(&job, band, start, stop, prints)
            for i in range(start, stop):
                if table.count > 1000 and i + 2 * AHEAD < stop:
                    fetch_cells(&table, prints + i - start)
                weight, y = job.weights[i] if job.weights else 1, job.y[i]
                add_cell(&table, Cell(prints[i - start], weight * y, weight * (1 - y)))
    finally:
        job.tables[chunk] = table
        free(prints)
    return 0


def cell_counts(Design design not None, cnp.ndarray y not None, cnp.ndarray weights):
    """Return the successes and the failures of each distinct row, as two rows.

    NaN or an infinity in the design raises FloatingPointError.
    """
    cdef Py_ssize_t k, chunk, n = design.n_rows
    cdef Py_ssize_t band_rows = design.band_rows if design.n_sparse else <Py_ssize_t>BAND
    cdef Table[MAX_CHUNKS] tables
    cdef Table* whole = &tables[0]
    cdef Job job = Job(
        design.columns, n, design.n_columns, band_rows, (n + band_rows - 1) // band_rows,
        min(max(n // (2 * CHUNK_ROWS) * 2, 1), <Py_ssize_t>MAX_CHUNKS), doubles(y, n),
        doubles(weights, n), whole,
    )
    cdef double* out
    memset(tables, 0, sizeof(tables))
    try:
        with nogil:
            pool.run(count_chunk, &job, job.n_chunks, design.n_threads)
            for chunk in range(1, job.n_chunks):
                for k in range(tables[chunk].count):
                    add_cell(whole, tables[chunk].cells[k])
        result = np.empty((2, whole.count))
        out = doubles(result, 2 * whole.count)
        for k in range(whole.count):
            out[k], out[whole.count + k] = whole.cells[k].successes, whole.cells[k].failures
        return result
    finally:
        for chunk in range(job.n_chunks):
            free(tables[chunk].cells)
            free(tables[chunk].slots)
