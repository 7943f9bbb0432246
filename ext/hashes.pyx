"""A hash of rows that can be added up, in any order."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, resized
from oddsmith._kernels.simd cimport prefetch

cnp.import_array()

cdef enum:
    BAND = 2048
    AHEAD = 32  # Rows. This is the first to read a batch, so it waits for memory.

ctypedef fused number:
    double
    float
    int32_t

# Steps are in values.
cdef struct Block:
    const void* values
    const uint64_t* keys
    Py_ssize_t n_columns, down, across
    int dtype

cdef struct Job:
    Block* blocks
    Py_ssize_t n_blocks, n_rows
    uint64_t* sums


cdef inline uint64_t hashed(double value, uint64_t key) noexcept nogil:
    """The NH hash: one product of 32-bit halves, which vectorises."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    bits += key
    return <uint64_t><uint32_t>bits * (bits >> 32)


cdef void add_block(
    Block block, const number* values, Py_ssize_t count, uint64_t* out
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef uint64_t key, total
    if block.across == 1 and block.n_columns > 1:
        for i in range(count):
            total = 0
            for j from 0 <= j < min(block.n_columns, 64) by 8:
                prefetch(values + (i + AHEAD) * block.down + j)
            for j in range(block.n_columns):
                total += hashed(values[i * block.down + j], block.keys[j])
            out[i] += total
        return
    for j in range(block.n_columns):
        key = block.keys[j]
        if block.down == 1:
            for i in range(count):
                out[i] += hashed(values[i], key)
        else:
            for i in range(count):
                out[i] += hashed(values[i * block.down], key)
        values += block.across


cdef int hash_band(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef Py_ssize_t i, at, count = min(<Py_ssize_t>BAND, job.n_rows - band * BAND)
    cdef uint64_t[BAND] rows
    cdef uint64_t mixed, total = 0
    cdef Block block
    memset(rows, 0, sizeof(rows))
    for i in range(job.n_blocks):
        block = job.blocks[i]
        at = band * BAND * block.down
        if block.dtype == cnp.NPY_FLOAT64:
            add_block(block, <const double*>block.values + at, count, rows)
        elif block.dtype == cnp.NPY_FLOAT32:
            add_block(block, <const float*>block.values + at, count, rows)
        else:
            add_block(block, <const int32_t*>block.values + at, count, rows)
    # Mixing each row's sum ties its values together, so shuffling one column shows.
    for i in range(count):
        mixed = (rows[i] ^ (rows[i] >> 32)) * 0x9E3779B97F4A7C15ULL
        total += mixed ^ (mixed >> 29)
    job.sums[band] = total
    return 0


def hash_rows(list blocks not None, cnp.ndarray keys not None, int n_threads):
    """Sum the rows' hashes, for 2-D arrays side by side, with a key for each column."""
    cdef Job job
    cdef cnp.ndarray array
    cdef Py_ssize_t i, width = sum([block.shape[1] for block in blocks])
    cdef const uint64_t* key = <uint64_t*>data_of(keys, cnp.NPY_UINT64, width)
    job.n_blocks, job.n_rows = len(blocks), len(blocks[0])
    cdef Py_ssize_t n_bands = (job.n_rows + BAND - 1) // BAND
    sums = np.zeros(n_bands, np.uint64)
    job.sums = <uint64_t*>data_of(sums, cnp.NPY_UINT64, n_bands)
    job.blocks = <Block*>resized(NULL, job.n_blocks * sizeof(Block))
    try:
        for i in range(job.n_blocks):
            array = blocks[i]
            if not (
                cnp.PyArray_TYPE(array) in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64, cnp.NPY_INT32)
                and cnp.PyArray_ISBEHAVED_RO(array) and array.ndim == 2 and len(array) == job.n_rows
            ):
                raise ValueError("blocks must be native, aligned floats or codes, of one length")
            job.blocks[i] = Block(
                cnp.PyArray_DATA(array), key, array.shape[1],
                array.strides[0] // cnp.PyArray_ITEMSIZE(array),
                array.strides[1] // cnp.PyArray_ITEMSIZE(array), cnp.PyArray_TYPE(array),
            )
            key += array.shape[1]
        with nogil:
            pool.run(hash_band, &job, n_bands, n_threads)
    finally:
        free(job.blocks)
    return int(sums.sum())
