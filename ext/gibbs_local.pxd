# Moves of one coefficient with its local variance, and of pairs of look-alike columns.
from libc.math cimport exp, fabs, sqrt

from oddsmith._kernels.gibbs_state cimport (
    BRIDGE,
    HORSESHOE,
    SPIKE_SLAB,
    State,
    prior_variance,
)
from oddsmith._kernels.products cimport add_multiple
from oddsmith._kernels.simd cimport LANES, load_some, prefetch, splat, total, vec
from oddsmith._kernels.variates cimport (
    Random,
    exponential,
    normal,
    reciprocal_wald,
    tilted_stable,
    uniform,
)

cdef enum:
    TRIES = 3

# Along a direction, the log-likelihood is (slope * t - curvature * t^2 / 2) / noise.
cdef struct Parabola:
    double slope, curvature


cdef inline void add_rows(
    const State* state, const double* x, Py_ssize_t i, Py_ssize_t remaining, vec* sums
) noexcept nogil:
    cdef vec values = load_some(x + i, remaining)
    cdef vec precision = load_some(state.precision + i, remaining)
    sums[0] = sums[0] + values * (
        load_some(state.pull + i, remaining) - precision * load_some(state.eta + i, remaining)
    )
    sums[1] = sums[1] + values * values * precision


cdef inline Parabola along(const State* state, const double* x) noexcept nogil:
    cdef vec sums[4]
    cdef Py_ssize_t i, whole = state.n_rows - state.n_rows % (2 * LANES)
    for i in range(4):
        sums[i] = splat(0)
    for i from 0 <= i < whole by 2 * LANES:
        prefetch(x + state.stride + i)  # The next column arrives while this one's scale is drawn.
        add_rows(state, x, i, LANES, &sums[0])
        add_rows(state, x, i + LANES, LANES, &sums[2])
    for i from whole <= i < state.n_rows by LANES:
        add_rows(state, x, i, state.n_rows - i, &sums[0])
    return Parabola(total(sums[0] + sums[2]), total(sums[1] + sums[3]))


cdef inline double horseshoe_local(
    Random* random, double local, double information, double evidence
) noexcept nogil:
    """Metropolis steps with the coefficient integrated out; `evidence` is its squared z-score.

    The proposal is the prior or, half the time where the data speak, a Cauchy on their scale.
    """
    cdef bint speaks = evidence > 4 or information > 1
    cdef double wide = max(evidence, 1.0) / information
    cdef double proposal, odds, before, after, gain
    for _ in range(TRIES if speaks else 1):
        proposal = normal(random) / normal(random)
        proposal *= proposal
        odds = 1 / uniform(random)
        if speaks:
            proposal *= wide if uniform(random) < 0.5 else 1
            odds *= (1 + sqrt(wide) * (1 + local) / (wide + local)) / (
                1 + sqrt(wide) * (1 + proposal) / (wide + proposal)
            )
        before, after = 1 / (1 + information * local), 1 / (1 + information * proposal)
        odds, gain = odds * odds * after, evidence * (before - after)
        # 1 + gain is a lower bound that nearly always spares the exponential.
        if proposal > 0 and (before < odds * (1 + gain) or before < odds * exp(gain)):
            local = proposal
    return local


cdef inline double draw_local(State* state, Py_ssize_t j, Parabola line) noexcept nogil:
    """Draw a local variance. `line` is the likelihood of coefficient j, measured from zero."""
    cdef double share, size, curvature = line.curvature + state.damping
    cdef double information = state.scale * state.scale * curvature
    cdef double evidence = line.slope * line.slope / (curvature * state.noise)
    if state.kind == HORSESHOE:
        return horseshoe_local(state.random, state.local[j], information, evidence)
    if state.kind == SPIKE_SLAB:
        share = information / (1 + information)
        size = state.shape * exp(min(evidence * share / 2, 600.0)) / sqrt(1 + information)
        return uniform(state.random) * (1 + size) < size
    size = fabs(state.coef[j]) / (state.scale * sqrt(state.noise))
    if state.kind == BRIDGE:
        return 0.5 / tilted_stable(state.random, state.shape / 2, size * size)
    share = state.shape
    if share == 0:
        return 1
    size = reciprocal_wald(state.random, size / share, share * share)
    return size / (1 + (1 - share) * size)


cdef inline void update_coefficient(State* state, Py_ssize_t j) noexcept nogil:
    """Draw a local variance and then its coefficient, given the other coefficients."""
    cdef Parabola line = along(state, state.columns[j])
    cdef double variance, value = 0
    line.slope += line.curvature * state.coef[j]
    if j >= state.first:
        state.local[j] = draw_local(state, j, line)
    if state.local[j]:
        variance = prior_variance(state, j)
        variance /= 1 + variance * line.curvature
        value = variance * line.slope + sqrt(variance * state.noise) * normal(state.random)
    if value != state.coef[j]:
        add_multiple(state.eta, value - state.coef[j], state.columns[j], state.n_rows)
        state.coef[j] = value


cdef inline void swap_pair(
    State* state, Py_ssize_t j, Py_ssize_t k, double sign, double* scratch
) noexcept nogil:
    """Offer to exchange two columns' roles: sparse priors have a mode for each."""
    cdef double step = sign * state.coef[k] - state.coef[j]
    cdef Py_ssize_t i
    if step == 0 or uniform(state.random) < 0.5:
        return
    for i in range(state.n_rows):
        scratch[i] = state.columns[j][i] - sign * state.columns[k][i]
    cdef Parabola line = along(state, scratch)
    if step * (step * line.curvature / 2 - line.slope) < state.noise * exponential(state.random):
        add_multiple(state.eta, step, scratch, state.n_rows)
        state.coef[j], state.coef[k] = sign * state.coef[k], sign * state.coef[j]
        state.local[j], state.local[k] = state.local[k], state.local[j]
