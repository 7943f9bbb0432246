"""Gaussian ridge in closed form: each lambda is one tridiagonal system.

The penalised columns are centred and scaled so that the penalty is lam |b|^2 / 2. Only the smaller
of their two matrices of cross-products is formed and reduced.
"""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.math cimport fabs, sqrt

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.design cimport Design
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.penalty cimport Penalty
from oddsmith._kernels.products cimport add_multiple, dot, sum_of
from oddsmith._kernels.spanning cimport Mixture, find_span, mix

from oddsmith._kernels.passes import correlate, multiply
from oddsmith._kernels.row_products import centred_products, row_products
from oddsmith._kernels.standardise import spreads, tabulate
from oddsmith._kernels.tridiagonal import Tridiagonal

cnp.import_array()

cdef double MAX_CONDITION = 1e9, SPAN_TOLERANCE = 1e-13


cdef cnp.ndarray zeros(cnp.npy_intp count, cnp.npy_intp width=-1):
    """A vector or, given a width, a matrix, in a quarter of `np.zeros`'s time."""
    cdef cnp.npy_intp[2] shape = [count, width]
    return cnp.PyArray_ZEROS(1 + (width >= 0), shape, cnp.NPY_FLOAT64, 0)


cdef inline double* values_of(cnp.ndarray array) except? NULL:
    return doubles(array, cnp.PyArray_SIZE(array))


cdef cnp.ndarray mixed(cnp.ndarray shares, cnp.ndarray vectors, int n_threads):
    """Return shares' vectors."""
    cdef Py_ssize_t rank = len(vectors), count = shares.shape[1], length = vectors.shape[1]
    if length < min(count, 32):  # The arithmetic runs along the vectors.
        return mixed(vectors, shares, n_threads).T.copy()
    result = np.empty((count, length))
    cdef Mixture job = Mixture(
        doubles(shares, rank * count), values_of(vectors), values_of(result), rank, count, length
    )
    with nogil:
        mix(job, n_threads)
    return result


cdef class ClosedForm:
    """Exact, where it `resolves` the lambdas. Only the intercept may be unpenalised.

    `target` is the systems' right-hand side, `level` the response's mean beside an intercept, and
    `scales` are those of the `shrunk` columns.
    """

    cdef readonly Design design
    cdef readonly object reduced
    cdef readonly cnp.ndarray target, shrunk, scales
    cdef readonly double least, largest, null_loss, level, weight
    cdef readonly bint intercept, is_wide

    cdef int take_scales(self, cnp.ndarray table, cnp.ndarray shrunk) except -1:
        cdef Py_ssize_t j, count = len(shrunk)
        self.shrunk, self.scales = shrunk, zeros(count)
        cdef const Penalty* penalty = <Penalty*>doubles(table, 4 * len(table))
        cdef const Py_ssize_t* ids = indices(shrunk, count)
        cdef double* scale = values_of(self.scales)
        for j in range(count):
            if not self.intercept <= ids[j] < table.shape[0]:
                raise IndexError(f"there is no predictor {ids[j]}")
            scale[j] = 1 / sqrt(penalty[ids[j]].l2)
        return 0

    cdef int reduce(self, cnp.ndarray products, cnp.ndarray target) except -1:
        self.reduced = Tridiagonal(products, self.design.n_threads)
        self.least, self.largest = self.reduced.extremes()
        self.least *= not self.is_wide
        self.target = self.reduced.rotate(target)[0]
        return 0

    def resolves(self, double lam):
        """Whether the rounding in the products is negligible beside this lambda."""
        return (lam + self.least) * MAX_CONDITION > self.largest

    def can_leave_out(self, double lam):
        """Whether the penalty keeps every leverage measurably below 1."""
        return lam * MAX_CONDITION > self.largest

    def solve(self, cnp.ndarray lams not None):
        """Return the coefficients by lambda and column, the losses, excesses and slopes' df."""
        solved, df = self.reduced.solve_together(self.target, lams)
        measures = self.measures(solved, lams)
        shares, basis = self.span(solved, lams)
        cdef cnp.ndarray coef = mixed(shares, self.coefficients(basis), self.design.n_threads)
        cdef double* intercepts = values_of(coef)
        cdef Py_ssize_t i
        for i in range(len(lams) * self.intercept):
            intercepts[i * coef.shape[1]] += self.level
        return coef, measures[1], measures[2], df

    def measure(self, double lam):
        """Return twice the penalty at a lambda of 1, and the loss, without the coefficients."""
        cdef cnp.ndarray lams = zeros(1)
        values_of(lams)[0] = lam
        measures = self.measures(self.reduced.solve_together(self.target, lams)[0], lams)
        return values_of(measures)[0], values_of(measures)[1]

    def predict(self, cnp.ndarray rows not None, cnp.ndarray lams not None):
        """Return the fitted values of some rows, by lambda, with no coefficients."""
        shares, fitted = self.fitted(self.reduced.solve_together(self.target, lams)[0], lams, rows)
        cdef cnp.ndarray eta = mixed(shares, fitted, self.design.n_threads)
        cdef double* values = values_of(eta)
        cdef Py_ssize_t i
        for i in range(cnp.PyArray_SIZE(eta)):
            values[i] += self.level
        return eta

    cpdef cnp.ndarray coefficients(self, cnp.ndarray vectors):
        """Turn rows in the reduced basis, which are overwritten, into the user's terms.

        Each gets an intercept, without `level`, if the model has one, then the `shrunk` columns'.
        """
        raise NotImplementedError

    cdef tuple fitted(self, cnp.ndarray solved, cnp.ndarray lams, cnp.ndarray rows):
        """Return two factors of the rows' fitted values."""
        raise NotImplementedError

    cdef cnp.ndarray measures(self, cnp.ndarray solved, cnp.ndarray lams):
        """Return each solution's |b|^2, loss, and relative excess from rounding in the products."""
        cdef Py_ssize_t i, k, count = len(lams), size = len(self.target)
        cdef cnp.ndarray result = zeros(3, count)
        cdef const double* x = doubles(solved, size * count)
        cdef const double* b = values_of(self.target)
        cdef const double* lam = values_of(lams)
        cdef double* norm = values_of(result)
        cdef double* loss = norm + count
        cdef double square, reach
        for k in range(size):
            add_multiple(loss, b[k], x + k * count, count)
            for i in range(count):
                norm[i] += x[k * count + i] * x[k * count + i]
        for i in range(count):
            square, reach = norm[i], loss[i]
            if self.is_wide:
                norm[i], loss[i] = max(reach - lam[i] * square, 0.0), lam[i] * square * lam[i] / 2
            else:
                loss[i] = max(self.null_loss - (reach + lam[i] * square) / 2, 0.0)
            # An error in the products moves the objective by its square.
            loss[count + i] = (1e-15 * self.largest / (lam[i] + self.least)) ** 2
        return result

    cdef tuple span(self, cnp.ndarray solved, cnp.ndarray lams):
        """Solutions change smoothly with lambda, so a few vectors span them all to rounding."""
        cdef Py_ssize_t i, rank, count = len(lams), size = len(self.target), most = min(count, size)
        cdef cnp.ndarray basis = zeros(most, size)
        cdef double* vectors = values_of(basis)
        if size <= min(count, 30):
            for i in range(size):
                vectors[i * size + i] = 1
            return solved, basis
        cdef cnp.ndarray shares = zeros(most + 2, count)
        cdef double* out = values_of(shares)
        cdef double* scales = out + most * count
        cdef double* rest = doubles(solved, size * count)
        cdef const double* b = values_of(self.target)
        cdef const double* lam = values_of(lams)
        cdef double extent = 0
        with nogil:
            for i in range(size):
                extent = max(extent, fabs(b[i]))
            for i in range(count):
                scales[i] = (lam[i] + self.largest) / (extent if extent else 1)
            rank = find_span(
                rest, size, count, scales, SPAN_TOLERANCE, out, vectors, scales + count
            )
        return shares[:rank], basis[:rank]


@cython.final
cdef class Tall(ClosedForm):
    """Reduces the columns' products, from the `gram` matrix of the `design` [1 X y].

    That also gives each predictor's `mean` and `spread`. If one is unpenalised, or of a size that
    calls for checks, nothing is `reduced`.
    """

    cdef readonly cnp.ndarray mean, spread, pulls
    cdef cnp.ndarray centres  # Of each column of the design, as the user has it.

    def __init__(self, Design design not None, cnp.ndarray gram not None, bint intercept, penalty):
        cdef Py_ssize_t j, width = design.n_columns
        cdef const double* products = doubles(gram, width * width)
        cdef cnp.ndarray sums = zeros(2, width)
        cdef double* values = values_of(sums)
        for j in range(width):
            values[j], values[width + j] = products[j], products[j * width + j]
        self.design, self.intercept, self.weight = design, intercept, products[0]
        self.centres, deviations, is_ordinary = spreads(design, sums, self.weight, True)
        self.mean, self.spread = self.centres[: width - 2], deviations[: width - 2]
        table, _, _, free, shrunk = tabulate(
            self.mean, self.spread, intercept, self.weight, *penalty
        )
        if is_ordinary and len(free) == intercept and len(shrunk):
            self.take_scales(table, shrunk)
            self.take_products(products)

    cdef int take_products(self, const double* gram) except -1:
        cdef Py_ssize_t i, j, size = len(self.shrunk), last = self.design.n_columns - 1
        cdef Py_ssize_t first = 1 - self.intercept
        products, self.pulls = zeros(size, size), zeros(1, size)
        cdef const Py_ssize_t* ids = indices(self.shrunk, size)
        cdef const double* scale = values_of(self.scales)
        cdef double* uncentred = NULL if self.intercept else values_of(self.centres)
        cdef double* out = values_of(products)
        cdef double* pull = values_of(self.pulls)
        for i in range(size):
            pull[i] = scale[i] * centred(gram, last + 1, ids[i] + first, last, uncentred)
            for j in range(size):
                out[i * size + j] = scale[i] * scale[j] * centred(
                    gram, last + 1, ids[i] + first, ids[j] + first, uncentred
                )
        self.null_loss = max(centred(gram, last + 1, last, last, uncentred), 0.0) / 2
        self.level = values_of(self.centres)[last - 1] * self.intercept
        return self.reduce(products, self.pulls.copy())

    cpdef cnp.ndarray coefficients(self, cnp.ndarray vectors):
        cdef Py_ssize_t j, count = len(vectors), size = len(self.shrunk)
        cdef cnp.ndarray result = zeros(count, self.intercept + size)
        cdef const double* value = doubles(self.reduced.rotate(vectors, True), count * size)
        cdef const Py_ssize_t* ids = indices(self.shrunk, size)
        cdef const double* scale = values_of(self.scales)
        cdef const double* mean = values_of(self.centres)
        cdef double* out = values_of(result)
        for _ in range(count):
            for j in range(size):
                out[self.intercept + j] = value[j] * scale[j]
            for j in range(size * self.intercept):
                out[0] -= out[1 + j] * mean[ids[j] - 1]
            value, out = value + size, out + self.intercept + size
        return result

    cpdef cnp.ndarray along(self, cnp.ndarray vectors):
        """Return all rows' fitted values, without `level`, for rows in the reduced basis."""
        cdef Py_ssize_t j, at, count = len(vectors), size = len(self.shrunk)
        cdef cnp.ndarray slopes = self.coefficients(vectors)
        cdef cnp.ndarray coef = zeros(count, self.design.n_columns)
        cdef const Py_ssize_t* ids = indices(self.shrunk, size)
        cdef const double* mean = values_of(self.centres)
        cdef const double* slope = values_of(slopes) + self.intercept
        cdef double* out = values_of(coef)
        for _ in range(count):
            for j in range(size):
                at = ids[j] + 1 - self.intercept
                out[at] = slope[j]
                out[0] += slope[j] * (self.design.columns[at].shift - mean[at - 1] * self.intercept)
            slope, out = slope + self.intercept + size, out + self.design.n_columns
        return multiply(self.design, coef)

    cdef tuple fitted(self, cnp.ndarray solved, cnp.ndarray lams, cnp.ndarray rows):
        shares, basis = self.span(solved, lams)
        return shares, self.along(basis).take(rows, 1)


cdef inline double centred(
    const double* gram, Py_ssize_t width, Py_ssize_t i, Py_ssize_t j, const double* mean
) noexcept nogil:
    """A product about the means or, given them, about zero."""
    cdef double about_means = gram[i * width + j] - gram[i] / gram[0] * gram[j]
    return about_means + gram[0] * mean[i - 1] * mean[j - 1] if mean else about_means


@cython.final
cdef class Wide(ClosedForm):
    """Reduces the products of the `rows` that have weight, each times its entry of `roots`.

    The arguments are an `Objective`'s. `solve` and `predict` are for a Gaussian `loss` alone.
    """

    cdef readonly cnp.ndarray rows, roots
    cdef cnp.ndarray mean, shares, products

    def __init__(
        self, Design design not None, Loss loss not None, cnp.ndarray table not None,
        cnp.ndarray shrunk not None, cnp.ndarray mean not None, double level,
    ):
        self.design, self.intercept, self.is_wide = design, design.intercept, True
        self.mean, self.level, self.weight = mean, level, loss.total_weight
        self.take_scales(table, shrunk)
        self.shares = zeros(design.n_rows)
        self.rows = np.arange(design.n_rows) if not loss.weights else loss.row_weights.nonzero()[0]
        cdef Py_ssize_t i, count = len(self.rows)
        self.roots, target = zeros(count), zeros(1, count)
        cdef const Py_ssize_t* rows = indices(self.rows, count)
        cdef const double* y = doubles(loss.response, design.n_rows)
        cdef double* share = values_of(self.shares)
        cdef double* root = values_of(self.roots)
        cdef double* response = values_of(target)
        cdef double weight
        for i in range(count):
            weight = loss.weights[rows[i]] if loss.weights else 1
            root[i], share[rows[i]] = sqrt(weight), weight / self.weight
            response[i] = root[i] * y[rows[i]]
        self.products = row_products(design, shrunk, self.scales)
        shares = self.shares if self.intercept else None
        self.reduce(centred_products(self.products, shares, self.rows, self.roots), target)

    cpdef cnp.ndarray coefficients(self, cnp.ndarray vectors):
        cdef Py_ssize_t i, j, count = len(vectors), n_rows = self.design.n_rows
        cdef Py_ssize_t size = len(self.rows), width = len(self.shrunk)
        cdef const double* value = doubles(self.reduced.rotate(vectors, True), count * size)
        cdef const Py_ssize_t* rows = indices(self.rows, size)
        cdef const double* root = values_of(self.roots)
        cdef cnp.ndarray duals = zeros(count, n_rows)
        cdef double* dual = values_of(duals)
        for _ in range(count):
            for i in range(size):
                dual[rows[i]] = value[i] * root[i]
            if self.intercept:
                add_multiple(dual, -sum_of(dual, n_rows), values_of(self.shares), n_rows)
            value, dual = value + size, dual + n_rows
        columns = np.concatenate([[0], self.shrunk]) if self.intercept else self.shrunk
        cdef cnp.ndarray result = correlate(self.design, duals, columns)
        cdef const Py_ssize_t* ids = indices(self.shrunk, width)
        cdef const double* scale = values_of(self.scales)
        cdef const double* mean = doubles(self.mean, self.design.n_columns - self.intercept)
        cdef cnp.ndarray centres = zeros(width)
        cdef double* centre = values_of(centres)
        cdef double* out = values_of(result) + self.intercept
        for j in range(width * self.intercept):
            centre[j] = mean[ids[j] - 1] + self.design.columns[ids[j]].shift
        for _ in range(count):
            for j in range(width):
                out[j] *= scale[j] * scale[j]
            if self.intercept:
                (out - 1)[0] = -dot(out, centre, width)
            out += self.intercept + width
        return result

    cdef tuple fitted(self, cnp.ndarray solved, cnp.ndarray lams, cnp.ndarray rows):
        across = self.products.take(rows, 0).take(self.rows, 1)
        across *= self.roots
        return solved, self.reduced.rotate(across).T.copy()
