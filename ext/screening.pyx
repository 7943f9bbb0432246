"""How close each column is to entering a path, read from the gradient."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.penalty cimport Penalty

cnp.import_array()

cdef double LEAST_L1_RATIO = 1e-3


@cython.final
cdef class Screen:
    """A column's entry is the lambda at which a gradient would pull it from zero.

    As in glmnet, it is found for an `l1_ratio` of at least 0.001; below that the path `is_dense`.
    Only the `penalised` columns have one. Gradients are by output and column.
    """

    cdef readonly bint is_dense
    cdef Py_ssize_t width, n_outputs
    cdef double* falling  # Entry per unit of a positive gradient,
    cdef double* rising  # and of a negative one.
    cdef object owner

    def __init__(
        self, cnp.ndarray table not None, cnp.ndarray penalised not None,
        cnp.ndarray scales not None, double l1_ratio, Py_ssize_t n_outputs,
    ):
        cdef Py_ssize_t i, j, width = len(table), first = width - len(scales)
        cdef const Penalty* penalty = <Penalty*>doubles(table, 4 * width)
        cdef const Py_ssize_t* columns = indices(penalised, len(penalised))
        cdef const double* scale = doubles(scales, len(scales))
        cdef double l1
        self.width, self.n_outputs, self.is_dense = width, n_outputs, l1_ratio < LEAST_L1_RATIO
        self.owner = np.zeros(2 * width)
        self.falling = doubles(self.owner, 2 * width)
        self.rising = self.falling + width
        for i in range(len(penalised)):
            j = columns[i]
            if not first <= j < width:
                raise IndexError(f"there is no predictor {j}")
            l1 = penalty[j].l1
            if self.is_dense:
                l1 = penalty[j].l2 * LEAST_L1_RATIO / (1 - l1_ratio) / scale[j - first]
            self.falling[j] = 1 / l1 if penalty[j].lower < 0 else 0
            self.rising[j] = -1 / l1 if penalty[j].upper > 0 else 0

    cdef inline double entry_of(self, Py_ssize_t j, double slope) noexcept nogil:
        return max(slope * self.falling[j], slope * self.rising[j])

    def entries(self, cnp.ndarray gradient not None):
        result = np.zeros(self.width)
        cdef const double* slope = doubles(gradient, self.n_outputs * self.width)
        cdef double* out = doubles(result, self.width)
        cdef Py_ssize_t j, k
        for k from 0 <= k < self.n_outputs * self.width by self.width:
            for j in range(self.width):
                out[j] = max(out[j], self.entry_of(j, slope[k + j]))
        return result

    def top(self, cnp.ndarray gradient not None):
        """Return the largest entry."""
        cdef const double* slope = doubles(gradient, self.n_outputs * self.width)
        cdef Py_ssize_t j, k
        cdef double result = 0
        for k from 0 <= k < self.n_outputs * self.width by self.width:
            for j in range(self.width):
                result = max(result, self.entry_of(j, slope[k + j]))
        return result

    def closeness(
        self, cnp.ndarray coef not None, cnp.ndarray gradient not None, double now, double end,
        double ahead,
    ):
        """From the last two solutions, return each column's entry over lambda, now or at `end`
        if that is more. It is infinite for a column in use. `ahead` counts in their distance."""
        cdef Py_ssize_t j, k, size = self.n_outputs * self.width
        result = np.zeros(self.width)
        cdef const double* used = doubles(coef, 2 * size)
        cdef const double* earlier = doubles(gradient, 2 * size)
        cdef const double* last = earlier + size
        cdef double* out = doubles(result, self.width)
        cdef double forecast, value, per_end = 1 / end, per_now = 1 / max(now, end)
        with nogil:
            for k from 0 <= k < size by self.width:
                for j in range(self.width):
                    forecast = last[k + j] + ahead * (last[k + j] - earlier[k + j])
                    value = max(
                        self.entry_of(j, forecast) * per_end,
                        self.entry_of(j, last[k + j]) * per_now,
                    )
                    value = INFINITY if (used[k + j] != 0) | (used[size + k + j] != 0) else value
                    out[j] = max(out[j], value)
        return result

    def count_sound(
        self, cnp.ndarray gradients not None, cnp.ndarray lams not None,
        cnp.ndarray candidates not None,
    ):
        """Count the leading gradients at which no column but the sorted `candidates` enters."""
        cdef Py_ssize_t row, i, j, n_rows = len(lams) * self.n_outputs, count = len(candidates)
        cdef const double* slope = doubles(gradients, n_rows * self.width)
        cdef const double* lam = doubles(lams, len(lams))
        cdef const Py_ssize_t* ids = indices(candidates, count)
        cdef double limit
        for row in range(n_rows):
            i, limit = 0, lam[row // self.n_outputs]
            for j in range(self.width):
                if self.entry_of(j, slope[j]) > limit:
                    while i < count and ids[i] < j:
                        i += 1
                    if i == count or ids[i] != j:
                        return row // self.n_outputs
            slope += self.width
        return len(lams)
