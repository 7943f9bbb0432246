"""Products with codes, sparse arrays and single rows, where a `Design` would not repay its cost."""

import numpy as np

cimport numpy as cnp
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint32_t
from libc.stdlib cimport free

cimport oddsmith._kernels.compressed as compressed
cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport data_of, doubles, resized
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.design cimport SparseRows

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef enum:
    BAND = 1 << 15
    TASK_ENTRIES = 1 << 15

ctypedef fused index:
    int32_t
    int64_t

ctypedef fused real:
    double
    float

# A CSR or CSC array.
cdef struct Compressed:
    const void* starts
    const void* places
    const void* values
    bint by_rows, is_wide, is_single, is_sound
    Py_ssize_t n_rows, n_columns, n_entries, n_bands, n_outputs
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


cdef int multiply_rows(
    Compressed job, const index* starts, const real* values, Py_ssize_t first, Py_ssize_t last
) except -1 nogil:
    """Check a band, and give it the types that `SparseRows` has."""
    cdef Py_ssize_t i, start = starts[first], count = starts[last] - start, n_rows = last - first
    cdef bint is_sound = 0 <= start <= starts[last] <= job.n_entries
    cdef const index* places = <const index*>job.places + start
    cdef index low = 0, high = 0
    for i in range(first, last):
        is_sound &= starts[i] <= starts[i + 1]
    for i in range(count if is_sound else 0):
        low, high = min(low, places[i]), max(high, places[i])
    if not is_sound or low < 0 or high >= min(job.n_columns, INT32_MAX):
        return False
    cdef Py_ssize_t* ends = <Py_ssize_t*>resized(NULL, 8 * (n_rows + 1) + 12 * count)
    cdef double* widened = <double*>(ends + n_rows + 1)
    cdef int32_t* narrowed = <int32_t*>(widened + count)
    cdef SparseRows block = SparseRows(ends, narrowed, widened)
    for i in range(n_rows + 1):
        ends[i] = starts[first + i] - start
    for i in range(first, last):
        job.eta[i] = job.coef[0]
    if index is int32_t:
        block.columns = places
    else:
        for i in range(count):
            narrowed[i] = places[i]
    if real is double:
        block.values = values + start
    else:
        for i in range(count):
            widened[i] = values[start + i]
    compressed.multiply_compressed(block, 0, n_rows, job.coef + 1, job.eta + first)
    free(ends)
    return True


cdef bint multiply_columns(
    Compressed job, const index* starts, const real* values, Py_ssize_t first, Py_ssize_t last
) noexcept nogil:
    """Bands share out a column's entries, so in an unsorted one, some band meets a stray row."""
    cdef const index* places = <const index*>job.places
    cdef Py_ssize_t j, k, start, stop, low, high
    cdef double factor
    for k in range(first, last):
        job.eta[k] = job.coef[0]
    for j in range(job.n_columns):
        start, stop, factor = starts[j], starts[j + 1], job.coef[1 + j]
        if not 0 <= start <= stop <= job.n_entries:
            return False
        low = first_at_least(places, start, stop, first) if first else start
        high = first_at_least(places, start, stop, last) if last < job.n_rows else stop
        if low > high:
            return False
        for k in range(low, high):
            if <size_t>(places[k] - first) >= <size_t>(last - first):
                return False
            job.eta[places[k]] += factor * values[k]
    return True


cdef int multiply_typed(Compressed job, const index* starts, Py_ssize_t band) except -1 nogil:
    """Multiply one band of rows for one output. Return False at an index that is out of place."""
    cdef Py_ssize_t first = band * job.n_rows // job.n_bands
    cdef Py_ssize_t last = (band + 1) * job.n_rows // job.n_bands
    if job.by_rows and job.is_single:
        return multiply_rows(job, starts, <const float*>job.values, first, last)
    if job.by_rows:
        return multiply_rows(job, starts, <const double*>job.values, first, last)
    if job.is_single:
        return multiply_columns(job, starts, <const float*>job.values, first, last)
    return multiply_columns(job, starts, <const double*>job.values, first, last)


cdef int multiply_band(void* context, Py_ssize_t task, int slot) except -1 nogil:
    cdef Compressed job = (<Compressed*>context)[0]
    cdef Py_ssize_t band = task // job.n_outputs, output = task % job.n_outputs
    job.coef += output * (job.n_columns + 1)
    job.eta += output * job.n_rows
    if not (
        multiply_typed(job, <const int64_t*>job.starts, band) if job.is_wide
        else multiply_typed(job, <const int32_t*>job.starts, band)
    ):
        (<Compressed*>context).is_sound = False
    return 0


cdef bint is_vector_of(array, int dtype, Py_ssize_t least) except -1:
    return (
        cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) == 1
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_SIZE(array) >= least
    )


def multiply_unchecked(X, values, cnp.ndarray coef not None, int n_threads):
    """Return coef [1 X]' for an unchecked CSR or CSC array whose data is `values`.

    Return None unless its parts are sound and of the usual types.
    """
    cdef Compressed job
    starts, places = X.indptr, X.indices
    job.n_rows, job.n_columns = X.shape
    job.by_rows, job.is_sound = X.format == "csr", True
    cdef Py_ssize_t n_lines = job.n_rows if job.by_rows else job.n_columns
    job.is_wide = is_vector_of(starts, cnp.NPY_INT64, 0)
    cdef int index_type = cnp.NPY_INT64 if job.is_wide else cnp.NPY_INT32
    if not (is_vector_of(starts, index_type, 1) and len(starts) == n_lines + 1):
        return None
    job.n_entries = starts[n_lines]
    job.is_single = is_vector_of(values, cnp.NPY_FLOAT32, job.n_entries)
    if starts[0] or not is_vector_of(places, index_type, job.n_entries) or not (
        job.is_single or is_vector_of(values, cnp.NPY_FLOAT64, job.n_entries)
    ):
        return None
    job.starts, job.places = cnp.PyArray_DATA(starts), cnp.PyArray_DATA(places)
    job.values, job.n_outputs = cnp.PyArray_DATA(values), len(coef)
    job.coef = doubles(coef, job.n_outputs * (job.n_columns + 1))
    job.n_bands = min(job.n_entries // TASK_ENTRIES, job.n_rows)
    if not job.by_rows:
        # Each band searches each column, which long runs of entries must repay.
        job.n_bands = min(job.n_bands, job.n_entries // (128 * n_lines + 1), job.n_rows // BAND + 2)
    job.n_bands = max(job.n_bands - job.n_bands % 2, 1)
    eta = np.empty((job.n_outputs, job.n_rows))
    job.eta = doubles(eta, eta.size)
    n_threads = n_threads if job.n_entries > TASK_ENTRIES else 1
    with nogil:
        pool.run(multiply_band, &job, job.n_bands * job.n_outputs, n_threads)
    return eta if job.is_sound else None


def labels_by_sign(cnp.ndarray scores not None, cnp.ndarray labels not None):
    """Return `labels[1]` where a score is at least 0, and `labels[0]` elsewhere."""
    cdef Py_ssize_t i, n = len(scores)
    if labels.dtype.kind not in "biuf" or labels.itemsize != 8:
        return labels.take(scores >= 0)
    cdef const double* values = doubles(scores, n)
    cdef cnp.ndarray pair = labels.take([0, 1]), result = np.empty(n, labels.dtype)
    cdef const int64_t* words = <int64_t*>cnp.PyArray_DATA(pair)
    cdef int64_t low = words[0], high = words[1]
    cdef int64_t* out = <int64_t*>cnp.PyArray_DATA(result)
    with nogil:
        for i in range(n):
            out[i] = high if values[i] >= 0 else low
    return result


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
