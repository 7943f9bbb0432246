# The state of one Markov chain, which every move reads and leaves consistent.
#
# Given the latent variables, each likelihood is Gaussian in the linear predictor:
#     log p = sum(pull * eta - precision * eta^2 / 2) / noise.
# Coefficient j has the prior N(0, noise * scale^2 * local[j]), times exp(-damping * b^2 / 2).
from libc.math cimport log, log1p
from libc.string cimport memset

from oddsmith._kernels.products cimport Grid, Panel, add_combinations
from oddsmith._kernels.variates cimport Random

cdef enum Kind:
    ELASTIC_NET
    BRIDGE
    HORSESHOE
    SPIKE_SLAB

cdef struct State:
    Random* random
    Py_ssize_t n_rows, size
    Py_ssize_t stride  # From one column to the next.
    Py_ssize_t first  # 1 if column 0 is an intercept, whose variance is `local[0]`; else 0.
    const double** columns
    double* coef
    double* local
    double* eta
    double* pull
    double* precision
    double scale, noise, damping
    double typical_scale  # The median of the global scale's half-Cauchy prior.
    Kind kind
    double shape  # The share of the L1 term, the bridge's exponent, or the odds of inclusion.
    bint learns_scale, learns_noise
    double count, squares  # The observations behind the noise, and the squares outside the rows.


cdef inline double prior_variance(const State* state, Py_ssize_t j) noexcept nogil:
    """In units of the noise."""
    if j < state.first:
        return state.local[j]
    cdef double variance = state.scale * state.scale * state.local[j]
    return variance / (1 + state.damping * variance)


cdef inline double scale_prior(const State* state, double scale) noexcept nogil:
    """The log prior density of the log of the global scale."""
    scale /= state.typical_scale
    return log(scale) - log1p(scale * scale)


cdef inline void combine(const State* state, double* coef, double* out) noexcept nogil:
    memset(out, 0, state.n_rows * sizeof(double))
    add_combinations(Panel(state.columns, state.size), state.n_rows, Grid(coef, 0, 1), 1, out, 0)
