"""Number a column's distinct labels in order of appearance. A null gets the code -1."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from oddsmith._kernels.arrays cimport data_of, resized

cnp.import_array()

cdef extern from "always_inline.h":
    pass

# Arrow's C interface, which every frame library speaks without a copy.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags, n_children
    void* children
    void* dictionary
    void (*release)(ArrowSchema*) noexcept
    void* private_data

cdef struct ArrowArray:
    int64_t length, null_count, offset, n_buffers, n_children
    const uint8_t** buffers
    void* children
    void* dictionary
    void (*release)(ArrowArray*) noexcept
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept

# A string of up to 12 bytes lies in place of the last three fields.
cdef struct View:
    int32_t size, prefix, buffer, start

ctypedef fused position:
    int32_t
    int64_t

cdef struct Entry:
    uint64_t head, tail  # See `key_of`.
    const uint8_t* text
    Py_ssize_t size
    int32_t code

cdef struct Table:
    Entry* entries
    int bits
    int32_t count

cdef enum:
    RECENT = 1024

# Little-endian: by a string's size, which bytes of its first two words are its own.
cdef uint64_t[17] FIRST_BYTES = [int.from_bytes(b"\xff" * min(size, 8)) for size in range(17)]
cdef uint64_t[17] LATER_BYTES = [int.from_bytes(b"\xff" * (size - 8)) for size in range(17)]


cdef inline Entry key_of(const uint8_t* text, Py_ssize_t size, const uint8_t* limit) noexcept nogil:
    """Up to 16 bytes, `head` and `tail` hold the string itself. Beyond, `head` is a hash."""
    cdef Entry key = Entry(0, 0, text, size, 0)
    cdef uint64_t word
    cdef Py_ssize_t at
    if size > 16:
        for at in range(0, size - 8, 8):
            memcpy(&word, text + at, 8)
            key.head = (key.head ^ word ^ ((key.head ^ word) >> 32)) * 0x9E3779B97F4A7C15ULL
        memcpy(&key.tail, text + size - 8, 8)
    elif limit - text >= 16:
        # Masks spare a branch on the size, which would be mispredicted.
        memcpy(&word, text, 8)
        key.head = word & FIRST_BYTES[size]
        memcpy(&word, text + 8, 8)
        key.tail = word & LATER_BYTES[size]
    else:
        for at in range(size):
            word = <uint64_t>text[at] << 8 * (at % 8)
            key.head, key.tail = key.head | word * (at < 8), key.tail | word * (at >= 8)
    return key


cdef inline Py_ssize_t slot_of(Entry key, int bits) noexcept nogil:
    cdef uint64_t state = (key.head + key.size) * 0x9E3779B97F4A7C15ULL + key.tail
    return ((state ^ (state >> 32)) * 0xBF58476D1CE4E5B9ULL) >> (64 - bits)


cdef int grow(Table* table) except -1 nogil:
    cdef Py_ssize_t i, slot, n_old = (<Py_ssize_t>1 << table.bits) if table.entries else 0
    cdef int bits = table.bits + 1
    cdef Py_ssize_t n_slots = <Py_ssize_t>1 << bits
    cdef Entry* entries = <Entry*>resized(NULL, n_slots * sizeof(Entry))
    memset(entries, -1, n_slots * sizeof(Entry))
    for i in range(n_old):
        if table.entries[i].code >= 0:
            slot = slot_of(table.entries[i], bits)
            while entries[slot].code >= 0:
                slot = (slot + 1) & (n_slots - 1)
            entries[slot] = table.entries[i]
    free(table.entries)
    table.entries, table.bits = entries, bits
    return 0


cdef inline int32_t code_of(
    Table* table, const uint8_t* text, Py_ssize_t size, const uint8_t* limit
) except -1 nogil:
    """Find or add a string, which must outlive the table. Memory up to `limit` can be read."""
    cdef Entry key = key_of(text, size, limit)
    cdef Py_ssize_t slot = slot_of(key, table.bits)
    cdef Entry* entry = table.entries + slot
    while entry.code >= 0:
        if entry.head == key.head and entry.tail == key.tail and entry.size == size:
            if size <= 16 or memcmp(entry.text, text, size) == 0:
                return entry.code
        slot = (slot + 1) & ((<Py_ssize_t>1 << table.bits) - 1)
        entry = table.entries + slot
    entry[0] = Entry(key.head, key.tail, text, size, table.count)
    table.count += 1
    # A small table is kept nearly empty, since a collision costs a mispredicted branch.
    if (<Py_ssize_t>table.count << (3 if table.bits < 14 else 1)) >> table.bits:
        grow(table)
    return table.count - 1


cdef class Strings:
    """The owner of a table."""

    cdef Table table

    def __cinit__(self):
        self.table.bits = 6
        grow(&self.table)

    def __dealloc__(self):
        free(self.table.entries)

    cdef list distinct(self):
        cdef list found = [None] * self.table.count
        cdef Entry entry
        for entry in self.table.entries[:<Py_ssize_t>1 << self.table.bits]:
            if entry.code >= 0:
                found[entry.code] = (<const char*>entry.text)[:entry.size]
        return found


cdef class Chunk:
    """The owner of an Arrow array."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release:
            self.array.release(&self.array)


cdef inline bint is_null(const ArrowArray* array, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t bit = array.offset + row
    return array.null_count and array.buffers[0] and not (
        array.buffers[0][bit >> 3] >> (bit & 7)) & 1


cdef int refuse_buffer() except -1 with gil:
    raise ValueError("the Arrow array is damaged: some text lies outside its buffer")


cdef int encode_packed(
    ArrowArray array, const position* ends, Table* table, int32_t* codes
) except -1 nogil:
    cdef const uint8_t* data = array.buffers[2]
    cdef Py_ssize_t row, last = ends[array.length]
    for row in range(array.length):
        if is_null(&array, row):
            codes[row] = -1
        elif 0 <= ends[row] <= ends[row + 1] <= last:
            codes[row] = code_of(table, data + ends[row], ends[row + 1] - ends[row], data + last)
        else:
            refuse_buffer()
    return 0


cdef int encode_views(ArrowArray array, Table* table, int32_t* codes) except -1 nogil:
    cdef const View* view = <const View*>array.buffers[1] + array.offset
    cdef const int64_t* sizes = <const int64_t*>array.buffers[array.n_buffers - 1]
    cdef const uint8_t* end = <const uint8_t*>(view + array.length)
    cdef const uint8_t* text
    cdef Py_ssize_t row
    for row in range(array.length):
        if is_null(&array, row):
            codes[row] = -1
        elif 0 <= view.size <= 12:
            text = <const uint8_t*>view + 4
            codes[row] = code_of(table, text, view.size, end)
        elif (view.size > 0 and 0 <= view.buffer < array.n_buffers - 3
              and 0 <= view.start <= sizes[view.buffer] - view.size):
            text = array.buffers[2 + view.buffer] + view.start
            codes[row] = code_of(table, text, view.size, text - view.start + sizes[view.buffer])
        else:
            refuse_buffer()
        view += 1
    return 0


def number_arrow_strings(column):
    """Return (codes, distinct values) of text or bytes that has `__arrow_c_stream__`."""
    capsule = column.__arrow_c_stream__()
    cdef ArrowArrayStream* stream = <ArrowArrayStream*>PyCapsule_GetPointer(
        capsule, "arrow_array_stream")
    cdef ArrowSchema schema
    if stream.get_schema(stream, &schema):
        raise ValueError("the column's Arrow type cannot be read")
    cdef bytes kind = schema.format
    schema.release(&schema)
    if kind not in (b"u", b"U", b"vu", b"z", b"Z", b"vz"):
        raise TypeError(f"the Arrow format {kind!r} is not text")

    cdef Chunk chunk
    cdef cnp.npy_intp n = 0
    chunks = []
    while True:
        chunk = Chunk()
        if stream.get_next(stream, &chunk.array):
            raise ValueError("the column's Arrow data cannot be read")
        if not chunk.array.release:
            break
        if chunk.array.length:
            chunks.append(chunk)
            n += chunk.array.length

    cdef cnp.ndarray codes = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef Strings strings = Strings()
    cdef bint has_views = len(kind) == 2, is_large = kind.isupper()
    cdef ArrowArray array
    for chunk in chunks:
        array = chunk.array
        with nogil:
            if has_views:
                encode_views(array, &strings.table, out)
            elif is_large:
                encode_packed(array, <int64_t*>array.buffers[1] + array.offset, &strings.table, out)
            else:
                encode_packed(array, <int32_t*>array.buffers[1] + array.offset, &strings.table, out)
        out += array.length
    values = strings.distinct()
    return codes, [value.decode() for value in values] if b"u" in kind.lower() else values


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
    cdef cnp.npy_intp row, slot, n = len(values)
    is_array = isinstance(values, cnp.ndarray) and values.dtype == object and values.ndim == 1
    cdef cnp.ndarray items = values if is_array else np.fromiter(values, object, n)
    cdef cnp.ndarray codes = cnp.PyArray_EMPTY(1, &n, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(codes)
    cdef dict numbers = {}
    # A column usually repeats the very same objects, and their addresses spare the hashing.
    cdef PyObject* recent[RECENT]
    cdef int32_t recent_code[RECENT]
    memset(recent, 0, sizeof(recent))
    for row in range(n):
        item = cnp.PyArray_GETITEM(items, cnp.PyArray_GETPTR1(items, row))
        slot = (<size_t><PyObject*>item >> 4) % RECENT
        if recent[slot] != <PyObject*>item:
            code = numbers.get(item)
            if code is None:
                code = numbers[item] = len(numbers)
            recent[slot], recent_code[slot] = <PyObject*>item, code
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
    with nogil:
        for row in range(n):
            new[row] = table[min(<uint32_t>old[row], n_levels)]
    free(table)
    return out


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
