# Part of design.pyx: a choice of a design's columns, as a design of its own.
from oddsmith._kernels.simd cimport prefetch_near

cdef enum:
    SHORT_COLUMN = 64  # Finding so few entries in memory costs more than reading them.


def picked(Design design not None, columns):
    """The short sparse columns are copied side by side. An intercept must stay first."""
    cdef Selection chosen = selection_of(design, columns)
    cdef Design result = Design.__new__(Design)
    cdef Py_ssize_t j, count, n_entries = 0, n_bounds = design.n_bands + 1
    if design.compressed.starts:
        raise ValueError("this design was to be read whole")
    result.n_rows, result.n_columns, result.owners = design.n_rows, chosen.count, [design]
    result.intercept = design.intercept and chosen.count > 0 and chosen.ids[0] == 0
    result.shifted, result.n_threads = design.shifted, design.n_threads
    result.n_bands, result.band_rows = design.n_bands, design.band_rows
    result.columns = <Column*>result.allocate(chosen.count * (sizeof(Column) + sizeof(j)))
    cdef Py_ssize_t* ids = <Py_ssize_t*>(result.columns + chosen.count)
    cdef int32_t* bands = <int32_t*>result.allocate(4 * chosen.count * n_bounds)
    cdef Column* column
    result.everything = Selection(ids, chosen.count)
    with nogil:
        for j in range(chosen.count):
            result.columns[j], ids[j] = design.columns[chosen.ids[j]], j
        for j in range(chosen.count):
            column = result.columns + j
            if column.rows:
                column.bands = <int32_t*>memcpy(bands + j * n_bounds, column.bands, 4 * n_bounds)
                count = column.bands[design.n_bands]
                n_entries += count if count <= SHORT_COLUMN else 0
                result.n_sparse += 1
    cdef double* values = <double*>result.allocate(12 * n_entries)
    cdef int32_t* rows = <int32_t*>(values + n_entries)
    with nogil:
        for j in range(chosen.count):
            column = result.columns + min(j + 16, chosen.count - 1)
            prefetch_near(column.rows)
            prefetch_near(column.values)
            column = result.columns + j
            if column.rows and column.bands[design.n_bands] <= SHORT_COLUMN:
                count = column.bands[design.n_bands]
                column.rows = <int32_t*>memcpy(rows, column.rows, 4 * count)
                if column.values:
                    column.values = memcpy(values, column.values, 8 * count)
                rows, values = rows + count, values + count
    return result
