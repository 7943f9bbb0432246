"""Standardising, as a rescaling of each column's penalty, and the way back to the user's terms."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, sqrt

from oddsmith._kernels.arrays cimport data_of, doubles, indices
from oddsmith._kernels.design cimport Design, Selection, selection_of
from oddsmith._kernels.likelihood cimport Likelihood
from oddsmith._kernels.passes cimport Sweep, new_sweep, sweep
from oddsmith._kernels.penalty cimport Penalty, penalty_value

cnp.import_array()

# One number for all columns, or one for each.
cdef struct Setting:
    const double* values
    double value


cdef Setting setting_of(given, Py_ssize_t count) except *:
    return Setting(NULL, given) if isinstance(given, float) else Setting(doubles(given, count), 0)


cdef inline double setting_at(Setting setting, Py_ssize_t j) noexcept nogil:
    return setting.values[j] if setting.values else setting.value


def null_moments(Likelihood likelihood not None):
    """Return each column's weighted sum, gradient for each output, and weighted sum of squares.

    The last evaluation must have been of the intercepts alone.
    """
    cdef Design design = likelihood.design
    cdef Py_ssize_t i, n_rows = design.n_rows, n_sums = 1 + likelihood.loss.n_outputs
    cdef const double* weights = likelihood.loss.weights
    # The row before the slopes holds a constant, so it can lend its room to the weights.
    cdef double* values = likelihood.rows.slope - n_rows
    if values != likelihood.eta + (n_sums - 2) * n_rows:
        raise ValueError("the slopes must follow the linear predictors")
    cdef double constant = values[0] if n_rows else 0
    result = np.empty((n_sums + 1, design.n_columns))
    cdef Sweep request = new_sweep(design.everything, n_sums, values)
    request.products = doubles(result, result.size)
    request.squares = request.products + n_sums * design.n_columns
    with nogil:
        for i in range(n_rows):
            values[i] = weights[i] if weights else 1
        sweep(design, &request)
        for i in range(n_rows):
            values[i] = constant
    return result


def spreads(Design design not None, cnp.ndarray sums not None, double weight, bint unshift):
    """Return each predictor's mean and standard deviation, and whether all are of ordinary size.

    `sums` are the `moments` of a design with an intercept. The means are of the shifted columns,
    unless `unshift`.
    """
    cdef Py_ssize_t j, width = design.n_columns
    means, deviations = np.empty(width - 1), np.empty(width - 1)
    cdef const double* totals = doubles(sums, len(sums) * width) + 1
    cdef const double* squares = totals + (len(sums) - 1) * width
    cdef double* mean = doubles(means, width - 1)
    cdef double* deviation = doubles(deviations, width - 1)
    cdef double square, variance, shift
    cdef bint is_ordinary = True
    for j in range(width - 1):
        mean[j], square = totals[j] / weight, squares[j] / weight
        shift = design.columns[j + 1].shift
        is_ordinary &= 1e-200 < square < 1e200 or square == mean[j] == 0
        variance = square - mean[j] * mean[j]
        # What varies by no more than rounding is constant.
        deviation[j] = sqrt(variance) if variance > 1e-12 * square + (2e-15 * shift) ** 2 else 0
        mean[j] += shift * unshift
    return means, deviations, is_ordinary


def tabulate(
    cnp.ndarray means not None, cnp.ndarray deviations not None, bint intercept, double weight,
    double l1_ratio, factor, lower, upper, bint standardize,
):
    """Return each column's penalty on a loss of this total weight, and each predictor's scale.

    Three lists of columns follow: all that can have a coefficient, and of those the unpenalised
    and the penalised.
    """
    cdef Py_ssize_t j, count = len(means), width = count + intercept
    table, scales, lists = np.empty((width, 4)), np.empty(count), np.empty((3, width), np.intp)
    cdef const double* mean = doubles(means, count)
    cdef const double* deviation = doubles(deviations, count)
    cdef Penalty* penalty = <Penalty*>doubles(table, 4 * width)
    cdef double* scale = doubles(scales, count)
    cdef Py_ssize_t* kept = indices(lists, 3 * width)
    cdef Py_ssize_t n_kept = intercept, n_free = intercept, n_penalised = 0
    cdef Setting factors = setting_of(factor, count)
    cdef Setting lowers = setting_of(lower, count), uppers = setting_of(upper, count)
    cdef double strength
    cdef bint is_excluded
    if intercept:
        penalty[0], kept[0], kept[width] = Penalty(0, 0, -INFINITY, INFINITY), 0, 0
    for j in range(count):
        is_excluded = setting_at(factors, j) == INFINITY
        strength = weight * (1 if is_excluded else setting_at(factors, j))
        scale[j] = deviation[j] if standardize and deviation[j] > 0 else 1
        penalty[j + intercept] = Penalty(
            strength * l1_ratio * scale[j], strength * (1 - l1_ratio) * (scale[j] * scale[j]),
            setting_at(lowers, j), setting_at(uppers, j),
        )
        if is_excluded or deviation[j] == 0 and (intercept or mean[j] == 0):
            penalty[j + intercept].lower = penalty[j + intercept].upper = 0
            continue
        kept[n_kept] = j + intercept
        n_kept += 1
        if penalty[j + intercept].l1 + penalty[j + intercept].l2 > 0:
            kept[2 * width + n_penalised] = j + intercept
            n_penalised += 1
        else:
            kept[width + n_free] = j + intercept
            n_free += 1
    return table, scales, lists[0, :n_kept], lists[1, :n_free], lists[2, :n_penalised]


def penalty_of(cnp.ndarray table not None, cnp.ndarray columns not None, cnp.ndarray coef not None):
    """Return the penalty, at a lambda of 1, of coefficients by column and output."""
    cdef Py_ssize_t j, k, count = len(columns), n_outputs = coef.shape[1]
    cdef const Penalty* penalty = <Penalty*>doubles(table, 4 * len(table))
    cdef const Py_ssize_t* ids = indices(columns, count)
    cdef const double* values = doubles(coef, count * n_outputs)
    cdef double result = 0
    for j in range(count):
        if not 0 <= ids[j] < table.shape[0]:
            raise IndexError(f"there is no column {ids[j]}")
        for k in range(n_outputs):
            result += penalty_value(&penalty[ids[j]], values[j * n_outputs + k])
    return result


def unshifted(Design design not None, columns, cnp.ndarray coef not None, double level):
    """Turn coefficients by lambda, output and column into the user's, by column and output.

    The intercepts take up the columns' shifts, and the `level` that was taken from the response.
    """
    cdef Selection chosen = selection_of(design, columns)
    cdef Py_ssize_t j, k, count = len(coef), n_outputs = coef.shape[1]
    coef = cnp.PyArray_GETCONTIGUOUS(coef)
    result = np.empty((count, chosen.count, n_outputs))
    cdef const double* given = doubles(coef, count * n_outputs * chosen.count)
    cdef double* out = doubles(result, count * n_outputs * chosen.count)
    cdef double moved
    for _ in range(count):
        for k in range(n_outputs):
            moved = 0
            for j in range(chosen.count):
                out[j * n_outputs + k] = given[j]
            for j in range(chosen.count if design.shifted else 0):
                moved += given[j] * design.columns[chosen.ids[j]].shift
            if design.intercept and chosen.count:
                out[k] += level - moved
            given += chosen.count
        out += n_outputs * chosen.count
    return result


def ever_used(cnp.ndarray coef not None, bint intercept):
    """Return the places of the intercept and the columns that are ever nonzero; None if all are.

    `coef` is by lambda, column and output.
    """
    cdef Py_ssize_t i, j, width = coef.shape[1], n_outputs = coef.shape[2], size = width * n_outputs
    coef, marks = cnp.PyArray_GETCONTIGUOUS(coef), np.zeros(size, np.bool_)
    cdef const double* values = doubles(coef, len(coef) * size)
    cdef char* used = <char*>data_of(marks, cnp.NPY_BOOL, size)
    cdef char all_used
    for j in range(min(n_outputs * intercept, size)):
        used[j] = True
    for i in range(len(coef) - 1, -1, -1):  # The last lambda tends to use the most.
        all_used = True
        for j in range(size):
            used[j] |= values[i * size + j] != 0
            all_used &= used[j]
        if all_used:
            return None
    places = (marks if n_outputs == 1 else marks.reshape(width, n_outputs).any(axis=1)).nonzero()[0]
    return places if len(places) < width else None
