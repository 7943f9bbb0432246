"""Newton's method on a few of a design's columns, with a ridge, giving up on hopeless fits."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.design cimport Selection, selection_of
from oddsmith._kernels.products cimport dot

cnp.import_array()

cdef int MAX_ITERATIONS = 200
cdef double MAX_MOVE = 12
cdef double LAST_MOVE = 3e-5  # The step squares the error that it leaves.


cdef double evaluate(
    Likelihood likelihood, Selection columns, const double* ridge, const double* coef,
    double* gradient,
) except? -1 nogil:
    pool.check_interrupt()
    likelihood.evaluate(columns, coef, gradient)
    cdef double value = likelihood.value
    cdef Py_ssize_t i
    for i in range(columns.count):
        value += 0.5 * ridge[i] * coef[i] * coef[i]
        gradient[i] += ridge[i] * coef[i]
    return value


cdef (double, bint) fit_support(
    Likelihood likelihood, cnp.ndarray columns, cnp.ndarray ridge, cnp.ndarray coef, double to_beat
) except *:
    """Update `coef`, and return the penalised value and whether it is a minimum.

    The value is infinite if the fit was left because it would not come below `to_beat`.
    """
    cdef Selection support = selection_of(likelihood.design, columns)
    cdef Py_ssize_t i, size = support.count
    work = np.empty(3 * size)
    cdef double* b = doubles(coef, size)
    cdef const double* penalties = doubles(ridge, size)
    cdef double* gradient = doubles(work, 3 * size)
    cdef double* step = gradient + size
    cdef double* trial = step + size
    cdef double value, tried, decrement, fraction, move = INFINITY
    cdef double unit = likelihood.loss.total_weight / likelihood.loss.n_rows
    cdef bint settled = False, quadratic = likelihood.loss.quadratic
    cdef bint unpenalised = not dot(penalties, penalties, size)
    cdef Cholesky factor = Cholesky(1)
    likelihood.design.cache(support)
    with nogil:
        factor.reserve(size)
        value = evaluate(likelihood, support, penalties, b, gradient)
        for _ in range(MAX_ITERATIONS if isfinite(value) else 0):
            likelihood.hessian(likelihood.rows, support.ids, 0, size, factor.values, factor.step)
            for i in range(size):
                factor.values[i * factor.step + i] += penalties[i]
                step[i] = -gradient[i]
            factor.size = 0
            factor.extend(size, 1e-13, True)
            factor.solve(step)
            decrement = -dot(gradient, step, size)
            if value - 2 * decrement > to_beat:
                value = INFINITY
                break
            fraction = 1
            while fraction > 1e-30:
                for i in range(size):
                    trial[i] = b[i] + fraction * step[i]
                tried = evaluate(likelihood, support, penalties, trial, gradient)
                if fraction == 1:
                    move = 0 if quadratic else likelihood.move
                # Near the optimum the fall in value is lost in rounding, but the step is safe.
                if fraction * move < 0.01 or fraction * move <= MAX_MOVE and (
                    tried <= value - 1e-4 * fraction * decrement
                ):
                    break
                fraction *= min(0.5, MAX_MOVE / (fraction * move)) if isfinite(move) else 0.1
            memcpy(b, trial, size * sizeof(double))
            value, settled = tried, move < LAST_MOVE
            if settled or unpenalised and decrement < 1e-11 * unit and move > 0.02:
                break
    return value, settled and isfinite(value)
