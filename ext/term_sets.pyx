"""Sets of a model's terms. Each is an integer of any size, with a bit for each term."""

cimport numpy as cnp
from cpython.long cimport PyLong_AsUnsignedLongLongMask

from oddsmith._kernels.arrays cimport indices

cnp.import_array()

cdef extern from *:
    int trailing_zeros "__builtin_ctzll"(unsigned long long)


cpdef list members(terms):
    cdef list found = []
    cdef Py_ssize_t first = 0
    cdef unsigned long long word
    while terms > 0:
        word = PyLong_AsUnsignedLongLongMask(terms)
        while word:
            found.append(first + trailing_zeros(word))
            word &= word - 1
        terms, first = terms >> 64, first + 64
    return found


cdef class TermSets:
    """`needs[t]` holds the terms, all earlier, without which term t may not appear.

    Term t has the columns `spans[t]`, and every model has the terms `kept`.
    """

    cdef readonly tuple labels, spans
    cdef readonly list needs
    cdef readonly object everything
    cdef public object kept
    cdef str nothing

    def __init__(self, tuple labels, tuple spans, list needs, bint intercept):
        self.labels, self.spans, self.needs, self.kept = labels, spans, needs, 0
        self.everything, self.nothing = (<object>1 << len(labels)) - 1, "1" if intercept else "0"

    cpdef tuple names(self, terms):
        return tuple([self.labels[term] for term in members(terms)])

    def right_side(self, terms):
        return " + ".join(self.names(terms)) or self.nothing

    def columns(self, terms):
        cdef list found = [column for term in members(terms) for column in self.spans[term]]
        cdef cnp.npy_intp i, count = len(found)
        result = cnp.PyArray_EMPTY(1, &count, cnp.NPY_INTP, 0)
        cdef Py_ssize_t* out = indices(result, count)
        for i in range(count):
            out[i] = found[i]
        return result

    def droppable(self, terms):
        needed = self.kept
        for term in members(terms):
            needed |= self.needs[term]
        return members(terms & ~needed)

    def addable(self, terms):
        absent = self.everything & ~terms
        return [term for term in members(absent) if not self.needs[term] & absent]

    def all_models(self):
        models = [self.kept]
        for term in members(self.everything & ~self.kept):
            models += [terms | 1 << term for terms in models if not self.needs[term] & ~terms]
        return models
