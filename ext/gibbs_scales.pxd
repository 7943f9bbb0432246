# Moves of the global scale, whose prior is half-Cauchy, and of the noise variance.
from libc.math cimport exp, sqrt
from libc.string cimport memcpy

cimport oddsmith._kernels.vecmath as vecmath
from oddsmith._kernels.gibbs_local cimport Parabola, along
from oddsmith._kernels.gibbs_state cimport HORSESHOE, State, combine, scale_prior
from oddsmith._kernels.loss cimport Derivatives, Loss
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.simd cimport LANES, load_some, splat, total, vec
from oddsmith._kernels.variates cimport exponential, gamma, uniform

# The log density of log(c), where c multiplies the global scale, is the sum of these terms.
cdef struct Stretch:
    double power  # times log(c)
    Parabola line  # in c - 1
    double held  # times -1 / (2 c^2)
    const double* rates  # -log(1 + c^2 * rate) for each
    Py_ssize_t n_rates
    void* loss  # Minus this loss at c * eta, unless it is NULL.
    double* scratch


cdef inline double stretch_density(
    const State* state, const Stretch* terms, double log_factor
) noexcept nogil:
    cdef double c = exp(log_factor)
    cdef double* scratch = terms.scratch
    cdef Py_ssize_t i, n = state.n_rows
    cdef vec sums = splat(0)
    for i from 0 <= i < terms.n_rates by LANES:
        sums = sums + vecmath.log(1.0 + (c * c) * load_some(terms.rates + i, terms.n_rates - i))
    cdef double result = (
        terms.power * log_factor + scale_prior(state, c * state.scale) - total(sums)
        + (c - 1) * (terms.line.slope - (c - 1) * terms.line.curvature / 2) / state.noise
        - terms.held / (2 * c * c)
    )
    if terms.loss:
        for i in range(n):
            scratch[i] = c * state.eta[i]
        result -= (<Loss>terms.loss).evaluate(
            0, n, scratch, Derivatives(scratch + n, scratch + 2 * n, NULL), False
        )
    return result


cdef inline double draw_stretch(State* state, const Stretch* terms, double width) noexcept nogil:
    """Slice sampling (Neal 2003) from a randomly placed interval."""
    cdef double level = stretch_density(state, terms, 0) - exponential(state.random)
    cdef double low = -width * uniform(state.random)
    cdef double x, high = low + width
    while high - low > 1e-12:
        x = low + (high - low) * uniform(state.random)
        if stretch_density(state, terms, x) > level:
            return exp(x)
        if x < 0:
            low = x
        else:
            high = x
    return 1


cdef inline void stretch_weak(
    State* state, double information, double* scratch
) noexcept nogil:
    """Rescale the coefficients that the prior dominates, and hold those that the data fix.

    Holding all of them, or none, pins the scale when there are many. Each is held with
    probability t / (1 + t), where t is its prior variance times `information`; the choice is an
    auxiliary variable, so those probabilities enter the density. `scratch` holds 2 * size +
    2 * n_rows values.
    """
    cdef double* rates = scratch
    cdef double* held = scratch + state.size
    cdef double* weak = held + state.size
    cdef double* strong = weak + state.n_rows
    cdef double c, rate, weak_squares = 0, variance = state.scale * state.scale
    cdef Py_ssize_t j
    cdef Stretch terms = Stretch(0, Parabola(0, 0), 0, rates, state.size, NULL, NULL)
    if state.first:
        rates[0], held[0] = 0, state.coef[0]
    for j in range(state.first, state.size):
        rate = rates[j] = information * variance * state.local[j]
        held[j] = state.coef[j] if uniform(state.random) * (1 + rate) < rate else 0
        if not held[j]:
            weak_squares += state.coef[j] * state.coef[j]
            continue
        terms.power += 1
        if state.kind == HORSESHOE:  # Its prior variance is held too.
            rates[j] = 1 / state.local[j]
        else:
            terms.held += held[j] * held[j] / (variance * state.noise * state.local[j])
    combine(state, held, strong)
    memcpy(weak, state.eta, state.n_rows * sizeof(double))
    add_multiple(weak, -1, strong, state.n_rows)
    terms.line = along(state, weak)
    terms.line.slope -= state.damping * weak_squares
    terms.line.curvature += state.damping * weak_squares
    if not weak_squares:  # What is left in `weak` is rounding error.
        terms.line = Parabola(0, 0)
    c = draw_stretch(state, &terms, 10 / sqrt(1 + terms.power / 4))
    state.scale *= c
    if weak_squares:
        add_multiple(state.eta, c - 1, weak, state.n_rows)
    for j in range(state.first, state.size):
        if not held[j]:
            state.coef[j] *= c
        elif state.kind == HORSESHOE:
            state.local[j] /= c * c


cdef inline void stretch_all(State* state, Loss loss, double* scratch) noexcept nogil:
    """Rescale every coefficient under the exact likelihood: latent variables pin this direction.

    `scratch` holds 3 * n_rows values.
    """
    cdef double c, squares = 0
    cdef Py_ssize_t j
    for j in range(state.size):
        squares += state.coef[j] * state.coef[j] * (
            1 / state.local[j] if j < state.first else state.damping
        )
    cdef Stretch terms = Stretch(
        state.first, Parabola(-squares, squares), 0, NULL, 0, <void*>loss, scratch
    )
    c = draw_stretch(state, &terms, min(20 / sqrt(state.n_rows), 2.0))
    state.scale *= c
    for j in range(state.size):
        state.coef[j] *= c
    for j in range(state.n_rows):
        state.eta[j] *= c


cdef inline void update_noise(State* state) noexcept nogil:
    """Draw the noise given the scale, and again given their product, which is freer."""
    cdef double squares = state.squares, penalty = 0, count = state.count
    cdef double noise, scale, variance = state.scale * state.scale
    cdef Py_ssize_t j
    for j in range(state.n_rows):
        squares += (state.pull[j] - state.eta[j]) * (state.pull[j] - state.eta[j])
    for j in range(state.size):
        if state.local[j]:
            count += 1
            penalty += state.coef[j] * state.coef[j] / state.local[j]
    state.noise = (squares + penalty / variance) / (2 * gamma(state.random, count / 2))
    if state.learns_scale:
        noise = squares / (2 * gamma(state.random, state.count / 2))
        scale = state.scale * sqrt(state.noise / noise)
        if scale_prior(state, state.scale) - scale_prior(state, scale) < exponential(state.random):
            state.noise, state.scale = noise, scale
