"""Firth's penalised likelihood: the loss less half the log determinant of the information."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, log
from libc.string cimport memset

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.design cimport Design, Selection
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.loss cimport Derivatives, Loss
from oddsmith._kernels.simd cimport LANES, load_some, splat, store_some, vec
from oddsmith._kernels.passes cimport Summary, Sweep, new_sweep, sweep

from oddsmith._kernels.loss import Logit

cnp.import_array()


cdef class Firth(Likelihood):
    """The penalty's slope is the loss's third derivative, taken twice along each column of a
    root of the covariance.

    With `augmented`, a logit's Hessian is that of data in which each trial has gained its leverage
    as extra weight. That is where R's logistf takes its standard errors from.
    """

    cdef Cholesky factor
    cdef Py_ssize_t size, batch, in_batch
    cdef const Py_ssize_t* coordinates
    cdef double* root
    cdef double* directions
    cdef double* along  # Each row's linear predictors along a batch of directions.
    cdef double* spread  # Summed over directions: `along` squared, about its mean if coupled.
    cdef bint augmented
    cdef tuple owners

    def __init__(self, Design design not None, Loss loss not None, bint augmented=False):
        super().__init__(design, loss)
        cdef Py_ssize_t width = design.n_columns * loss.n_outputs
        cdef Py_ssize_t height = loss.n_rows * loss.n_outputs
        everything = np.arange(width)
        self.augmented = augmented and isinstance(loss, Logit)
        self.expected, self.exact_hessian = True, False
        self.size, self.batch = width, 1 if loss.coupled else 6
        self.factor = Cholesky(design.n_threads)
        self.factor.reserve(self.size)
        work = np.zeros(self.size**2 + self.batch * (width + height) + height)
        self.owners = everything, work
        self.coordinates, self.root = indices(everything, width), doubles(work, len(work))
        self.directions = self.root + self.size * self.size
        self.along = self.directions + self.batch * width
        self.spread = self.along + self.batch * height

    cdef int evaluate(
        self, Selection columns, const double* coef, double* gradient
    ) except -1 nogil:
        cdef Py_ssize_t first, i, c, n_outputs = self.loss.n_outputs
        cdef Sweep request
        Likelihood.evaluate(self, columns, coef, NULL)
        self.factor.size = 0
        self.hessian(
            self.rows, self.coordinates, 0, self.size, self.factor.values, self.factor.step
        )
        self.factor.extend(self.size, 0, False)
        for i in range(self.size):
            self.value += log(self.factor.inverse[i]) if self.factor.inverse[i] else INFINITY
        self.factor.inverse_root(self.root)
        memset(self.spread, 0, n_outputs * self.loss.n_rows * sizeof(double))
        for first from 0 <= first < self.size by self.batch:
            self.in_batch = min(self.batch, self.size - first)
            for c in range(self.in_batch):
                for i in range(self.size):
                    self.directions[c * self.size + i] = self.root[i * self.size + first + c]
            request = new_sweep(columns, self.in_batch * n_outputs, self.along)
            request.coef, request.context = self.directions, <void*>self
            request.visit = add_coupled_spread if self.loss.coupled else add_spread
            sweep(self.design, &request)
        request = new_sweep(columns, n_outputs, self.rows.slope)
        request.products, request.context = gradient, <void*>self
        request.visit = adjust_coupled_slope if self.loss.coupled else adjust_slope
        return sweep(self.design, &request)


cdef void add_spread(void* firth, Py_ssize_t start, Py_ssize_t stop, Summary* _) noexcept nogil:
    cdef double* spread = (<Firth>firth).spread
    cdef const double* along
    cdef Py_ssize_t c, i
    for c in range((<Firth>firth).in_batch):
        along = (<Firth>firth).along + c * (<Firth>firth).loss.n_rows
        for i in range(start, stop):
            spread[i] += along[i] * along[i]


cdef void adjust_slope(void* firth, Py_ssize_t start, Py_ssize_t stop, Summary* _) noexcept nogil:
    cdef const double* offset = (<Firth>firth).loss.offset
    cdef const double* weights = (<Firth>firth).loss.weights
    cdef double* slope = (<Firth>firth).rows.slope
    cdef double* curvature = (<Firth>firth).rows.curvature
    cdef Py_ssize_t i
    cdef vec eta, leverage
    for i from start <= i < stop by LANES:
        eta = load_some((<Firth>firth).eta + i, stop - i)
        eta = eta + (load_some(offset + i, stop - i) if offset else splat(0))
        leverage = load_some((<Firth>firth).spread + i, stop - i)
        leverage = leverage * load_some(curvature + i, stop - i)
        leverage = leverage * (<Firth>firth).loss.curvature_growth(eta)
        store_some(slope + i, load_some(slope + i, stop - i) - 0.5 * leverage, stop - i)
    for i in range(start, stop if (<Firth>firth).augmented else start):
        if curvature[i] > 0:
            curvature[i] *= 1 + (<Firth>firth).spread[i] * curvature[i] / (
                weights[i] if weights else 1
            )


cdef void add_coupled_spread(
    void* firth, Py_ssize_t start, Py_ssize_t stop, Summary* _
) noexcept nogil:
    """Add each class's squared distance from the mean over classes, less the variance."""
    cdef const double* along = (<Firth>firth).along
    cdef const double* share = (<Firth>firth).rows.share
    cdef Py_ssize_t i, at, n_rows = (<Firth>firth).loss.n_rows
    cdef Py_ssize_t size = n_rows * (<Firth>firth).loss.n_outputs
    cdef double* spread = (<Firth>firth).spread
    cdef double mean, square
    for i in range(start, stop):
        mean = square = 0
        for at from i <= at < size by n_rows:
            mean += share[at] * along[at]
            square += share[at] * along[at] * along[at]
        for at from i <= at < size by n_rows:
            spread[at] += (along[at] - mean) ** 2 - (square - mean * mean)


cdef void adjust_coupled_slope(
    void* firth, Py_ssize_t start, Py_ssize_t stop, Summary* _
) noexcept nogil:
    cdef const double* weights = (<Firth>firth).loss.weights
    cdef const double* spread = (<Firth>firth).spread
    cdef Derivatives rows = (<Firth>firth).rows
    cdef Py_ssize_t i, at, n_rows = (<Firth>firth).loss.n_rows
    for i in range(start, stop):
        for at from i <= at < n_rows * (<Firth>firth).loss.n_outputs by n_rows:
            rows.slope[at] -= 0.5 * (weights[i] if weights else 1) * rows.share[at] * spread[at]
