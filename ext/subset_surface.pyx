"""Fit a support, and predict which neighbouring supports would do better."""

import math

import numpy as np

from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate, moments

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int64_t

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.compressed cimport first_at_least
from oddsmith._kernels.design cimport Selection, selection_of
from oddsmith._kernels.products cimport add_multiple, sum_of
from oddsmith._kernels.subset_scan cimport best_subsets
from oddsmith._kernels.support_fit cimport fit_support
from oddsmith._kernels.swap_search cimport explore, hessian_rows, solve_support

cnp.import_array()

cdef enum:
    BATCH = 24  # Rows of the Gram matrix that are fetched in one pass over the data.
    CACHE_VALUES = 1 << 24
    SHORTLIST = 24
    SCAN_SUBSETS = 25000

cdef double DISCOUNT = 0.8  # Allows for a quadratic model's error: near misses are refitted too.


cdef class Support:
    """Sorted columns of the design, with their fit. Unless `finite`, `value` is only approached."""


cdef Support unfitted(members):
    cdef Support support = Support.__new__(Support)
    support.columns, support.coef = np.empty(len(members), np.intp), np.zeros(len(members))
    cdef Py_ssize_t i
    cdef Py_ssize_t* ids = indices(support.columns, len(members))
    for i, column in enumerate(members):
        ids[i] = column
    support.value, support.finite = INFINITY, True
    return support


def side_by_side(list supports):
    """Return the columns that any support uses, and coefficients by support, output and column."""
    cdef Support support
    cdef Py_ssize_t i, at, size
    used = set()
    for support in supports:
        used.update(support.columns.tolist())
    cdef Py_ssize_t width = len(used)
    columns, table = unfitted(sorted(used)).columns, np.zeros((len(supports), 1, width))
    cdef const Py_ssize_t* ids = indices(columns, width)
    cdef double* row = doubles(table, len(supports) * width)
    cdef const Py_ssize_t* own
    cdef const double* coef
    for support in supports:
        size, at = len(support.columns), 0
        own, coef = indices(support.columns, size), doubles(support.coef, size)
        for i in range(size):
            at = first_at_least(<const int64_t*>ids, at, width, own[i])
            row[at] = coef[i]
        row += width
    return columns, table


cdef list smallest(cnp.ndarray values, Py_ssize_t count):
    """The places of the least finite values, least first."""
    cdef Py_ssize_t i, at, found = 0
    cdef const double* x = doubles(values, len(values))
    cdef double bar = INFINITY
    places = np.empty(count + 1, np.intp)
    cdef Py_ssize_t* best = indices(places, count + 1)
    for i in range(len(values) if count else 0):
        if x[i] < bar:
            at = found
            while at and x[best[at - 1]] > x[i]:
                best[at] = best[at - 1]
                at -= 1
            best[at], found = i, min(found + 1, count)
            if found == count:
                bar = x[best[count - 1]]
    return [best[i] for i in range(found)]


cdef Py_ssize_t scan_depth(Surface self) except -1:
    """The size up to which every subset is examined: any size, if there are few columns."""
    cdef Py_ssize_t size, n_columns = len(self.usable) - self.n_fixed, budget = SCAN_SUBSETS
    for size in range(1, n_columns + 1 if n_columns > self.few else 0):
        budget -= math.comb(n_columns, size)
        if budget < 0:
            return size - 1
    return n_columns


cdef list scan_usable(
    Surface self, cnp.ndarray hessian, cnp.ndarray pull, Py_ssize_t least, Py_ssize_t most
):
    """The best supports from `least` to `most` predictors. The ridge is added to `hessian`."""
    cdef Py_ssize_t i, count = len(self.usable)
    cdef const Py_ssize_t* ids = indices(self.usable, count)
    cdef const double* ridge = doubles(self.ridge, self.design.n_columns)
    cdef double* entries = doubles(hessian, count * count)
    for i in range(count):
        entries[i * count + i] += ridge[ids[i]]
    found = best_subsets(hessian, pull, self.n_fixed, self.n_fixed + least, self.n_fixed + most)
    return [[ids[i] for i in places] for places in found]


cdef list gram_rows(Surface self, cnp.ndarray columns):
    """Rows of the Gram matrix. Those of the likeliest next entrants are fetched along."""
    cdef list ids = columns.tolist()
    cdef list lacking = [j for j in ids if j not in self.rows]
    cdef Py_ssize_t width = self.design.n_columns
    if lacking and (width <= 4 * BATCH or len(lacking) == width):
        self.rows.update(enumerate(weighted_gram(self.design, self.weights)))
    elif lacking:
        if len(self.rows) > max(2 * len(ids) + BATCH, CACHE_VALUES // width):
            self.rows = {j: self.rows[j].copy() for j in ids if j in self.rows}
        leading = []
        if self.screened is not None:
            leading = smallest(self.screened.swap, 3) + smallest(self.screened.entry, 4 * BATCH)
        fetched = sorted({*lacking, *[j for j in leading if j not in self.rows][: BATCH - 1]})
        values = hessian_rows(self.design, self.weights, np.array(fetched, np.intp), None)
        self.rows.update(zip(fetched, values))
    return [self.rows[j] for j in ids]


cdef cnp.ndarray usable_gram(Surface self):
    cdef Py_ssize_t i, j, count = len(self.usable)
    result = np.empty((count, count))
    cdef const Py_ssize_t* ids = indices(self.usable, count)
    cdef double* entries = doubles(result, count * count)
    cdef const double* row
    for i, values in enumerate(gram_rows(self, self.usable)):
        row = doubles(values, self.design.n_columns)
        for j in range(count):
            entries[i * count + j] = row[ids[j]]
    return result


cdef Moves screen(Surface self, Support support, ridge, pull, bint at_zero):
    self.screened = explore(
        gram_rows(self, support.columns), support.columns, ridge, self.diagonal, pull,
        support.coef, at_zero, self.n_fixed, 1.0, self.design.n_threads,
    )
    self.screened.columns = self.everything
    return self.screened


cdef tuple derivatives(Surface self, Support support):
    """Return the rows' slopes, as one row, and their curvatures. The next fit overwrites both."""
    cdef Selection columns = selection_of(self.design, support.columns)
    cdef const double* coef = doubles(support.coef, columns.count)
    with nogil:
        self.likelihood.evaluate(columns, coef, NULL)
    return self.likelihood.arrays[1], self.likelihood.arrays[2, 0]


cdef class Surface:
    """A Gaussian `Objective` with a ridge, for which every prediction is exact."""

    def __init__(self, objective, double l2):
        self.design, self.likelihood = objective.design, objective.likelihood
        self.n_fixed, self.weights = self.design.intercept, self.likelihood.loss.row_weights
        self.ridge, self.rows = l2 * objective.table[:, 1], {}
        self.everything = np.arange(self.design.n_columns)
        self.usable = objective.kept
        self.null = unfitted(range(self.n_fixed))
        self.null.value = objective.null_loss
        if self.n_fixed:
            self.null.coef[0] = objective.start.item(0)
        counts = np.ones(self.design.n_rows) if self.weights is None else self.weights
        self.diagonal = np.zeros(self.design.n_columns)
        self.diagonal[self.usable] = moments(self.design, counts, self.usable)[1]
        self.tries, self.few, self.pull = 1, 18, -objective.null_gradient[0]

    cdef Support fit(self, members, Support near, double to_beat):
        cdef Support support = unfitted(members)
        support.value = self.null.value - solve_support(
            gram_rows(self, support.columns), support.columns, self.ridge, self.pull, support.coef
        )
        return support

    cpdef Support polish(self, Support support, double to_beat=INFINITY):
        """Fit from the data themselves, which keep digits that their Gram matrix loses."""
        cdef Support result = Support.__new__(Support)
        if len(support.columns) == self.n_fixed:
            return self.null
        result.columns, result.coef = support.columns, support.coef.copy()
        result.value, result.finite = fit_support(
            self.likelihood, result.columns, self.ridge[result.columns], result.coef, to_beat
        )
        return result

    cdef Moves moves(self, Support support):
        return screen(self, support, self.ridge, self.pull, True)

    cdef tuple scan(self, Py_ssize_t max_size):
        """Return the best support of each small size, and the size up to which that is known."""
        cdef Py_ssize_t depth = scan_depth(self)
        # The search's first step finds the best single column, without the whole Gram matrix.
        if depth <= 1 or len(self.usable) > 128 or not max_size:
            return [], min(max_size, 1)
        depth = min(depth, max_size)
        hessian = usable_gram(self)
        return scan_usable(self, hessian, self.pull.take(self.usable), 1, depth), depth

    cdef list distant(self, Support support):
        """Promising supports of the same size that are more than one swap away."""
        return []

    cdef tuple ranked_alone(self, Support support, Py_ssize_t count):
        """The strongest outsiders and the members, weakest first, if no other coefficient moves."""
        cdef Py_ssize_t j, width = self.design.n_columns, size = len(support.columns)
        slopes, curvature = derivatives(self, support)
        sums = moments(self.design, np.concatenate([curvature[None], slopes]))
        gains, costs = np.empty(width), np.empty(size)
        cdef const double* pull = doubles(sums, 3 * width) + width
        cdef const double* squares = pull + width
        cdef const double* ridge = doubles(self.ridge, width)
        cdef const double* usable = doubles(self.diagonal, width)
        cdef const double* coef = doubles(support.coef, size)
        cdef const Py_ssize_t* ids = indices(support.columns, size)
        cdef double* gain = doubles(gains, width)
        cdef double* cost = doubles(costs, size)
        for j in range(width):
            gain[j] = -pull[j] * pull[j] / (squares[j] + ridge[j])
            if not (usable[j] and isfinite(gain[j])):
                gain[j] = INFINITY
        for j in range(size):
            gain[ids[j]] = cost[j] = INFINITY
            if j >= self.n_fixed:
                cost[j] = (squares[ids[j]] + ridge[ids[j]]) * coef[j] * coef[j]
        return smallest(gains, count), [ids[j] for j in smallest(costs, size)]


cdef class CurvedSurface(Surface):
    """Any other loss. Its quadratic model at a fit proposes moves, and refitting judges them."""

    cdef Support modelled
    cdef Moves modelled_moves
    cdef cnp.ndarray hessian  # Of the usable columns, if they are few enough to scan.

    def __init__(self, objective, double l2):
        super().__init__(objective, l2)
        self.tries, self.few = 4, 16

    cdef Support fit(self, members, Support near, double to_beat):
        cdef Support start = unfitted(members)
        cdef Py_ssize_t i, at = 0, size = len(members), known = len(near.columns)
        cdef const Py_ssize_t* ids = indices(start.columns, size)
        cdef const Py_ssize_t* known_ids = indices(near.columns, known)
        cdef double* coef = doubles(start.coef, size)
        cdef const double* known_coef = doubles(near.coef, known)
        for i in range(size):
            while at < known and known_ids[at] < ids[i]:
                at += 1
            if at < known and known_ids[at] == ids[i]:
                coef[i] = known_coef[at]
        return self.polish(start, to_beat)

    cdef Moves moves(self, Support support):
        cdef double mean
        cdef Moves rough
        if self.modelled is support:
            return self.modelled_moves
        members, columns = support.columns, self.usable
        slopes, curvature = derivatives(self, support)
        self.pull, self.hessian = -correlate(self.design, slopes)[0], None
        if len(columns) > len(members) + 2 * SHORTLIST:
            # With every row at the mean curvature, the cached Gram rows can screen all columns.
            mean = sum_of(self.likelihood.rows.curvature, self.design.n_rows)
            mean /= self.likelihood.loss.total_weight
            rough = screen(self, support, self.ridge / mean, self.pull / mean, False)
            leading = smallest(rough.entry, SHORTLIST) + smallest(rough.swap, SHORTLIST)
            columns = np.array(sorted({*leading, *members.tolist()}), np.intp)
        places = columns.searchsorted(members)
        if len(self.usable) <= 2 * SHORTLIST and (
            1 < len(members) - self.n_fixed <= scan_depth(self)
        ):
            self.hessian = weighted_gram(self.design, curvature, columns)
            rows, squares = self.hessian.take(places, 0), self.hessian.diagonal().copy()
        else:
            rows = hessian_rows(self.design, curvature, members, columns)
            squares = moments(self.design, curvature, columns)[1]
        self.modelled, self.modelled_moves = support, explore(
            [rows[i] for i in range(len(rows))], places, self.ridge[columns], squares,
            self.pull[columns], support.coef, False, self.n_fixed, DISCOUNT, 1,
        )
        self.modelled_moves.columns = columns
        return self.modelled_moves

    cdef tuple scan(self, Py_ssize_t max_size):
        return [], 0

    cdef list distant(self, Support support):
        """Scan the support's quadratic model."""
        cdef Py_ssize_t size = len(support.columns) - self.n_fixed
        self.moves(support)
        if self.hessian is None:
            return []
        cdef Py_ssize_t i, at, count = len(self.usable), n_members = size + self.n_fixed
        cdef const Py_ssize_t* usable = indices(self.usable, count)
        cdef const Py_ssize_t* members = indices(support.columns, n_members)
        cdef const double* coef = doubles(support.coef, n_members)
        cdef const double* hessian = doubles(self.hessian, count * count)
        at_zero = self.pull[self.usable]
        for i in range(n_members):
            at = first_at_least(<const int64_t*>usable, 0, count, members[i])
            add_multiple(doubles(at_zero, count), coef[i], hessian + at * count, count)
        return scan_usable(self, self.hessian.copy(), at_zero, size, size)
