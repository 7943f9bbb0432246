"""Least squares with a quadratic penalty on a curve's differences, by a Riccati recursion.

The state at a point is the curve's value and its divided differences up to `order`; the change
in the last of them is what is penalised. Banded normal equations for the same problem have a
condition number near L ** (2 * order + 2) on a stretch of L points without a bend. This recursion
never takes a difference of the curve, nor divides by a gap in x, so it keeps its digits.
"""

import numpy as np

cimport cython
cimport numpy as cnp

from oddsmith._kernels.arrays cimport doubles

cnp.import_array()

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
    double* gains
    double* move
    double* dual_move


cdef inline double span(const System* system, Py_ssize_t i, int level) noexcept nogil:
    return (system.x[min(i + level, system.n_points - 1)] - system.x[i]) * (1.0 / level)


cdef void sweep_back(System system, State* start, bint refactor) noexcept nogil:
    """Carry the cost of the points ahead, a quadratic in the state, back to the first point."""
    cdef int size = sizeof(State) // sizeof(double), top = size - 1, j, k
    cdef double[4][4] curve  # Its lower triangle.
    cdef double[4] slope, gain
    cdef double damping, give, pull, step, before
    cdef Py_ssize_t i
    cdef double* stored
    for j in range(size):
        slope[j] = 0
        for k in range(size):
            curve[j][k] = 0
    for i in range(system.n_points - 1, -1, -1):
        if i < system.n_changes:
            stored, give = system.gains + i * (size + 1), system.give[i]
            if refactor:
                stored[size] = damping = 1 / (1 + give * curve[top][top])
                for j in range(size):
                    stored[j] = gain[j] = curve[top][j] * damping
                for j in range(top):
                    for k in range(j + 1):
                        curve[j][k] -= give * curve[top][k] * gain[j]
                for j in range(size):
                    curve[top][j] = gain[j]
            else:
                damping = stored[size]
                for j in range(size):
                    gain[j] = stored[j]
            pull = slope[top] + system.dual[i]
            system.dual_move[i] = -pull * damping - gain[top] * system.centre[i]
            pull = system.centre[i] - give * pull
            for j in range(size):
                slope[j] += gain[j] * pull
        for j in range(top, 0, -1):
            step = span(&system, i, j)
            slope[j] += step * slope[j - 1]
            if refactor:
                before = curve[j][j - 1]
                for k in range(size):
                    if k < j:
                        curve[j][k] += step * curve[j - 1][k]
                    elif k > j:
                        curve[k][j] += step * curve[k][j - 1]
                curve[j][j] += step * (before + curve[j][j - 1])
        slope[0] -= system.weights[i] * system.residual[i]
        curve[0][0] += system.weights[i]
    stored = system.gains + system.n_changes * (size + 1)
    for j in range(size):
        start.values[j] = -slope[j]
        for k in range(j + 1 if refactor else 0):
            stored[j * size + k] = stored[k * size + j] = curve[j][k]


cdef void solve_small(const double* matrix, double* x, int size) noexcept nogil:
    cdef double[4][4] rows
    cdef int i, j, k
    cdef double factor
    for i in range(size):
        for j in range(size):
            rows[i][j] = matrix[i * size + j]
    for i in range(size):
        for j in range(size):
            if j != i:
                factor = rows[j][i] / rows[i][i]
                x[j] -= factor * x[i]
                for k in range(i, size):
                    rows[j][k] -= factor * rows[i][k]
    for i in range(size):
        x[i] /= rows[i][i]


cdef void sweep_both(System system, State* start, bint refactor) noexcept nogil:
    cdef int size = sizeof(State) // sizeof(double), top = size - 1, j
    cdef double[4] state
    cdef double change
    cdef Py_ssize_t i
    if refactor:
        sweep_back(system, start, True)
    else:
        sweep_back(system, start, False)
    solve_small(system.gains + system.n_changes * (size + 1), start.values, size)
    for j in range(size):
        state[j] = start.values[j]
    for i in range(system.n_points):
        system.move[i] = state[0]
        for j in range(top):
            state[j] += span(&system, i, j + 1) * state[j + 1]
        if i < system.n_changes:
            change = system.dual_move[i]
            for j in range(size):
                change -= system.gains[i * (size + 1) + j] * state[j]
            system.dual_move[i] = change
            state[top] = (state[top] + system.centre[i]) + system.give[i] * change


@cython.final
cdef class Smoother:
    """For rising `x`, and an order from 1 to 3 that is below the count of weighted points."""

    def __init__(self, cnp.ndarray x not None, cnp.ndarray weights not None, int order):
        if not 1 <= order <= min(3, len(x) - 1):
            raise ValueError("the smoother needs an order from 1 to 3, and more points than that")
        self.n_points, self.n_changes, self.order = len(x), len(x) - order - 1, order
        gains = np.empty(self.n_changes * (order + 2) + 16)
        self.owners = x, weights, gains
        self.x, self.weights = doubles(x, self.n_points), doubles(weights, self.n_points)
        self.gains = doubles(gains, len(gains))

    cdef void solve(
        self, const double* give, const double* residual, const double* dual, const double* centre,
        double* move, double* dual_move, bint refactor,
    ) noexcept nogil:
        """Minimise sum(w (residual - move)^2) / 2 + sum(dual z + (z - centre)^2 / (2 give)).

        z is D move, and `dual_move` becomes (z - centre) / give, or its limit where `give` is 0.
        """
        cdef System system = System(
            self.n_points, self.n_changes, self.x, self.weights, give, residual, dual, centre,
            self.gains, move, dual_move,
        )
        cdef Cubic start
        if self.order == 1:
            sweep_both(system, <Line*>&start, refactor)
        elif self.order == 2:
            sweep_both(system, <Parabola*>&start, refactor)
        else:
            sweep_both(system, &start, refactor)

    def smooth(self, cnp.ndarray y not None, cnp.ndarray give not None):
        """Return the curve whose changes z cost z^2 / (2 give), and the dual z / give."""
        cdef Py_ssize_t n = self.n_points, m = self.n_changes
        curve, dual, nothing = np.empty(n), np.empty(m), np.zeros(m)
        cdef double* inputs[3]
        inputs[:] = [doubles(give, m), doubles(y, n), doubles(nothing, m)]
        cdef double* outputs[2]
        outputs[:] = [doubles(curve, n), doubles(dual, m)]
        with nogil:
            self.solve(inputs[0], inputs[1], inputs[2], inputs[2], outputs[0], outputs[1], True)
        return curve, dual
