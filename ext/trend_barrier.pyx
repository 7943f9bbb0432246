"""Trend filtering of orders 1 to 3, by Mehrotra's interior-point method.

The changes z = D curve are `up - down`, and the dual u lies `above` -lam and `below` lam. The
iterate holds z itself, since differences of a rounded curve, times a large lam, are only noise.
"""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memset

cimport oddsmith._kernels.pool as pool
from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.simd cimport LANES, larger, largest, load, splat, store, total, vec
from oddsmith._kernels.trend_smoother cimport Smoother

cnp.import_array()

cdef int MAX_ITERATIONS = 200
cdef int PATIENCE = 10
cdef double TO_BOUNDARY = 0.97

# The arrays of changes are padded to `size` with pairs that no equation touches.
cdef struct Iterate:
    Py_ssize_t size
    double* up
    double* down
    double* below
    double* above
    double* give
    double* dual
    double* centre
    double* dual_move
    double* up_move
    double* down_move
    double* residual
    double* move

cdef struct Best:
    double gap
    double* residual
    double* changes


cdef double aim_at_optimum(Iterate it, double* absolute_changes) noexcept nogil:
    """Set up the predictor's system, and return the summed complementarity."""
    cdef vec up, down, below, above, products = splat(0), changes = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < it.size by LANES:
        up, down = load(it.up + i), load(it.down + i)
        below, above = load(it.below + i), load(it.above + i)
        store(it.give + i, (up * above + down * below) / (below * above))
        store(it.dual + i, 0.5 * (above - below))
        store(it.centre + i, down - up)
        products += up * below + down * above
        changes += larger(up - down, down - up)
    absolute_changes[0] = total(changes)
    return total(products)


cdef double predicted_share(Iterate it, double complementarity) noexcept nogil:
    """The share of the complementarity that would be left after the predictor's longest step."""
    cdef vec move, rise, fall, speed = splat(1), second_order = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < it.size by LANES:
        move = load(it.dual_move + i)
        rise, fall = move / load(it.below + i), -move / load(it.above + i)
        speed = larger(speed, larger(larger(rise, fall), 1.0 + larger(-rise, -fall)))
        store(it.up_move + i, load(it.up + i) * (rise - 1.0))
        store(it.down_move + i, load(it.down + i) * (fall - 1.0))
        second_order += (load(it.down_move + i) - load(it.up_move + i)) * move
    cdef double step = 1 / largest(speed)
    return min(max(1 - step + step * step * total(second_order) / complementarity, 0.0), 1.0)


cdef void aim_at_centre(Iterate it, double target) noexcept nogil:
    """Set up the corrector's system, leaving the moves that hold if the dual stays still."""
    cdef vec move, up, down
    cdef Py_ssize_t i
    for i from 0 <= i < it.size by LANES:
        move = load(it.dual_move + i)
        up = (target + load(it.up_move + i) * move) / load(it.below + i) - load(it.up + i)
        down = (target - load(it.down_move + i) * move) / load(it.above + i) - load(it.down + i)
        store(it.up_move + i, up)
        store(it.down_move + i, down)
        store(it.centre + i, up - down)


cdef void advance(Iterate it, Py_ssize_t n_points) noexcept nogil:
    cdef vec move, rise, fall, up, down, speed = splat(TO_BOUNDARY)
    cdef Py_ssize_t i
    for i from 0 <= i < it.size by LANES:
        move = load(it.dual_move + i)
        rise, fall = move / load(it.below + i), -move / load(it.above + i)
        up = load(it.up_move + i) + load(it.up + i) * rise
        down = load(it.down_move + i) + load(it.down + i) * fall
        store(it.up_move + i, up)
        store(it.down_move + i, down)
        speed = larger(speed, larger(
            larger(rise, fall), larger(-up / load(it.up + i), -down / load(it.down + i))
        ))
    cdef double step = TO_BOUNDARY / largest(speed)
    add_multiple(it.up, step, it.up_move, it.size)
    add_multiple(it.down, step, it.down_move, it.size)
    add_multiple(it.below, -step, it.dual_move, it.size)
    add_multiple(it.above, step, it.dual_move, it.size)
    add_multiple(it.residual, -step, it.move, n_points)


cdef double weighted_square(const double* values, Smoother smoother) noexcept nogil:
    cdef double result = 0
    cdef Py_ssize_t i
    for i in range(smoother.n_points):
        result += smoother.weights[i] * values[i] * values[i]
    return result


cdef inline double change_after(const Iterate* it, Py_ssize_t i) noexcept nogil:
    return (it.up[i] - it.down[i] + it.centre[i]) + it.give[i] * it.dual_move[i]


cdef double duality_gap(Iterate it, Smoother smoother, double lam, double squares) noexcept nogil:
    """The gap after the whole of the last step, where D' u = w residual. u is shrunk to its box."""
    cdef double change, peak = lam, gap = 0
    cdef Py_ssize_t i
    for i in range(smoother.n_changes):
        peak = max(peak, fabs(it.dual[i] + it.dual_move[i]))
    cdef double shrink = lam / peak
    for i in range(smoother.n_changes):
        change = change_after(&it, i)
        gap += lam * fabs(change) - shrink * (it.dual[i] + it.dual_move[i]) * change
    # Rounding in the step is a share of its size, so a long step certifies nothing.
    return gap + (1 - shrink) * (1 - shrink) * squares + 1.5 * weighted_square(it.move, smoother)


cdef void keep_better(
    Best* best, Iterate it, Smoother smoother, double lam, double squares, double objective
) noexcept nogil:
    cdef double gap = duality_gap(it, smoother, lam, squares) / objective
    cdef Py_ssize_t i
    if gap < best.gap:
        best.gap = gap
        for i in range(smoother.n_points):
            best.residual[i] = it.residual[i] - it.move[i]
        for i in range(smoother.n_changes):
            best.changes[i] = change_after(&it, i)


cdef void solve(Iterate it, Smoother smoother, bint refactor) noexcept nogil:
    smoother.solve(it.give, it.residual, it.dual, it.centre, it.move, it.dual_move, refactor)


def minimise(Smoother smoother not None, cnp.ndarray y not None, double lam, double tolerance):
    """Return the residuals, changes and relative duality gap of the best iterate.

    `y` has no polynomial part, and it and the weights have a scale near 1.
    """
    cdef Py_ssize_t n = smoother.n_points, m = smoother.n_changes, size = (m + 3) // 4 * 4
    # Rows of a length that is no power of two keep out of each other's cache sets.
    cdef Py_ssize_t step = (n + 3) // 16 * 16 + 24
    work, residual, changes = np.zeros((13, step)), np.zeros(n), np.zeros(m)
    work[:2], work[2:4], work[10, :n] = 0.3 / max(lam, sqrt(lam)), lam, y
    cdef double* at = doubles(work, 13 * step)
    cdef double* spare = at + 12 * step
    cdef Best best = Best(INFINITY, doubles(residual, n), doubles(changes, m))
    cdef Iterate it = Iterate(
        size, at, at + step, at + 2 * step, at + 3 * step, at + 4 * step, at + 5 * step,
        at + 6 * step, at + 7 * step, at + 8 * step, at + 9 * step, at + 10 * step, at + 11 * step,
    )
    cdef double complementarity, variation, squares, objective, share, earlier
    cdef int stalls = 0
    with nogil:
        for _ in range(MAX_ITERATIONS):
            pool.check_interrupt()
            complementarity = aim_at_optimum(it, &variation)
            solve(it, smoother, True)
            squares = weighted_square(it.residual, smoother)
            objective, earlier = 0.5 * squares + lam * variation, best.gap
            if complementarity < 1e3 * tolerance * objective:
                keep_better(&best, it, smoother, lam, squares, objective)
            share = predicted_share(it, complementarity)
            if best.gap > tolerance and complementarity < tolerance * objective:
                # Where y is free of noise the predictor's dual can keep leaving its box. A step
                # that only restores the equations stays inside.
                memset(it.centre, 0, size * sizeof(double))
                it.dual_move, spare = spare, it.dual_move
                solve(it, smoother, False)
                keep_better(&best, it, smoother, lam, squares, objective)
                it.dual_move, spare = spare, it.dual_move
                stalls = 0 if best.gap < 0.5 * earlier else stalls + 1
            if best.gap <= tolerance or stalls == PATIENCE or not complementarity > 0:
                break
            aim_at_centre(it, share * share * share * complementarity / (2 * size))
            solve(it, smoother, False)
            advance(it, n)
    return residual, changes, best.gap
