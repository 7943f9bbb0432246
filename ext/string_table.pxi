# Part of labels.pyx and arrow.pyx: a hash table that numbers strings in order of appearance.
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memset

from oddsmith._kernels.arrays cimport resized

cdef extern from "always_inline.h":
    pass

cdef struct Entry:
    uint64_t head, tail  # See `key_of`.
    const uint8_t* text
    Py_ssize_t size
    int32_t code

cdef struct Table:
    Entry* entries
    int bits
    int32_t count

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
    return (
        key.head * 0x9E3779B97F4A7C15ULL + (key.tail + key.size) * 0xBF58476D1CE4E5B9ULL
    ) >> (64 - bits)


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


cdef inline int32_t known_code(
    Table table, const uint8_t* text, Py_ssize_t size, size_t widest
) noexcept nogil:
    """Look in one slot for a string of up to `widest` bytes, 8 or 16. Return -1 if it is absent.

    16 bytes must be readable. A loop that tries this first, on a copy of the table, keeps
    everything in registers.
    """
    cdef Entry key = key_of(text, size, text + 16)
    if widest == 8:
        key.tail = 0
    cdef const Entry* entry = table.entries + slot_of(key, table.bits)
    if (entry.head ^ key.head) | (entry.tail ^ key.tail if widest > 8 else 0) | (entry.size ^ size):
        return -1
    return entry.code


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
