# Part of design.pyx: describe each kind of block as columns.
import numpy as np

from libc.stdint cimport int32_t

from oddsmith._kernels.arrays cimport data_of
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.storage cimport entry

from oddsmith._kernels.transpose import by_rows

cdef int32_t[1] NO_ROWS


cdef int check_room(Design design, Py_ssize_t first, Py_ssize_t n_rows, Py_ssize_t count) except -1:
    if n_rows != design.n_rows or count < 0 or first + count > design.n_columns:
        raise ValueError("the blocks do not add up to the matrix")
    return 0


cdef int check_sparse_rows(Design design) except -1:
    if design.n_rows >= 2**31:
        raise ValueError("sparse and categorical columns are limited to 2,147,483,647 rows")
    return 0


cdef Py_ssize_t add_dense(Design design, cnp.ndarray block, Py_ssize_t first) except -1:
    cdef int dtype = cnp.PyArray_TYPE(block)
    if not (block.ndim == 2 and dtype in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
            and cnp.PyArray_ISBEHAVED_RO(block)):
        raise ValueError("a dense block must be a 2-D array of native, aligned floats")
    check_room(design, first, block.shape[0], block.shape[1])
    cdef Py_ssize_t j, stride = block.strides[0] // cnp.PyArray_ITEMSIZE(block)
    cdef Column* column
    for j in range(block.shape[1]):
        column = &design.columns[first + j]
        column.values = cnp.PyArray_BYTES(block) + j * block.strides[1]
        column.stride, column.single = stride, dtype == cnp.NPY_FLOAT32
        column.ready = stride == 1 and not column.single
    return block.shape[1]


cdef Py_ssize_t add_sparse(
    Design design, Py_ssize_t first, Py_ssize_t count, const Py_ssize_t* starts,
    const int32_t* rows, const double* values, double densest,
) except -1:
    cdef Py_ssize_t j, k, size
    cdef Column* column
    cdef double* dense
    check_sparse_rows(design)
    for j in range(count):
        column, size = &design.columns[first + j], starts[j + 1] - starts[j]
        column.rows = rows + starts[j] if size else <const int32_t*>NO_ROWS
        column.values = values + starts[j] if values else NULL
        if size <= densest * design.n_rows:
            column.stride = size  # Until `index_bands` has read it.
            design.n_sparse += 1
            continue
        dense = <double*>design.allocate(design.n_rows * sizeof(double))
        with nogil:
            memset(dense, 0, design.n_rows * sizeof(double))
            for k in range(size):
                dense[column.rows[k]] = entry(column, k)
        column.values, column.rows, column.stride, column.ready = dense, NULL, 1, True
    return count


cdef Py_ssize_t add_compressed(Design design, block, Py_ssize_t first) except -1:
    cdef Py_ssize_t count = block.shape[1], size = len(block.data)
    check_room(design, first, block.shape[0], count)
    starts = block.indptr.astype(np.intp, copy=False)
    rows = block.indices.astype(np.int32, copy=False)
    design.owners += rows, block.data
    # Beyond two thirds full, the dense copy is also the smaller one.
    return add_sparse(
        design, first, count, indices(starts, count + 1),
        <int32_t*>data_of(rows, cnp.NPY_INT32, size), doubles(block.data, size), 2.0 / 3,
    )


cdef Py_ssize_t add_sparse_rows(Design design, block, Py_ssize_t first) except -1:
    cdef Py_ssize_t j, count = block.shape[1], size = len(block.data)
    check_room(design, first, block.shape[0], count)
    if block.format == "csc":
        check_sparse_rows(design)
        starts, columns, values = by_rows(block, design.n_threads)
    else:
        starts, values = block.indptr.astype(np.intp, copy=False), block.data
        columns = block.indices.astype(np.int32, copy=False)
    design.owners += starts, columns, values
    design.compressed = SparseRows(
        indices(starts, design.n_rows + 1), <int32_t*>data_of(columns, cnp.NPY_INT32, size),
        doubles(values, size),
    )
    design.n_sparse = count
    for j in range(first, first + count):
        design.columns[j].rows = NO_ROWS
    return count


cdef Py_ssize_t add_codes(Design design, block, Py_ssize_t first) except -1:
    """Sort the rows by level, which turns every product into a sum over each level's rows."""
    cdef Py_ssize_t i, at, count = block.n_columns, n_rows = design.n_rows
    check_room(design, first, len(block.codes), count)
    cdef const int32_t* codes = <int32_t*>data_of(block.codes, cnp.NPY_INT32, n_rows)
    cdef const double* values = doubles(block.values, n_rows)
    # The few levels that hold an eighth of the rows are read faster as dense columns.
    cdef double densest = 1.0 / 8
    if count <= FEW_LEVELS and not values:
        return add_few_levels(design, codes, first, count, densest)
    cdef int32_t* rows = <int32_t*>design.allocate(n_rows * sizeof(int32_t))
    cdef double* ordered = <double*>design.allocate(n_rows * sizeof(double)) if values else NULL
    # Code -1 is sorted like a level, before the others, so that the loops do not branch.
    counts = np.zeros(count + 3, np.intp)
    cdef Py_ssize_t* starts = indices(counts, count + 3) + 1
    with nogil:
        for i in range(n_rows):
            if not -1 <= codes[i] < count:
                with gil:
                    raise ValueError(f"code {codes[i]} is out of range")
            starts[codes[i] + 2] += 1
        for i in range(count + 1):
            starts[i + 1] += starts[i]
        for i in range(n_rows):
            at = starts[codes[i] + 1]
            starts[codes[i] + 1] = at + 1
            rows[at] = i
            if values:
                ordered[at] = values[i]
    return add_sparse(design, first, count, starts, rows, ordered, densest)


cdef int index_bands(Design design) except -1:
    """Cut the rows into bands: at best 96 entries of a typical column, but enough to share out."""
    cdef Py_ssize_t j, band, low, high, entries = 0
    cdef Column* column
    for j in range(design.n_columns):
        entries += design.columns[j].stride if design.columns[j].rows else 0
    cdef Py_ssize_t typical = entries // design.n_sparse
    cdef Py_ssize_t n_bands = max(typical // 96, min(typical // 16, 8))
    n_bands = max(min(n_bands, design.n_rows // 4096), 1)
    design.band_rows = max((design.n_rows + 8 * n_bands - 1) // (8 * n_bands) * 8, 8)
    design.n_bands = n_bands = max((design.n_rows + design.band_rows - 1) // design.band_rows, 1)
    cdef int32_t* bands = <int32_t*>design.allocate(design.n_sparse * (n_bands + 1) * 4)
    with nogil:
        for j in range(design.n_columns):
            column = &design.columns[j]
            if not column.rows:
                continue
            bands[0], bands[n_bands] = 0, column.stride
            for band in range(1, n_bands):
                low = bands[band - 1]
                high = min(column.stride, low + design.band_rows)
                bands[band] = first_at_least(column.rows, low, high, band * design.band_rows)
            column.bands = bands
            bands += n_bands + 1
    return 0
