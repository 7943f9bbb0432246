"""Score categorical codes. For a single product this beats giving `Design` its sparse columns."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint32_t

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles

cnp.import_array()

cdef enum:
    BAND = 1 << 15

cdef struct Job:
    const int32_t* codes
    const double* values
    const double* table
    double* eta
    Py_ssize_t n_rows, n_outputs
    uint32_t n_columns


cdef int add_band(void* context, Py_ssize_t band, int slot) except -1 nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t _, row
    cdef double effect
    for _ in range(job.n_outputs):
        for row in range(band * BAND, min(job.n_rows, (band + 1) * BAND)):
            # As an unsigned number, the code -1 lands on the zero that ends the table.
            effect = job.table[min(<uint32_t>job.codes[row], job.n_columns)]
            job.eta[row] += effect * job.values[row] if job.values else effect
        job.table += job.n_columns + 1
        job.eta += job.n_rows
    return 0


def add_coded(cnp.ndarray eta not None, block, cnp.ndarray coef not None, int n_threads):
    """Add coef X' to `eta`, where X is a `Codes` block."""
    cdef Job job
    codes, job.n_columns, values = block
    job.n_outputs, job.n_rows = len(eta), len(codes)
    cdef cnp.npy_intp[2] shape = [job.n_outputs, job.n_columns + 1]
    table = cnp.PyArray_ZEROS(2, shape, cnp.NPY_FLOAT64, 0)
    table[:, :job.n_columns] = coef
    job.table = doubles(table, table.size)
    job.codes = <int32_t*>data_of(codes, cnp.NPY_INT32, job.n_rows)
    job.values = doubles(values, job.n_rows)
    job.eta = doubles(eta, job.n_outputs * job.n_rows)
    with nogil:
        pool.run(add_band, &job, (job.n_rows + BAND - 1) // BAND, n_threads)
