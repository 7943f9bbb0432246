"""Least squares with a quadratic penalty on a curve's differences, by a Riccati recursion.

The state at a point is the curve's value and its divided differences up to `order`; the change
in the last of them is what is penalised. Banded normal equations for the same problem have a
condition number near L ** (2 * order + 2) on a stretch of L points without a bend. This recursion
never takes a difference of the curve, nor divides by a gap in x, so it keeps its digits.

The curvature of the cost ahead is held as a weighted sum of squares of unit triangular rows, which
rotations update. As one matrix it would lose twice the digits, wherever gaps differ in length.
Even so, a curve that follows noise through such gaps has huge derivatives: for that a `precise`
smoother works in quadruple precision, in software.
"""

import numpy as np

cimport cython
cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

cdef extern from "always_inline.h":
    pass

cdef extern from *:
    """
    #ifdef __SIZEOF_FLOAT128__
    typedef __float128 quadruple;
    #else
    typedef long double quadruple;
    #endif
    """
    ctypedef long double quadruple

ctypedef fused real:
    double
    quadruple

cdef double NO_WEIGHT = 1e-200  # Spares the rotations a test for zero.

cdef struct Line:
    double[2] values
cdef struct Parabola:
    double[3] values
cdef struct Cubic:
    double[4] values

# The state's size is then a constant, and its loops unroll into registers.
ctypedef fused State:
    Line
    Parabola
    Cubic

cdef struct System:
    Py_ssize_t n_points, n_changes
    const double* x
    const double* weights
    const double* give
    const double* residual
    const double* dual
    const double* centre
    double* move
    double* dual_move


cdef inline real span(const System* system, Py_ssize_t i, int level, real one) noexcept nogil:
    return (one * system.x[min(i + level, system.n_points - 1)] - system.x[i]) * (one / level)


cdef inline void sweep_back(
    System system, State* shape, real* gains, real* state, bint refactor, bint plain
) noexcept nogil:
    """Carry the cost of the points ahead back to the first point, and find its state.

    The cost is slope' state plus the sum of weight[j] * (rows[j]' state)^2 / 2. In a `plain`
    solve, with no dual or centre, `slope` multiplies the rows too. That keeps the digits of a light
    point beside a heavy one, but a large dual would no longer cancel exactly.
    """
    cdef int size = sizeof(State) // sizeof(double), top = size - 1, j, k
    cdef real[4][4] rows  # Below the diagonal.
    cdef real[4] weight, slope
    cdef real give, pull, step, lead, inverse, keep, take, one = 1
    cdef Py_ssize_t i
    cdef real* first = gains + system.n_changes * (size + 2)
    cdef real* stored
    for j in range(size):
        weight[j], slope[j] = NO_WEIGHT, 0
        for k in range(size):
            rows[j][k] = 0
    for i in range(system.n_points - 1, -1, -1):
        if i < system.n_changes:  # Only the top row has the state that the change moves.
            stored, give = gains + i * (size + 2), system.give[i]
            if refactor:
                stored[size] = 1 / (1 + give * weight[top])
                stored[top] = weight[top] = weight[top] * stored[size]
                for j in range(top):
                    stored[j] = weight[top] * rows[top][j]
            pull = slope[top] if plain else slope[top] + system.dual[i]
            stored[size + 1] = -pull * stored[size]
            if plain:
                slope[top] = pull * stored[size]
            else:
                for j in range(size):
                    slope[j] += stored[j] * (system.centre[i] - give * pull)
        for j in range(top, 0, -1):  # The step gives row j - 1 an entry j, which row j absorbs.
            step = span(&system, i, j, one)
            if refactor:
                lead = 1 + step * rows[j][j - 1]
                keep, take = weight[j] * lead, weight[j - 1] * step
                inverse = 1 / (keep * lead + take * step)
                weight[j], weight[j - 1] = (
                    keep * lead + take * step, weight[j - 1] * (weight[j] * inverse)
                )
                keep, take = keep * inverse, take * inverse
                for k in range(j + 1, size):
                    rows[k][j] += step * rows[k][j - 1]
                for k in range(j - 1):
                    rows[j][k], rows[j - 1][k] = (
                        keep * rows[j][k] + take * rows[j - 1][k],
                        lead * rows[j - 1][k] - step * rows[j][k],
                    )
                rows[j][j - 1] = keep * rows[j][j - 1] + take
            if plain:
                slope[j], slope[j - 1] = (
                    lead * slope[j] + step * slope[j - 1], keep * slope[j - 1] - take * slope[j]
                )
            else:
                slope[j] += step * slope[j - 1]
        weight[0] += system.weights[i]
        slope[0] -= one * system.weights[i] * system.residual[i]
    for j in range(size if refactor else 0):
        for k in range(j + 1):
            first[j * size + k] = rows[j][k] if k < j else weight[j]
    for j in range(top, 0, -1):
        for k in range(0 if plain else j):
            slope[k] -= first[j * size + k] * slope[j]
    for j in range(size):
        state[j] = -slope[j] / first[j * size + j]
        for k in range(j):
            state[j] -= first[j * size + k] * state[k]


cdef void sweep_both(System system, State* shape, real* gains, bint refactor) noexcept nogil:
    cdef int size = sizeof(State) // sizeof(double), top = size - 1, j
    cdef real[4] state
    cdef real rest, moved, one = 1
    cdef const real* stored
    cdef Py_ssize_t i
    if not system.dual:
        sweep_back(system, shape, gains, &state[0], True, True)
    elif refactor:
        sweep_back(system, shape, gains, &state[0], True, False)
    else:
        sweep_back(system, shape, gains, &state[0], False, False)
    for i in range(system.n_points):
        system.move[i] = state[0]
        for j in range(top):
            state[j] += span(&system, i, j + 1, one) * state[j + 1]
        if i < system.n_changes:
            stored = gains + i * (size + 2)
            rest, moved = stored[size + 1], state[top] + (system.centre[i] if system.dual else 0)
            for j in range(top):
                rest -= stored[j] * state[j]
            system.dual_move[i] = rest - stored[top] * moved
            state[top] = stored[size] * moved + system.give[i] * rest


cdef void sweep_order(System system, int order, real* gains, bint refactor) noexcept nogil:
    if order == 1:
        sweep_both(system, <Line*>NULL, gains, refactor)
    elif order == 2:
        sweep_both(system, <Parabola*>NULL, gains, refactor)
    else:
        sweep_both(system, <Cubic*>NULL, gains, refactor)


@cython.final
cdef class Smoother:
    """For rising `x`, and an order from 1 to 3 that is below the count of weighted points."""

    def __init__(
        self, cnp.ndarray x not None, cnp.ndarray weights not None, int order, bint precise=False
    ):
        if not 1 <= order <= min(3, len(x) - 1):
            raise ValueError("the smoother needs an order from 1 to 3, and more points than that")
        self.n_points, self.n_changes, self.order = len(x), len(x) - order - 1, order
        gains = np.empty((self.n_changes * (order + 3) + 16) * (1 + precise))
        self.owners, self.precise = (x, weights, gains), precise
        self.x, self.weights = doubles(x, self.n_points), doubles(weights, self.n_points)
        self.gains = doubles(gains, len(gains))

    cdef void solve(
        self, const double* give, const double* residual, const double* dual, const double* centre,
        double* move, double* dual_move, bint refactor,
    ) noexcept nogil:
        """Minimise sum(w (residual - move)^2) / 2 + sum(dual z + (z - centre)^2 / (2 give)).

        z is D move, and `dual_move` becomes (z - centre) / give, or its limit where `give` is 0.
        `dual` and `centre` may both be NULL, for zeros.
        """
        cdef System system = System(
            self.n_points, self.n_changes, self.x, self.weights, give, residual, dual, centre,
            move, dual_move,
        )
        if self.precise:
            sweep_order(system, self.order, <quadruple*>self.gains, refactor)
        else:
            sweep_order(system, self.order, self.gains, refactor)

    def smooth(self, cnp.ndarray y not None, cnp.ndarray give not None):
        """Return the curve whose changes z cost z^2 / (2 give), and the dual z / give."""
        cdef Py_ssize_t n = self.n_points, m = self.n_changes
        curve, dual = np.empty(n), np.empty(m)
        cdef double* arrays[4]
        arrays[:] = [doubles(give, m), doubles(y, n), doubles(curve, n), doubles(dual, m)]
        with nogil:
            self.solve(arrays[0], arrays[1], NULL, NULL, arrays[2], arrays[3], True)
        return curve, dual
