"""Products with codes, sparse arrays and single rows, where a `Design` would not repay its cost."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles

cnp.import_array()

cdef enum:
    BAND = 1 << 15
    TASK_ENTRIES = 1 << 15
    MAX_PARTIAL_SUMS = 4

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused real:
    double
    float

# A CSR or CSC array. A line is a row of the first, or a column of the second.
cdef struct Compressed:
    const void* starts
    const void* places
    const void* values
    bint by_rows, is_wide, is_single, is_sound
    Py_ssize_t n_lines, line_length, n_entries, n_chunks, n_outputs
    const double* coef  # For each output, the intercept and the slopes.
    double* eta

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


cdef bint multiply_lines(
    Compressed job, const index* starts, const index* places, const real* values,
    Py_ssize_t first, Py_ssize_t last,
) noexcept nogil:
    """Multiply for one output. Stop, and return False, at an index that is out of range."""
    cdef Py_ssize_t line, k, start, stop
    cdef const double* slopes = job.coef + 1
    cdef double total, factor
    for line in range(first, last):
        start, stop = starts[line], starts[line + 1]
        if not 0 <= start <= stop <= job.n_entries:
            return False
        if job.by_rows:
            total = job.coef[0]
            for k in range(start, stop):
                if <size_t>places[k] >= <size_t>job.line_length:
                    return False
                total += slopes[places[k]] * values[k]
            job.eta[line] = total
        else:
            factor = slopes[line]
            for k in range(start, stop):
                if <size_t>places[k] >= <size_t>job.line_length:
                    return False
                job.eta[places[k]] += factor * values[k]
    return True


cdef bint multiply_typed(
    Compressed job, const index* starts, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    cdef const index* places = <const index*>job.places
    if job.is_single:
        return multiply_lines(job, starts, places, <const float*>job.values, first, last)
    return multiply_lines(job, starts, places, <const double*>job.values, first, last)


cdef int multiply_chunk(void* context, Py_ssize_t task, int slot) except -1 nogil:
    cdef Compressed job = (<Compressed*>context)[0]
    cdef Py_ssize_t row, chunk = task // job.n_outputs, output = task % job.n_outputs
    cdef Py_ssize_t first = chunk * job.n_lines // job.n_chunks
    cdef Py_ssize_t last = (chunk + 1) * job.n_lines // job.n_chunks
    if job.by_rows:
        job.coef += output * (job.line_length + 1)
        job.eta += output * job.n_lines
    else:
        job.coef += output * (job.n_lines + 1)
        job.eta += task * job.line_length
        for row in range(job.line_length):
            job.eta[row] = 0 if chunk else job.coef[0]
    if not (
        multiply_typed(job, <const int64_t*>job.starts, first, last) if job.is_wide
        else multiply_typed(job, <const int32_t*>job.starts, first, last)
    ):
        (<Compressed*>context).is_sound = False
    return 0


cdef bint is_vector_of(array, int dtype, Py_ssize_t least) except -1:
    return (
        cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) == 1
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_SIZE(array) >= least
    )


def multiply_compressed(X, values, cnp.ndarray coef not None, int n_threads):
    """Return coef [1 X]' for an unchecked CSR or CSC array whose data is `values`.

    Return None unless its parts are sound and of the usual types.
    """
    cdef Compressed job
    starts, places = X.indptr, X.indices
    n_rows, n_columns = X.shape
    job.by_rows, job.is_sound = X.format == "csr", True
    job.n_lines, job.line_length = (n_rows, n_columns) if job.by_rows else (n_columns, n_rows)
    job.is_wide = is_vector_of(starts, cnp.NPY_INT64, 0)
    cdef int index_type = cnp.NPY_INT64 if job.is_wide else cnp.NPY_INT32
    if not (is_vector_of(starts, index_type, 1) and len(starts) == job.n_lines + 1):
        return None
    job.n_entries = starts[job.n_lines]
    job.is_single = is_vector_of(values, cnp.NPY_FLOAT32, job.n_entries)
    if starts[0] or not is_vector_of(places, index_type, job.n_entries) or not (
        job.is_single or is_vector_of(values, cnp.NPY_FLOAT64, job.n_entries)
    ):
        return None
    job.starts, job.places = cnp.PyArray_DATA(starts), cnp.PyArray_DATA(places)
    job.values, job.n_outputs = cnp.PyArray_DATA(values), len(coef)
    job.coef = doubles(coef, job.n_outputs * (n_columns + 1))
    job.n_chunks = max(min(job.n_entries // TASK_ENTRIES, job.n_lines), 1)
    if not job.by_rows:
        # Each chunk of columns has sums of its own, which must be worth adding up.
        job.n_chunks = min(job.n_chunks, MAX_PARTIAL_SUMS, job.n_entries // (4 * n_rows + 1) + 1)
        job.n_chunks = 1 if job.n_outputs > 1 else job.n_chunks - (job.n_chunks == 3)
    eta = np.empty((job.n_outputs if job.by_rows else job.n_outputs * job.n_chunks, n_rows))
    job.eta = doubles(eta, eta.size)
    n_threads = n_threads if job.n_entries > TASK_ENTRIES else 1
    with nogil:
        pool.run(multiply_chunk, &job, job.n_chunks * job.n_outputs, n_threads)
    if not job.is_sound:
        return None
    if len(eta) == job.n_outputs:
        return eta
    with np.errstate(all="ignore"):
        return eta.sum(axis=0, keepdims=True)


def plain_numbers(dict row not None, list names not None, frozenset types not None):
    """Return 1.0 and each named value as a float; or None unless all are exact and of `types`."""
    cdef list numbers = [1.0]
    for name in names:
        value = row[name]
        if type(value) is not float:
            if type(value) not in types:
                return None
            value = float(value)
        # Larger integers may have been rounded.
        if not fabs(value) < 2.0**53:
            return None
        numbers.append(value)
    return numbers


def sum_of_products(list factors not None, values):
    cdef double total = 0
    cdef tuple others = tuple(values)
    if len(others) != len(factors):
        raise ValueError("the lengths differ")
    for i in range(len(factors)):
        total += <double>factors[i] * <double>others[i]
    return total
