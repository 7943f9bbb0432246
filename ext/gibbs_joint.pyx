"""Moves of all the coefficients at once, which correlated columns need."""

import numpy as np

cimport numpy as cnp
from libc.math cimport INFINITY, M_PI_2, ceil, cos, exp, log, sin, sqrt
from libc.string cimport memcpy, memset

from oddsmith._kernels.arrays cimport doubles
from oddsmith._kernels.gibbs_state cimport combine, prior_variance, scale_prior
from oddsmith._kernels.loss cimport Derivatives, Loss
from oddsmith._kernels.pool cimport check_interrupt
from oddsmith._kernels.products cimport (
    PANEL_ROWS,
    Grid,
    Panel,
    add_inner_products,
    add_multiple,
    dot,
)
from oddsmith._kernels.variates cimport exponential, gamma, normal, uniform

cnp.import_array()

cdef enum:
    MOST_KICKS = 8
    SCALE_TRIES = 3
    SLAB = 96  # Rows of a product that are computed between two looks for Ctrl-C.

cdef double PIVOT_FLOOR = 1e-12


cdef class JointMove:
    def __cinit__(self):
        self.factor, self.owners = Cholesky(1), []

    cdef double* allocate(self, Py_ssize_t size) except NULL:
        """Return zeros that start on a cache line and live as long as this move."""
        memory = np.zeros(size + 8)
        self.owners.append(memory)
        return <double*>((<size_t>doubles(memory, size + 8) + 63) // 64 * 64)

    cdef int prepare(self, State* state, bint adapt) except -1 nogil:
        """Called before each batch of steps."""
        return 0

    cdef int move(self, State* state, bint adapt) except -1 nogil:
        return 0


cdef int add_lower_products(
    Panel vectors, Py_ssize_t length, const double* weights, double* out
) except -1 nogil:
    cdef Py_ssize_t start, stop
    for start from 0 <= start < vectors.count by SLAB:
        check_interrupt()
        stop = min(start + SLAB, vectors.count)
        add_inner_products(
            Panel(vectors.vectors + start, stop - start), Panel(vectors.vectors, stop), length,
            weights, 1, start, Grid(out + start * vectors.count, vectors.count, 1),
        )
    return 0


cdef int factorise(Cholesky factor, Py_ssize_t size) except -1 nogil:
    """Return whether the factor is accurate. If not, the move is left to the sweeps.

    That keeps the posterior, because the matrix does not depend on the coefficients.
    """
    factor.size = 0
    while factor.size < size:
        check_interrupt()
        factor.extend(min(factor.size + 4 * SLAB, size), PIVOT_FLOOR, True)
        if not factor.smallest_pivot > PIVOT_FLOOR:
            return False
    return True


cdef class TallMove(JointMove):
    """A draw through the p by p precision matrix.

    With a `loss`, that matrix belongs to a Gaussian approximation which is fixed after warm-up.
    Its dynamics are solved exactly, and kicks from the remainder with a Metropolis test make the
    move exact (split Hamiltonian Monte Carlo; Shahbaba et al. 2014). No latent variable slows it.
    """

    cdef Loss loss
    cdef Py_ssize_t batches, seen, n_active
    cdef double angle
    cdef Py_ssize_t* active
    cdef double* gram
    cdef double* linear
    cdef double* mean
    cdef double* position
    cdef double* velocity
    cdef double* force
    cdef double* push
    cdef double* trial
    cdef double* curvature
    cdef double* pull
    cdef double* eta
    cdef double* eta_sum
    cdef Derivatives rows

    def __init__(self, Py_ssize_t n_rows, Py_ssize_t size, Loss loss):
        self.loss, self.angle = loss, 0.8
        self.factor.reserve(size)
        self.active = <Py_ssize_t*>self.allocate(size)
        self.gram = self.allocate(size * size)
        self.linear, self.mean = self.allocate(size), self.allocate(size)
        self.position, self.velocity = self.allocate(size), self.allocate(size)
        self.force, self.push = self.allocate(size), self.allocate(size)
        self.trial = self.allocate(size)
        self.curvature, self.pull = self.allocate(n_rows), self.allocate(n_rows)
        self.eta, self.eta_sum = self.allocate(n_rows), self.allocate(n_rows)
        self.rows = Derivatives(self.allocate(n_rows), self.allocate(n_rows), NULL)

    cdef int prepare(self, State* state, bint adapt) except -1 nogil:
        cdef Py_ssize_t i, n = state.n_rows
        cdef bint is_due = adapt and not self.batches & (self.batches - 1)
        if self.batches == 0 or (self.loss is not None and is_due):
            if self.loss is not None:
                for i in range(n):
                    self.eta[i] = self.eta_sum[i] / self.seen if self.seen else state.eta[i]
                    self.eta_sum[i] = 0
                self.seen = 0
                self.loss.evaluate(
                    0, n, self.eta, Derivatives(self.rows.slope, self.curvature, NULL), False
                )
                for i in range(n):
                    self.pull[i] = self.curvature[i] * self.eta[i] - self.rows.slope[i]
            memset(self.gram, 0, state.size * state.size * sizeof(double))
            add_lower_products(
                Panel(state.columns, state.size), n,
                NULL if self.loss is None else self.curvature, self.gram,
            )
        self.batches += 1
        cdef const double* pull = state.pull if self.loss is None else self.pull
        for i in range(state.size):
            self.linear[i] = dot(state.columns[i], pull, n)
        return 0

    cdef int move(self, State* state, bint adapt) except -1 nogil:
        cdef Py_ssize_t i, j, count = 0
        cdef double* row
        for j in range(state.size):
            self.active[count] = j
            count += state.local[j] > 0
        self.n_active = count
        for i in range(count):
            j, row = self.active[i], self.factor.values + i * self.factor.step
            self.pick(self.gram + j * state.size, row, i + 1)
            row[i] += 1 / prior_variance(state, j)
        if not factorise(self.factor, count):
            return 0
        for i in range(count):
            self.push[i] = sqrt(state.noise) * normal(state.random)
            self.velocity[i] = dot(self.factor.values + i * self.factor.step, self.push, i + 1)
        self.pick(self.linear, self.mean, count)
        if self.loss is None:
            add_multiple(self.mean, 1, self.velocity, count)
            self.factor.solve(self.mean)
            for i in range(count):
                state.coef[self.active[i]] = self.mean[i]
            combine(state, state.coef, state.eta)
            return 0
        self.factor.solve(self.mean)
        self.factor.solve(self.velocity)
        return self.follow_orbit(state, adapt)

    cdef void pick(self, const double* values, double* out, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(count):
            out[i] = values[self.active[i]]

    cdef double remainder(self, State* state, const double* eta) noexcept nogil:
        """The loss less its approximation. Its derivative is left in `rows.slope`."""
        cdef double value = self.loss.evaluate(0, state.n_rows, eta, self.rows, False)
        cdef Py_ssize_t i
        for i in range(state.n_rows):
            self.rows.curvature[i] = self.pull[i] - 0.5 * self.curvature[i] * eta[i]
            self.rows.slope[i] += self.pull[i] - self.curvature[i] * eta[i]
        return value + dot(self.rows.curvature, eta, state.n_rows)

    cdef void rotate(self, State* state, double angle) noexcept nogil:
        cdef double x, cosine = cos(angle), sine = sin(angle)
        cdef Py_ssize_t i
        for i in range(self.n_active):
            x = self.position[i]
            self.position[i] = cosine * x + sine * self.velocity[i]
            self.velocity[i] = cosine * self.velocity[i] - sine * x
            self.trial[self.active[i]] = self.mean[i] + self.position[i]
        combine(state, self.trial, self.eta)

    cdef int follow_orbit(self, State* state, bint adapt) except -1 nogil:
        cdef Py_ssize_t i, kick, count = self.n_active
        cdef Py_ssize_t kicks = <Py_ssize_t>min(ceil(M_PI_2 / self.angle), <double>MOST_KICKS)
        cdef double step = min(self.angle, M_PI_2 / kicks) * (0.8 + 0.4 * uniform(state.random))
        cdef double energy = -self.remainder(state, state.eta)
        memset(self.trial, 0, state.size * sizeof(double))
        for i in range(count):
            self.position[i] = state.coef[self.active[i]] - self.mean[i]
        self.rotate(state, step / 2)
        for kick in range(kicks):
            check_interrupt()
            self.remainder(state, self.eta)
            for i in range(count):
                self.force[i] = self.push[i] = dot(
                    state.columns[self.active[i]], self.rows.slope, state.n_rows
                )
            self.factor.solve(self.push)
            energy += step * (
                step / 2 * dot(self.force, self.push, count) - dot(self.force, self.velocity, count)
            )
            add_multiple(self.velocity, -step, self.push, count)
            self.rotate(state, step if kick + 1 < kicks else step / 2)
        energy += self.remainder(state, self.eta)
        cdef bint accepted = energy < exponential(state.random)
        if accepted:
            memcpy(state.coef, self.trial, state.size * sizeof(double))
            memcpy(state.eta, self.eta, state.n_rows * sizeof(double))
        if adapt:
            self.angle = max(min(self.angle * exp(0.1 * (accepted - 0.75)), 2.0), 0.01)
            add_multiple(self.eta_sum, 1, state.eta, state.n_rows)
            self.seen += 1
        return 0


cdef class WideMove(JointMove):
    """A draw through the n by n covariance of the rows (Bhattacharya et al. 2016).

    With `collapse`, for a Gaussian response, the scale and the noise are first drawn with every
    coefficient integrated out (Johndrow et al. 2020).
    """

    cdef bint collapse
    cdef double stride, squares
    cdef double* kernel
    cdef double* block
    cdef const double** rows
    cdef double* root
    cdef double* solved

    def __init__(self, Py_ssize_t n_rows, bint collapse):
        cdef Py_ssize_t i
        self.collapse, self.stride = collapse, 0.5
        self.factor.reserve(n_rows)
        self.kernel = self.allocate(n_rows * n_rows)
        self.block = self.allocate(n_rows * (PANEL_ROWS + 8))
        self.rows = <const double**>self.allocate(n_rows)
        self.root, self.solved = self.allocate(n_rows), self.allocate(n_rows)
        for i in range(n_rows):
            self.rows[i] = self.block + i * (PANEL_ROWS + 8)

    cdef int fill_kernel(self, State* state) except -1 nogil:
        cdef Py_ssize_t i, j, count = 0, n = state.n_rows
        cdef double spread
        memset(self.kernel, 0, n * n * sizeof(double))
        for j in range(state.size):
            if state.local[j]:
                spread = sqrt(prior_variance(state, j))
                for i in range(n):
                    self.block[i * (PANEL_ROWS + 8) + count] = spread * state.columns[j][i]
                count += 1
            if count == PANEL_ROWS or (count and j == state.size - 1):
                add_lower_products(Panel(self.rows, n), count, NULL, self.kernel)
                count = 0
        return 0

    cdef int factorise_at(self, Py_ssize_t n, double stretch) except -1 nogil:
        cdef Py_ssize_t i, k
        cdef double* row
        cdef double weight
        for i in range(n):
            row = self.factor.values + i * self.factor.step
            weight = stretch * stretch * self.root[i]
            for k in range(i + 1):
                row[k] = weight * self.root[k] * self.kernel[i * n + k]
            row[i] += 1
        return factorise(self.factor, n)

    cdef double marginal(self, State* state, double stretch) except? -1 nogil:
        """The log density of the log of the scale, at `stretch` times its value."""
        cdef Py_ssize_t i, n = state.n_rows
        cdef double result = scale_prior(state, stretch * state.scale)
        if not self.factorise_at(n, stretch):
            return -INFINITY
        memcpy(self.solved, state.pull, n * sizeof(double))
        self.factor.solve(self.solved)
        self.squares = state.squares + dot(self.solved, state.pull, n)
        for i in range(n):
            result += log(self.factor.inverse[i])
        if state.learns_noise:
            return result - state.count / 2 * log(self.squares)
        return result - self.squares / (2 * state.noise)

    cdef int draw_scales(self, State* state, bint adapt) except -1 nogil:
        cdef double proposal, density, stretch = 1, current = self.marginal(state, 1)
        cdef double squares = self.squares
        cdef bint accepted = True
        if current == -INFINITY:
            return False
        for _ in range(SCALE_TRIES if state.learns_scale else 0):
            proposal = stretch * exp(self.stride * normal(state.random))
            density = self.marginal(state, proposal)
            accepted = current - density < exponential(state.random)
            if accepted:
                stretch, current, squares = proposal, density, self.squares
            if adapt:
                self.stride = min(self.stride * exp(0.1 * (accepted - 0.44)), 3.0)
        if not accepted:
            self.factorise_at(state.n_rows, stretch)
        state.scale *= stretch
        if state.learns_noise:
            state.noise = squares / (2 * gamma(state.random, state.count / 2))
        return True

    cdef int move(self, State* state, bint adapt) except -1 nogil:
        cdef Py_ssize_t i, j, n = state.n_rows
        self.fill_kernel(state)
        for i in range(n):
            self.root[i] = sqrt(max(state.precision[i], 1e-100))
        if not (self.draw_scales(state, adapt) if self.collapse else self.factorise_at(n, 1)):
            return 0
        for j in range(state.size):
            state.coef[j] = 0
            if state.local[j]:
                state.coef[j] = sqrt(state.noise * prior_variance(state, j)) * normal(state.random)
        combine(state, state.coef, state.eta)
        for i in range(n):
            self.solved[i] = (
                state.pull[i] / self.root[i] - self.root[i] * state.eta[i]
                - sqrt(state.noise) * normal(state.random)
            )
        self.factor.solve(self.solved)
        for i in range(n):
            self.solved[i] *= self.root[i]
        for j in range(state.size):
            if state.local[j]:
                state.coef[j] += prior_variance(state, j) * dot(state.columns[j], self.solved, n)
        combine(state, state.coef, state.eta)
        return 0
