"""One Markov chain for a regression whose prior is a scale mixture of normals."""

import numpy as np

cimport numpy as cnp
from libc.math cimport floor, sqrt
from libc.string cimport memcpy

from oddsmith._kernels.arrays cimport doubles, indices
from oddsmith._kernels.gibbs_joint cimport JointMove
from oddsmith._kernels.gibbs_local cimport swap_pair, update_coefficient
from oddsmith._kernels.gibbs_scales cimport stretch_all, stretch_weak, update_noise
from oddsmith._kernels.gibbs_state cimport Kind, State, combine
from oddsmith._kernels.loss cimport Loss
from oddsmith._kernels.pool cimport check_interrupt
from oddsmith._kernels.products cimport sum_of
from oddsmith._kernels.variates cimport normal_above, polya_gamma, random_of

cnp.import_array()

KINDS = ("elastic_net", "bridge", "horseshoe", "spike_slab")

# A column is held by the scale's move about when its prior variance is this many times the
# variance that the data leave it.
cdef double HOLDING_RATIO = 4


cdef class Chain:
    """A chain for the `Setup` of oddsmith._bayes.setup. `coef` and `local` are its live state."""

    cdef State state
    cdef Loss loss
    cdef JointMove joint
    cdef Py_ssize_t period, steps, n_pairs
    cdef double column_squares
    cdef const Py_ssize_t* pairs
    cdef double* scratch
    cdef tuple owners
    cdef readonly cnp.ndarray coef, local

    def __init__(self, setup, JointMove joint not None, Py_ssize_t period, bit_generator):
        cdef State* state = &self.state
        cdef Py_ssize_t j, size = len(setup.columns), n = setup.loss.n_rows
        cdef cnp.ndarray columns = setup.columns
        if setup.columns.shape != (size, n) or setup.columns.dtype != np.float64 or (
            size and n > 1 and cnp.PyArray_STRIDE(columns, 1) != sizeof(double)
        ):
            raise ValueError("a chain expected a contiguous row of float64 for each coefficient")
        self.loss, self.joint, self.period = setup.loss, joint, period
        self.coef, self.local = np.zeros(size), np.ones(size)
        self.owners = (setup, bit_generator)
        self.scratch = joint.allocate(2 * size + 3 * n)
        self.n_pairs = len(setup.pairs)
        self.pairs = indices(setup.pairs, 3 * self.n_pairs)
        self.column_squares = setup.column_squares

        state.random, state.n_rows, state.size = random_of(bit_generator), n, size
        state.columns = <const double**>joint.allocate(size)
        state.stride = cnp.PyArray_STRIDE(columns, 0) // sizeof(double)
        for j in range(size):
            state.columns[j] = <double*>cnp.PyArray_DATA(columns) + j * state.stride
        state.coef, state.local = doubles(self.coef, size), doubles(self.local, size)
        state.eta, state.precision = joint.allocate(n), joint.allocate(n)
        for j in range(n):
            state.precision[j] = 1
        state.pull = <double*>self.loss.y if self.loss.quadratic else joint.allocate(n)
        state.first = setup.intercept_variance is not None
        if state.first:
            state.local[0] = setup.intercept_variance
        prior = setup.prior
        state.kind = <Kind><int>KINDS.index(prior.kind)
        state.shape, state.damping = prior.shape, prior.damping
        state.typical_scale = prior.typical_scale
        state.learns_scale, state.learns_noise = prior.scale is None, setup.noise is None
        state.scale, state.noise = prior.scale or 1, setup.noise or 1
        state.count, state.squares = setup.n_obs, setup.squares

    @property
    def scales(self):
        """The global scale and the noise's standard deviation."""
        return self.state.scale, sqrt(self.state.noise)

    @scales.setter
    def scales(self, values):
        self.state.scale, self.state.noise = values[0], values[1] * values[1]

    def advance(self, cnp.ndarray out not None, Py_ssize_t thin, bint adapt):
        """Fill each row of `out` with the coefficients and the two scales, `thin` steps apart."""
        cdef State* state = &self.state
        cdef Py_ssize_t count = len(out), size = state.size
        cdef double* row = doubles(out, count * (size + 2))
        with nogil:
            combine(state, state.coef, state.eta)
            self.joint.prepare(state, adapt)
            for _draw in range(count):
                for _ in range(thin):
                    self.step(adapt)
                memcpy(row, state.coef, size * sizeof(double))
                row[size], row[size + 1] = state.scale, sqrt(state.noise)
                row += size + 2

    cdef int step(self, bint adapt) except -1 nogil:
        cdef State* state = &self.state
        cdef Py_ssize_t j, between_looks = 1 + (1 << 20) // (state.n_rows + 100)
        cdef const Py_ssize_t* pair
        if not self.loss.quadratic:
            self.draw_latents()
        for j in range(state.size):
            if j % between_looks == 0:
                check_interrupt()
            update_coefficient(state, j)
        for j in range(self.n_pairs):
            pair = self.pairs + 3 * j
            swap_pair(state, pair[0], pair[1], pair[2], self.scratch)
        if state.learns_scale:
            stretch_weak(state, self.information() / HOLDING_RATIO, self.scratch)
        if state.learns_noise:
            update_noise(state)
        # The moves from here on may integrate the latent variables out, which leaves them stale.
        if self.steps % self.period == 0:
            self.joint.move(state, adapt)
        if state.learns_scale and not self.loss.quadratic:
            stretch_all(state, self.loss, self.scratch)
        self.steps += 1
        return 0

    cdef double information(self) noexcept nogil:
        """The curvature along a typical column."""
        if self.loss.quadratic:
            return self.column_squares
        return sum_of(self.state.precision, self.state.n_rows)

    cdef int draw_latents(self) except -1 nogil:
        """Polya-Gamma variables for the logit; Albert and Chib's utilities for the probit."""
        cdef State* state = &self.state
        cdef Py_ssize_t i, k, successes
        cdef double weight, offset, eta, errors
        for i in range(state.n_rows):
            if i & 0xffff == 0xffff:
                check_interrupt()
            weight = self.loss.weights[i] if self.loss.weights else 1
            offset = self.loss.offset[i] if self.loss.offset else 0
            eta = state.eta[i] + offset
            if self.loss.canonical:
                state.precision[i] = polya_gamma(state.random, weight, eta)
                state.pull[i] = weight * (self.loss.y[i] - 0.5) - state.precision[i] * offset
                continue
            errors, successes = 0, <Py_ssize_t>floor(weight * self.loss.y[i] + 0.5)
            for k in range(<Py_ssize_t>weight):
                if k < successes:
                    errors += normal_above(state.random, -eta)
                else:
                    errors -= normal_above(state.random, eta)
            state.precision[i], state.pull[i] = weight, weight * state.eta[i] + errors
        return 0
