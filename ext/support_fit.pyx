"""Newton's method on a few of a design's columns, with a ridge, giving up on hopeless fits."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isfinite, log
from libc.string cimport memcpy

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.cholesky cimport Cholesky
from oddsmith._kernels.design cimport Selection, selection_of
from oddsmith._kernels.products cimport add_multiple, dot

cnp.import_array()

cdef int MAX_ITERATIONS = 200
cdef double MAX_MOVE = 12
cdef double LEAST_PIVOT = 1e-13
cdef double LAST_MOVE = 3e-5  # The step squares the error that it leaves.

# The penalty is (sum(ridge * coef^2) + (level' coef)^2) / 2, and `level` may be NULL.
cdef struct Prior:
    const double* ridge
    const double* level


cdef double evaluate(
    Likelihood likelihood, Selection columns, Prior prior, const double* coef, double* gradient
) except? -1 nogil:
    pool.check_interrupt()
    likelihood.evaluate(columns, coef, gradient)
    cdef double height, value = likelihood.value
    cdef Py_ssize_t i
    for i in range(columns.count):
        value += 0.5 * prior.ridge[i] * coef[i] * coef[i]
        gradient[i] += prior.ridge[i] * coef[i]
    if prior.level:
        height = dot(prior.level, coef, columns.count)
        value += 0.5 * height * height
        add_multiple(gradient, height, prior.level, columns.count)
    return value


cdef int factor_hessian(
    Likelihood likelihood, Selection columns, Prior prior, Cholesky factor
) except -1 nogil:
    """Factor the penalised Hessian of the last evaluation."""
    cdef Py_ssize_t i
    factor.size = 0
    factor.reserve(columns.count)
    likelihood.hessian(likelihood.rows, columns.ids, 0, columns.count, factor.values, factor.step)
    for i in range(columns.count):
        factor.values[i * factor.step + i] += prior.ridge[i]
        if prior.level:
            add_multiple(factor.values + i * factor.step, prior.level[i], prior.level, i + 1)
    return factor.extend(columns.count, LEAST_PIVOT, True)


cdef (double, bint) fit_support(
    Likelihood likelihood, cnp.ndarray columns, cnp.ndarray ridge, cnp.ndarray coef,
    double to_beat, cnp.ndarray level=None,
) except *:
    """Update `coef`, and return the penalised value and whether it is a minimum.

    The value is infinite if the fit was left because it would not come below `to_beat`.
    """
    cdef Selection support = selection_of(likelihood.design, columns)
    cdef Py_ssize_t i, size = support.count
    work = np.empty(3 * size)
    cdef double* b = doubles(coef, size)
    cdef Prior prior = Prior(doubles(ridge, size), doubles(level, size))
    cdef double* gradient = doubles(work, 3 * size)
    cdef double* step = gradient + size
    cdef double* trial = step + size
    cdef double value, tried, decrement, fraction, move = INFINITY
    cdef double unit = likelihood.loss.total_weight / likelihood.loss.n_rows
    cdef bint settled = False, quadratic = likelihood.loss.quadratic
    cdef bint unpenalised = not (prior.level or dot(prior.ridge, prior.ridge, size))
    cdef Cholesky factor = Cholesky(likelihood.design.n_threads)
    likelihood.design.cache(support)
    with nogil:
        value = evaluate(likelihood, support, prior, b, gradient)
        for _ in range(MAX_ITERATIONS if isfinite(value) else 0):
            factor_hessian(likelihood, support, prior, factor)
            for i in range(size):
                step[i] = -gradient[i]
            factor.solve(step)
            decrement = -dot(gradient, step, size)
            if value - 2 * decrement > to_beat:
                value = INFINITY
                break
            fraction = 1
            while fraction > 1e-30:
                for i in range(size):
                    trial[i] = b[i] + fraction * step[i]
                tried = evaluate(likelihood, support, prior, trial, gradient)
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


def laplace_integral(
    Likelihood likelihood not None, cnp.ndarray columns not None, cnp.ndarray ridge not None,
    cnp.ndarray level not None, cnp.ndarray coef not None,
):
    """Return the penalised minimum plus half the log determinant of its Hessian, or NaN."""
    cdef Selection support = selection_of(likelihood.design, columns)
    cdef Prior prior = Prior(doubles(ridge, support.count), doubles(level, support.count))
    cdef Cholesky factor = Cholesky(likelihood.design.n_threads)
    cdef Py_ssize_t i
    cdef double value
    cdef bint settled
    value, settled = fit_support(likelihood, columns, ridge, coef, INFINITY, level)
    with nogil:
        factor_hessian(likelihood, support, prior, factor)
    if not (settled and factor.smallest_pivot > LEAST_PIVOT):
        return NAN
    for i in range(support.count):
        value -= log(factor.inverse[i])
    return value
