"""One fit for each marker column, each starting from the fit to the shared covariates."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.math cimport INFINITY, NAN, isnan, sqrt
from libc.string cimport memcpy, memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.design cimport Design, Selection, selection_of
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.newton cimport CONVERGED, Newton
from oddsmith._kernels.products cimport (
    Grid,
    Panel,
    add_combinations,
    add_inner_products,
    sum_of,
    weighted_square,
)

from oddsmith._kernels.firth import Firth
from oddsmith._kernels.likelihood import Likelihood

cnp.import_array()

cpdef enum Outcome:
    FITTED
    FITTED_BY_FIRTH
    CONSTANT
    UNSETTLED  # It needs glm's full care.

cdef enum:
    MARKERS_PER_TASK = 16

cdef double LEAST_SHARE = 1e-3  # of a sum of squares that may be left after a subtraction

cdef struct Result:
    double coef, se, loss, outcome


@cython.final
cdef class Fitter:
    """One thread's workspace.

    `covariates` has a row for each, orthonormal under `information`, the curvature of their fit.
    That fit is the loss's offset. With `drop`, a row whose marker is NaN gets no weight. A marker
    can be seen to separate if `ceiling`, the largest possible response, is not NaN.
    """

    cdef Newton plain, firth
    cdef Py_ssize_t n_rows, n_covariates
    cdef const double** covariates
    cdef const double* information
    cdef const double* prior
    cdef const double* y
    cdef double* weights
    cdef double* marker
    cdef double* coef
    cdef double ceiling
    cdef bint drop, intercept
    cdef tuple owners

    def __init__(
        self, Loss loss not None, cnp.ndarray covariates not None, cnp.ndarray information not None,
        bint intercept, double ceiling, bint drop,
    ):
        cdef Py_ssize_t j, n_rows = loss.n_rows, count = len(covariates)
        columns, coef = np.vstack([covariates, np.zeros(n_rows)]), np.zeros(count + 1)
        prior = np.ones(n_rows) if loss.row_weights is None else loss.row_weights
        weights, pointers = prior.copy(), np.empty(count + 1)
        if drop:
            loss = type(loss)(loss.response, weights, loss.row_offset)
        design = Design(((columns.T,), n_rows, count + 1), False, 1)
        self.plain = Newton(Likelihood(design, loss), coef)
        self.firth = Newton(Firth(design, loss, True), coef)
        self.owners = prior, weights, pointers, information
        self.n_rows, self.n_covariates, self.y = n_rows, count, loss.y
        self.prior, self.weights = doubles(prior, n_rows), doubles(weights, n_rows)
        self.information, self.coef = doubles(information, n_rows), doubles(coef, count + 1)
        self.covariates = <const double**>doubles(pointers, count + 1)
        for j in range(count + 1):
            self.covariates[j] = doubles(columns, columns.size) + j * n_rows
        self.marker = <double*>self.covariates[count]
        self.intercept, self.ceiling, self.drop = intercept, ceiling, drop


cdef void leave_out_gaps(Fitter self) noexcept nogil:
    cdef Py_ssize_t i
    cdef double filler = 0
    for i in range(self.n_rows):
        self.weights[i] = 0 if isnan(self.marker[i]) else self.prior[i]
        filler = self.marker[i] if self.weights[i] > 0 else filler
    for i in range(self.n_rows):
        self.marker[i] = filler if isnan(self.marker[i]) else self.marker[i]


cdef bint separates_alone(Fitter self) noexcept nogil:
    """Whether one threshold has every event on one side of it and every non-event on the other."""
    cdef double low_event = INFINITY, high_event = -INFINITY
    cdef double low_other = INFINITY, high_other = -INFINITY
    cdef Py_ssize_t i
    for i in range(self.n_rows):
        if self.weights[i] > 0 and self.y[i] > 0:
            low_event, high_event = min(low_event, self.marker[i]), max(high_event, self.marker[i])
        if self.weights[i] > 0 and self.y[i] < self.ceiling:
            low_other, high_other = min(low_other, self.marker[i]), max(high_other, self.marker[i])
        if high_other > low_event and high_event > low_other:
            return False
    return min(low_event, low_other) < max(high_event, high_other)


cdef int fit_marker(Fitter self, Result* result) except -1 nogil:
    """Fit the marker that has been loaded, and return the Outcome."""
    cdef Py_ssize_t i, count = self.n_covariates, n_rows = self.n_rows
    cdef const double* marker = self.marker
    cdef Panel covariates = Panel(self.covariates, count)
    result.coef = result.se = result.loss = NAN
    if self.drop:
        leave_out_gaps(self)
    cdef bint separates = self.intercept and not isnan(self.ceiling) and separates_alone(self)
    cdef double first = marker[0]
    for i in range(n_rows if self.intercept else 0):
        self.marker[i] -= first
    cdef double length = weighted_square(marker, self.information, n_rows)
    if length == 0 and weighted_square(marker, NULL, n_rows) == 0:
        return CONSTANT
    # Taking out the covariates leaves the marker's coefficient as it is.
    memset(self.coef, 0, (count + 1) * sizeof(double))
    add_inner_products(
        Panel(&marker, 1), covariates, n_rows, self.information, -1, count, Grid(self.coef, 0, 1)
    )
    add_combinations(covariates, n_rows, Grid(self.coef, 0, 1), 1, self.marker, 0)
    if not (1e-200 < length < 1e200 and weighted_square(marker, self.information, n_rows) > max(
        1e-12 * length, 1e-26 * first * first * sum_of(self.information, n_rows)
    )):
        return UNSETTLED
    memset(self.coef, 0, (count + 1) * sizeof(double))
    cdef void* newton = <void*>self.firth if separates else <void*>self.plain
    if (<Newton>newton).solve(1, True) != CONVERGED:
        return UNSETTLED
    # The marker comes last, so its standard error is the factor's last inverse pivot.
    result.coef, result.se = self.coef[count], (<Newton>newton).factor.inverse[count]
    result.loss = (<Newton>newton).value
    if separates:
        return FITTED_BY_FIRTH
    return FITTED


cdef struct Job:
    void* markers
    Selection chosen
    PyObject** fitters
    Result* results


cdef int fit_group(void* context, Py_ssize_t index, int slot) except -1 nogil:
    cdef Job* job = <Job*>context
    cdef void* fitter = job.fitters[slot]
    cdef Py_ssize_t j, first = index * MARKERS_PER_TASK
    for j in range(first, min(first + MARKERS_PER_TASK, job.chosen.count)):
        memset((<Fitter>fitter).marker, 0, (<Fitter>fitter).n_rows * sizeof(double))
        (<Design>job.markers).add(job.chosen.ids[j], 1, NULL, (<Fitter>fitter).marker)
        job.results[j].outcome = fit_marker(<Fitter>fitter, &job.results[j])
    return 0


def fit_markers(Design markers not None, list fitters not None, columns):
    """Return a row (coefficient, standard error, loss, Outcome) for each of `columns`, or all."""
    cdef Selection chosen = selection_of(markers, columns)
    cdef PyObject* team[256]
    cdef int slot, n_threads = min(len(fitters), 256)
    for slot in range(n_threads):
        if (<Fitter?>fitters[slot]).n_rows != markers.n_rows:
            raise ValueError("the markers and the covariates differ in their number of rows")
        team[slot] = <PyObject*>fitters[slot]
    results = np.empty((chosen.count, 4))
    cdef Job job = Job(<void*>markers, chosen, &team[0], <Result*>doubles(results, results.size))
    cdef Py_ssize_t n_tasks = (chosen.count + MARKERS_PER_TASK - 1) // MARKERS_PER_TASK
    with nogil:
        pool.run(fit_group, &job, n_tasks, n_threads)
    return results


def rows_to_multiply(cnp.ndarray coef not None, cnp.ndarray root not None, bint skips_mean):
    """Stack a fit's coefficients, zeros, and each column of its root that is not all zeros.

    With `skips_mean`, a first column that only moves the intercept is left out. Say if it was.
    """
    cdef Py_ssize_t i, j, size = len(root), width = root.size // max(size, 1), count = 2
    cdef const double* given = doubles(coef, size)
    root = cnp.PyArray_GETCONTIGUOUS(root)
    cdef const double* axes = doubles(root, size * width)
    result = np.zeros((width + 2, size))
    cdef double* out = doubles(result, (width + 2) * size)
    cdef bint has_mean = False, has_slope
    memcpy(out, given, size * sizeof(double))
    for j in range(width):
        has_slope = False
        for i in range(size):
            out[count * size + i] = axes[i * width + j]
            has_slope |= i > 0 and axes[i * width + j] != 0
        if skips_mean and count == 2 and not (has_mean or has_slope) and axes[j] != 0:
            has_mean = True
        else:
            count += has_slope or axes[j] != 0
    return result[:count], has_mean


def fit_by_sums(
    cnp.ndarray sums not None, Design markers not None, Loss loss not None, double value,
    bint has_mean,
):
    """Like `fit_markers` for least squares, with a list of those whose sums lost their digits.

    `sums` has the markers' products with the weights, the slopes and each orthonormal covariate,
    and then their squares. `value` is the loss without a marker. `has_mean` says that a constant
    covariate was left out.
    """
    cdef Py_ssize_t j, k, width = markers.n_columns, last = len(sums) - 1
    cdef const double* rows = doubles(sums, max(last + 1, 3) * width)
    results, doubtful = np.empty((width - markers.intercept, 4)), []
    cdef Result* result = <Result*>doubles(results, results.size)
    cdef double spread, least, slope
    for j in range(markers.intercept, width):
        slope, spread = rows[width + j], rows[last * width + j]
        least = LEAST_SHARE * spread + 1e-200
        least += 1e-20 * loss.total_weight * markers.columns[j].shift * markers.columns[j].shift
        if has_mean:
            spread -= rows[j] * (rows[j] / loss.total_weight)
        for k in range(2, last):
            spread -= rows[k * width + j] * rows[k * width + j]
        result.coef, result.se, result.outcome = -slope / spread, 1 / sqrt(spread), <int>FITTED
        result.loss = value + result.coef * slope / 2
        if not (spread > least and result.loss > LEAST_SHARE * value):
            doubtful.append(j - markers.intercept)
        result += 1
    return results, doubtful


def scale_errors(cnp.ndarray results not None, cnp.ndarray df_residual not None):
    """Give least-squares results their dispersions, and put `df_residual` in the loss's place."""
    cdef Py_ssize_t j, count = len(df_residual)
    cdef Result* result = <Result*>doubles(results, 4 * count)
    cdef const double* spare = doubles(df_residual, count)
    for j in range(count):
        result[j].se *= sqrt(2 * max(result[j].loss, 0) / spare[j]) if spare[j] > 0 else NAN
        result[j].loss = spare[j]
