"""CSC to CSR, a band of rows at a time: writes then stay in cache, and bands run in parallel."""

import numpy as np

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.stdlib cimport free
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles, indices, resized
from oddsmith._kernels.compressed cimport first_at_least

cnp.import_array()

cdef enum:
    BAND_ENTRIES = 30000
    LEAST_PER_COLUMN = 32  # Entries in a band, to pay for finding them.

cdef struct Job:
    Py_ssize_t n_rows, n_columns, n_bands
    const Py_ssize_t* column_starts
    const int32_t* rows
    const double* source
    Py_ssize_t* row_ends
    int32_t* columns
    double* values


cdef int transpose_band(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t start = band * job.n_rows // job.n_bands
    cdef Py_ssize_t stop = (band + 1) * job.n_rows // job.n_bands
    cdef Py_ssize_t i, j, k, end, count, passed = 0
    cdef Py_ssize_t* spans = <Py_ssize_t*>resized(NULL, 2 * job.n_columns * sizeof(Py_ssize_t))
    memset(job.row_ends + start, 0, (stop - start) * sizeof(Py_ssize_t))
    for j in range(job.n_columns):
        end = job.column_starts[j + 1]
        spans[2 * j] = k = first_at_least(job.rows, job.column_starts[j], end, start)
        passed += k - job.column_starts[j]
        while k < end and job.rows[k] < stop:
            job.row_ends[job.rows[k]] += 1
            k += 1
        spans[2 * j + 1] = k
    for i in range(start, stop):
        count, job.row_ends[i] = job.row_ends[i], passed
        passed += count
    for j in range(job.n_columns):
        for k in range(spans[2 * j], spans[2 * j + 1]):
            i = job.row_ends[job.rows[k]]
            job.row_ends[job.rows[k]] = i + 1
            job.columns[i], job.values[i] = j, job.source[k]
    free(spans)
    return 0


def by_rows(block, int n_threads):
    """Return the `indptr`, `indices` and `data` of a canonical CSC array's CSR form."""
    cdef Job job
    cdef Py_ssize_t size = len(block.data)
    job.n_rows, job.n_columns = block.shape
    job.n_bands = size // max(<Py_ssize_t>BAND_ENTRIES, LEAST_PER_COLUMN * job.n_columns) + 1
    column_starts = block.indptr.astype(np.intp, copy=False)
    rows = block.indices.astype(np.int32, copy=False)
    starts, columns = np.zeros(job.n_rows + 1, np.intp), np.empty(size, np.int32)
    values = np.empty(size)
    job.column_starts = indices(column_starts, job.n_columns + 1)
    job.rows, job.source = <int32_t*>data_of(rows, cnp.NPY_INT32, size), doubles(block.data, size)
    job.row_ends, job.values = indices(starts, job.n_rows + 1) + 1, doubles(values, size)
    job.columns = <int32_t*>data_of(columns, cnp.NPY_INT32, size)
    with nogil:
        pool.run(transpose_band, &job, job.n_bands, n_threads)
    return starts, columns, values
