# Rows with few distinct scores are added up by score in a hash table, which spares their sort.
from libc.math cimport NAN
from libc.stdint cimport uint16_t, uint64_t
from libc.string cimport memcpy, memset

from oddsmith._kernels.scored_rows cimport Rows, part_of, read_scores

cdef enum:
    MAX_DISTINCT = 512
    TALLY_ROWS = 2 * MAX_DISTINCT
    SLOT_BITS = 12
    TALLY_BLOCK = 64


cdef inline Py_ssize_t tally(Rows rows, double* scores, double* weights) noexcept nogil:
    """Write a negative and a positive row for each distinct score, and return their number.

    Give up, and return -1, at a NaN or once new scores keep coming.
    """
    cdef uint16_t[1 << SLOT_BITS] places
    cdef double[TALLY_BLOCK] block
    cdef Py_ssize_t i, start, place, count = 0
    cdef uint64_t slot
    cdef Rows part
    # An empty slot leads to the first row, whose score matches no other.
    memset(places, 0, sizeof(places))
    scores[0] = NAN
    for start from 0 <= start < rows.n by TALLY_BLOCK:
        part = part_of(rows, start, start + TALLY_BLOCK)
        if read_scores(part, block) or count > 100 + start:
            return -1
        for i in range(part.n):
            memcpy(&slot, &block[i], 8)
            slot = (slot ^ (slot >> 32)) * 0x9E3779B97F4A7C15ULL >> (64 - SLOT_BITS)
            place = places[slot]
            while scores[place] != block[i]:
                if place:
                    slot = (slot + 1) & ((1 << SLOT_BITS) - 1)
                    place = places[slot]
                elif count + 2 == TALLY_ROWS:
                    return -1
                else:
                    count += 2
                    place = places[slot] = count
                    scores[place] = scores[place + 1] = block[i]
                    weights[place] = weights[place + 1] = 0
            weights[place + (part.labels[i * part.step] != 0)] += (
                part.weights[i * part.step] if part.weights else 1
            )
    scores[0] = scores[1] = weights[0] = weights[1] = 0
    return count + 2
