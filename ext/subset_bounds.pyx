"""Branch and bound over the subsets of a least-squares model's terms.

Dropping a term never lowers the residual sum of squares, so a model bounds all of its submodels.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY
from libc.stdlib cimport free

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles, indices, resized

cnp.import_array()

cdef double TIE = 1 + 1e-6  # Models this close to a place are reported too, for the caller to rank.

cdef struct Node:
    Py_ssize_t terms, size, rank  # `terms` has a bit for each.
    double residual


@cython.final
cdef class Tree:
    """Finds the `n_best` models and the best of each size, by residual times `charge[rank]`.

    `gram` has been swept on the whole model. Each term has a span of its columns, and `needs` some
    other terms, as bits. The search prunes best with the strongest terms first. A rank counts only
    these terms' columns, and `charge` must not fall.
    """

    cdef Py_ssize_t n_terms, step, n_best, n_found, room
    cdef readonly Py_ssize_t n_scored
    cdef const Py_ssize_t* starts
    cdef const Py_ssize_t* needs
    cdef const double* charge
    cdef double* levels  # A matrix for each depth.
    cdef double* best_of_size
    cdef double* leaders  # The `n_best` least scores, rising.
    cdef Node* found
    cdef tuple owners

    def __init__(
        self, cnp.ndarray gram not None, list spans, list needs, list charge, Py_ssize_t n_best
    ):
        cdef Py_ssize_t i, j, size = len(gram), n_terms = len(spans)
        starts, columns = [0], []
        for span in spans:
            columns += span
            starts.append(len(columns))
        columns.append(size - 1)
        cdef Py_ssize_t step = len(columns), cells = (n_terms + 1) * step * step
        if n_terms > 62 or n_best < 1 or min(columns) < 0 or max(columns) >= size:
            raise ValueError("the terms do not match the matrix")
        self.n_terms, self.step, self.n_best = n_terms, step, n_best
        table, charges = np.array(starts + needs + columns, np.intp), np.array(charge)
        work = np.empty(cells + n_terms + 1 + n_best)
        self.owners = table, charges, work
        self.starts, self.charge = indices(table, 2 * n_terms + 1 + step), doubles(charges, step)
        self.needs, self.levels = self.starts + n_terms + 1, doubles(work, len(work))
        self.best_of_size = self.levels + cells
        self.leaders = self.best_of_size + n_terms + 1
        cdef const Py_ssize_t* ids = self.needs + n_terms
        cdef const double* swept = doubles(gram, size * size)
        # The first level is [[C, b], [b', residual]]: the inverse Gram matrix and the coefficients.
        for i in range(step):
            for j in range(step):
                self.levels[i * step + j] = swept[ids[i] * size + ids[j]] * (
                    -1 if max(i, j) < step - 1 else 1
                )
        for i in range(n_terms + 1 + n_best):
            self.best_of_size[i] = INFINITY

    def __dealloc__(self):
        free(self.found)

    def search(self, kept, list bits, double unit, Py_ssize_t rank):
        """List (terms, unit * residual, rank) for some models that include all those wanted.

        Their terms are `kept` plus each one's `bits`, and their ranks count from `rank`.
        """
        cdef Py_ssize_t i, t, last = self.step - 1
        cdef Node whole = Node(
            (<Py_ssize_t>1 << self.n_terms) - 1, self.n_terms, last,
            self.levels[last * self.step + last],
        )
        with nogil:
            visit(self, whole, 0, self.levels)
        models = []
        for i in range(self.n_found):
            terms = kept
            for t in range(self.n_terms):
                if self.found[i].terms >> t & 1:
                    terms |= bits[t]
            models.append((terms, unit * self.found[i].residual, rank + self.found[i].rank))
        return models


cdef inline double bar(Tree self, Py_ssize_t size) noexcept nogil:
    return TIE * max(self.best_of_size[size], self.leaders[self.n_best - 1])


cdef bint has_margins(Tree self, Py_ssize_t terms, Py_ssize_t count) noexcept nogil:
    """Whether those among the first `count` terms have all that they need."""
    cdef Py_ssize_t t
    for t in range(count):
        if terms >> t & 1 and self.needs[t] & ~terms:
            return False
    return True


cdef int record(Tree self, Node model) except -1 nogil:
    cdef double score = model.residual * self.charge[model.rank]
    cdef Py_ssize_t place = self.n_best - 1
    self.n_scored += 1
    if score > bar(self, model.size):
        return 0
    if self.n_found == self.room:
        self.found = <Node*>resized(self.found, (2 * self.room + 64) * sizeof(Node))
        self.room = 2 * self.room + 64
    self.found[self.n_found] = model
    self.n_found += 1
    self.best_of_size[model.size] = min(self.best_of_size[model.size], score)
    if score < self.leaders[place]:
        while place and self.leaders[place - 1] > score:
            self.leaders[place] = self.leaders[place - 1]
            place -= 1
        self.leaders[place] = score
    return pool.check_interrupt()


cdef bint may_place(Tree self, Node model, Py_ssize_t first) noexcept nogil:
    """Whether dropping terms from `first` on could give a model that is wanted."""
    cdef Py_ssize_t extra, size = model.size - (self.n_terms - first)
    cdef Py_ssize_t rank = model.rank - (self.step - 1 - self.starts[first])
    for extra in range(self.n_terms - first + 1):
        if model.residual * self.charge[rank + extra] <= bar(self, size + extra):
            return has_margins(self, model.terms, first)
    return False


cdef void drop(Tree self, Py_ssize_t term, const double* source, double* out) noexcept nogil:
    """Write the upper triangle, after the term's columns, for the model without it."""
    cdef Py_ssize_t c, i, j, step = self.step, last = self.step - 1
    cdef const double* pivot
    cdef double factor
    for c in range(self.starts[term], self.starts[term + 1]):
        pivot = source + c * step
        for i in range(c + 1, last):
            factor = pivot[i] / pivot[c]
            for j in range(i, step):
                out[i * step + j] = source[i * step + j] - factor * pivot[j]
        out[last * step + last] = source[last * step + last] + pivot[last] ** 2 / pivot[c]
        source = out


cdef int visit(Tree self, Node model, Py_ssize_t first, double* matrix) except -1 nogil:
    """Score a model, then each submodel that lacks only terms from `first` on."""
    cdef double* below = matrix + self.step * self.step
    cdef Py_ssize_t term
    cdef Node child
    if has_margins(self, model.terms, self.n_terms):
        record(self, model)
    if self.n_terms - first > 8:
        pool.check_interrupt()
    for term in range(self.n_terms - 1, first - 1, -1):
        drop(self, term, matrix, below)
        child = Node(
            model.terms & ~(<Py_ssize_t>1 << term), model.size - 1,
            model.rank - (self.starts[term + 1] - self.starts[term]),
            below[self.step * self.step - 1],
        )
        if may_place(self, child, term + 1):
            visit(self, child, term + 1, below)
    return 0
