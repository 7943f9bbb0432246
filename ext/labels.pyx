"""Number a column's distinct labels. A null gets the code -1."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.stdlib cimport free
from libc.string cimport memcpy, memset

from oddsmith._kernels.arrays cimport data_of, doubles, resized

cnp.import_array()

include "string_table.pxi"

cdef enum:
    RECENT = 1024
    BLOCK = 1024


def number_fixed_strings(cnp.ndarray data not None, Py_ssize_t width, cnp.npy_intp n):
    """Return (codes, distinct bytes) of `n` strings that each fill `width` bytes."""
    cdef const uint8_t* text = <uint8_t*>data_of(data, cnp.NPY_UINT8, n * width)
    cdef cnp.ndarray codes = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef Strings strings = Strings()
    cdef Py_ssize_t row
    with nogil:
        for row in range(n):
            out[row] = code_of(&strings.table, text + row * width, width, text + n * width)
    return codes, strings.distinct()


def number_objects(values):
    """Return (codes, distinct values) of a sequence of hashable objects."""
    cdef cnp.npy_intp row, slot, n = len(values), size = n
    is_array = isinstance(values, cnp.ndarray) and values.dtype == object and values.ndim == 1
    cdef cnp.ndarray items = values if is_array else np.fromiter(values, object, n)
    cdef cnp.ndarray codes = cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef dict numbers = {}
    # A column usually repeats the very same objects, and their addresses spare the hashing.
    cdef PyObject* recent[RECENT]
    cdef int32_t recent_code[RECENT]
    memset(recent, 0, sizeof(recent))
    cdef PyObject* address
    cdef const char* data = cnp.PyArray_BYTES(items)
    cdef Py_ssize_t stride = items.strides[0]
    for row in range(n):
        memcpy(&address, data + row * stride, sizeof(address))
        address = address if address else <PyObject*>None
        slot = (<size_t>address >> 4) % RECENT
        if recent[slot] != address:
            item = <object>address
            code = numbers.get(item)
            if code is None:
                code = numbers[item] = len(numbers)
            recent[slot], recent_code[slot] = address, code
        out[row] = recent_code[slot]
    return codes, list(numbers)


def renumber(cnp.ndarray codes not None, cnp.ndarray new_codes not None, cnp.ndarray out not None):
    """Write `new_codes[c]` to `out`, which may be `codes`, for each code c; and keep -1."""
    cdef Py_ssize_t row, n = len(codes)
    cdef uint32_t n_levels = len(new_codes)
    cdef const int32_t* old = <int32_t*>data_of(codes, cnp.NPY_INT32, n)
    cdef const int32_t* given = <int32_t*>data_of(new_codes, cnp.NPY_INT32, n_levels)
    cdef int32_t* new = <int32_t*>data_of(out, cnp.NPY_INT32, n)
    cdef int32_t* table = <int32_t*>resized(NULL, (n_levels + 1) * sizeof(int32_t))
    memcpy(table, given, n_levels * sizeof(int32_t))
    table[n_levels] = -1
    cdef int32_t first = table[0], second = table[n_levels > 0]
    with nogil:
        if n_levels == 2:  # Choosing takes a quarter of the time of looking up.
            for row in range(n):
                new[row] = first if old[row] == 0 else second if old[row] == 1 else -1
        else:
            for row in range(n):
                new[row] = table[min(<uint32_t>old[row], n_levels)]
    free(table)
    return out


def sort_levels(cnp.ndarray codes not None, list values not None):
    """Return the distinct `values` in order, without None, and renumber `codes` to match."""
    cdef list levels = sorted({value for value in values if value is not None})
    if levels != values:
        rank = {level: code for code, level in enumerate(levels)}
        ranks = cnp.PyArray_FROM_OT([rank.get(value, -1) for value in values], cnp.NPY_INT32)
        renumber(codes, ranks, codes)
    return tuple(levels)


def used_levels(cnp.ndarray codes not None, cnp.npy_intp n_levels):
    """Mark the levels that some row has, or return None if all are."""
    cdef Py_ssize_t row, n = len(codes), n_unseen = n_levels
    cdef const int32_t* values = <int32_t*>data_of(codes, cnp.NPY_INT32, n)
    cdef cnp.ndarray marks = cnp.PyArray_ZEROS(1, &n_levels, cnp.NPY_BOOL, 0)
    cdef uint8_t* seen = <uint8_t*>cnp.PyArray_DATA(marks)
    with nogil:
        for row in range(n):
            if 0 <= values[row] < n_levels and not seen[values[row]]:
                seen[values[row]] = True
                n_unseen -= 1
                if not n_unseen:
                    break
    return marks if n_unseen else None


def count_pairs(
    cnp.ndarray rows not None, cnp.ndarray columns not None, weights, uint32_t n_rows,
    uint32_t n_columns,
):
    """Add up the weights, or count, for each pair of codes."""
    cdef Py_ssize_t i, start, count, n = len(rows), size = <Py_ssize_t>n_rows * n_columns
    cdef const uint32_t* row = <uint32_t*>data_of(rows, cnp.NPY_INT32, n)
    cdef const uint32_t* column = <uint32_t*>data_of(columns, cnp.NPY_INT32, n)
    cdef const double* w = doubles(weights, n)
    table = np.zeros((n_rows, n_columns))
    cdef double* totals = doubles(table, size)
    cdef uint32_t[BLOCK] cells
    cdef uint64_t packed
    cdef int strays = 0
    with nogil:
        for start from 0 <= start < n by BLOCK:
            count = min(n - start, <Py_ssize_t>BLOCK)
            for i in range(count):
                cells[i] = row[start + i] * n_columns + column[start + i]
                strays |= (row[start + i] >= n_rows) | (column[start + i] >= n_columns)
            if strays:
                break
            if w or size > 4:
                for i in range(count):
                    totals[cells[i]] += w[start + i] if w else 1
                continue
            # Four counts of 16 bits share a word, which is much quicker to add to than memory.
            packed = 0
            for i in range(count):
                packed += <uint64_t>1 << <uint64_t>(16 * cells[i])
            for i in range(size):
                totals[i] += packed >> 16 * i & 0xFFFF
    if strays:
        raise ValueError("a code has no level")
    return table
