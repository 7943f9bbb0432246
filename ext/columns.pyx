"""Single passes over a column of input: its range, its two labels, its distinct strings."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from oddsmith._kernels.arrays cimport data_of, doubles, resized

cnp.import_array()

ctypedef fused number:
    double
    float
    int64_t
    int32_t
    int8_t


def all_at_least(cnp.ndarray values not None, double floor):
    """Say whether every float64 value is finite and no less than `floor`."""
    cdef Py_ssize_t i, n = cnp.PyArray_SIZE(values), n_good = 0
    cdef const double* x = doubles(values, n)
    with nogil:
        for i in range(n):
            n_good += (x[i] >= floor) & (x[i] < INFINITY) & (x[i] > -INFINITY)
    return n_good == n


cdef object split(const number* y, cnp.npy_intp n):
    cdef cnp.ndarray mask = cnp.PyArray_EMPTY(1, &n, cnp.NPY_BOOL, 0)
    cdef uint8_t* is_high = <uint8_t*>cnp.PyArray_DATA(mask)
    cdef number low = y[0], high = y[0]
    cdef Py_ssize_t i
    cdef uint8_t is_other = 0
    with nogil:
        for i in range(n):
            if y[i] != low:
                low, high = min(low, y[i]), max(low, y[i])
                break
        for i in range(n):
            is_high[i] = y[i] == high
            is_other |= (y[i] != high) & (y[i] != low)
    if is_other or not -INFINITY < <double>low or not <double>high < INFINITY or low == high:
        return None
    return mask, (low, high)


def split_two_values(cnp.ndarray y not None):
    """Return (mask of the larger value, (smaller, larger)) if `y` has exactly two finite values.

    Otherwise, or for an unusual dtype, return None.
    """
    cdef int dtype = cnp.PyArray_TYPE(y)
    cdef Py_ssize_t n = cnp.PyArray_SIZE(y)
    if n == 0 or not cnp.PyArray_ISNOTSWAPPED(y):
        return None
    if not cnp.PyArray_ISCARRAY_RO(y):
        y = y.copy()
    cdef void* data = cnp.PyArray_DATA(y)
    if dtype == cnp.NPY_FLOAT64:
        return split(<double*>data, n)
    if dtype == cnp.NPY_FLOAT32:
        return split(<float*>data, n)
    if cnp.PyArray_EquivTypenums(dtype, cnp.NPY_INT64):
        return split(<int64_t*>data, n)
    if dtype == cnp.NPY_INT32:
        return split(<int32_t*>data, n)
    if dtype == cnp.NPY_INT8:
        return split(<int8_t*>data, n)
    return None


cdef struct Strings:
    const uint8_t* data
    Py_ssize_t n_bytes
    # String i lies between offsets i and i + 1 or, without offsets, has a fixed width.
    const int64_t* offsets
    Py_ssize_t width

cdef struct Entry:
    uint64_t hash
    Py_ssize_t start
    Py_ssize_t size
    Py_ssize_t row
    int32_t code

cdef struct Table:
    Entry* entries
    int bits
    int32_t count


cdef inline uint64_t hash_of(Strings* strings, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """Among strings of one size up to 8 bytes, no two have the same hash."""
    cdef uint64_t word, state = size
    cdef Py_ssize_t at = start, stop = start + size
    while at < stop:
        if at + 8 <= strings.n_bytes:
            memcpy(&word, strings.data + at, 8)
        else:
            word = 0
            memcpy(&word, strings.data + at, stop - at)
        # Little-endian: this shifts out the bytes that belong to the next string.
        word <<= 8 * max(at + 8 - stop, 0)
        state ^= word
        state = (state ^ (state >> 32)) * 0x9E3779B97F4A7C15ULL
        at += 8
    return (state ^ (state >> 29)) * 0xBF58476D1CE4E5B9ULL


cdef int grow(Table* table) except -1 nogil:
    cdef Py_ssize_t i, slot, n_old = (<Py_ssize_t>1 << table.bits) if table.entries else 0
    cdef int bits = table.bits + 1
    cdef Py_ssize_t n_slots = <Py_ssize_t>1 << bits
    cdef Entry* entries = <Entry*>resized(NULL, n_slots * sizeof(Entry))
    memset(entries, -1, n_slots * sizeof(Entry))
    for i in range(n_old):
        if table.entries[i].code >= 0:
            slot = table.entries[i].hash >> (64 - bits)
            while entries[slot].code >= 0:
                slot = (slot + 1) & (n_slots - 1)
            entries[slot] = table.entries[i]
    free(table.entries)
    table.entries, table.bits = entries, bits
    return 0


cdef int encode(Strings* strings, Py_ssize_t n, Table* table, int32_t* codes) except -1 nogil:
    cdef Py_ssize_t row, slot, start, size = strings.width
    cdef uint64_t hash
    cdef Entry* entry
    grow(table)
    for row in range(n):
        start = row * size
        if strings.offsets:
            start = strings.offsets[row]
            size = strings.offsets[row + 1] - start
        if not (0 <= start <= strings.n_bytes and 0 <= size <= strings.n_bytes - start):
            with gil:
                raise ValueError(f"the text in row {row} lies outside its buffer")
        hash = hash_of(strings, start, size)
        slot = hash >> (64 - table.bits)
        entry = table.entries + slot
        while entry.code >= 0 and not (
            entry.hash == hash and entry.size == size
            and (size <= 8 or memcmp(strings.data + entry.start, strings.data + start, size) == 0)
        ):
            slot = (slot + 1) & ((<Py_ssize_t>1 << table.bits) - 1)
            entry = table.entries + slot
        if entry.code >= 0:
            codes[row] = entry.code
            continue
        entry[0] = Entry(hash, start, size, row, table.count)
        codes[row] = table.count
        table.count += 1
        # A small table is kept nearly empty, since a collision costs a mispredicted branch.
        if (<Py_ssize_t>table.count << (3 if table.bits < 14 else 1)) >> table.bits:
            grow(table)
    return 0


def number_strings(
    cnp.ndarray data not None, cnp.ndarray offsets, Py_ssize_t width, cnp.npy_intp n
):
    """Number `n` byte strings in order of appearance; return (codes, each code's first row)."""
    cdef Py_ssize_t i, n_bytes = cnp.PyArray_SIZE(data)
    cdef Strings strings = Strings(
        <uint8_t*>data_of(data, cnp.NPY_UINT8, n_bytes),
        n_bytes,
        <int64_t*>data_of(offsets, cnp.NPY_INT64, n + 1),
        width,
    )
    cdef cnp.ndarray first_rows, codes = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef Table table = Table(NULL, 7, 0)
    cdef cnp.npy_intp count
    try:
        with nogil:
            encode(&strings, n, &table, out)
        count = table.count
        first_rows = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
        for i in range(<Py_ssize_t>1 << table.bits):
            if table.entries[i].code >= 0:
                (<Py_ssize_t*>cnp.PyArray_DATA(first_rows))[table.entries[i].code] = (
                    table.entries[i].row
                )
    finally:
        free(table.entries)
    return codes, first_rows
