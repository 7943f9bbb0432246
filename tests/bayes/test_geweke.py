"""Geweke's (2004) test: a step, then fresh data from the model, preserves the joint distribution.

The alternation restarts often from an exact draw, since heavy tails would hold it for very long.
"""

import numpy as np
import pytest
from scipy import stats

from oddsmith._bayes.chains import new_chain
from oddsmith._bayes.priors import PRIORS, make_prior
from oddsmith._bayes.setup import Setup
from oddsmith._kernels import loss as losses

RESTARTS, ROUNDS = 600, 12
NOISE_COUNT = 8
INTERCEPT_VARIANCE = 0.5
TAIL_SCALE = 1.5
LOSSES = {"gaussian": losses.Gaussian, "logit": losses.Logit, "probit": losses.Probit}


def draw_prior(rng, name, typical, size, is_gaussian, count=100_000):
    """Return rows of (coefficients, scale, sigma), and the local variances."""
    shape = count, size
    local, unit = np.ones(shape), rng.standard_normal(shape)
    if name == "horseshoe":
        local = rng.standard_cauchy(shape) ** 2
    elif name == "spike_slab":
        local = rng.integers(2, size=shape).astype(float)
    elif name == "lasso":
        unit = rng.laplace(size=shape)
    elif name == "bridge":
        unit = np.sign(unit) * rng.standard_gamma(2, shape) ** 2
    elif name == "elastic_net":
        tail = stats.norm(-1, np.sqrt(2))
        unit = np.sign(unit) * tail.isf(rng.random(shape) * tail.sf(0))
    scale = typical * np.abs(rng.standard_cauchy((count, 1)))
    coef = scale * np.sqrt(local) * unit
    if is_gaussian:
        sigma = np.sqrt(NOISE_COUNT / rng.chisquare(NOISE_COUNT, (count, 1)))
        return np.c_[sigma * coef, scale, sigma], local
    kept = rng.exponential(size=count) > (coef**2).sum(axis=1) / (2 * TAIL_SCALE**2)
    level = rng.normal(0, np.sqrt(INTERCEPT_VARIANCE), count)
    states = np.c_[level, coef, scale, np.ones(count)]
    return states[kept], np.c_[np.full(count, INTERCEPT_VARIANCE), local][kept]


def statistics(states, y, columns, is_gaussian):
    coef, scale, sigma = states[..., :-2], states[..., -2:-1], states[..., -1:]
    eta = coef @ columns
    fit = ((y - eta) / sigma) ** 2 if is_gaussian else np.tanh((2 * y - 1) * eta)
    sizes = np.exp(-((coef / sigma) ** 2)), np.exp(-np.abs(coef / (sigma * scale)))
    pair = np.tanh(coef[..., 1:2] * coef[..., 2:3])
    fit = fit.mean(axis=-1, keepdims=True)
    return np.concatenate([*sizes, np.tanh(coef), pair, np.log(scale), np.log(sigma), fit], axis=-1)


@pytest.mark.parametrize("name", PRIORS)
@pytest.mark.parametrize("likelihood", LOSSES)
@pytest.mark.parametrize(("n", "size"), [(5, 3), (3, 4)], ids=["tall", "wide"])
def test_the_joint_distribution_is_preserved(name, likelihood, n, size):
    rng, is_gaussian = np.random.default_rng(0), likelihood == "gaussian"
    columns, y = rng.standard_normal((size + (not is_gaussian), n)), np.zeros(n)
    family, tail_scale = ("gaussian", None) if is_gaussian else ("binomial", TAIL_SCALE)
    prior = make_prior(name, family, size, n, tail_scale=tail_scale)
    setup = Setup(columns, LOSSES[likelihood](y), prior, np.array([[1, 2, -1]]))
    if is_gaussian:
        count = n + NOISE_COUNT
        setup = setup._replace(noise=None, n_obs=count, squares=NOISE_COUNT, column_squares=n)
    else:
        columns[0] = 1
        setup = setup._replace(intercept_variance=INTERCEPT_VARIANCE)
    draw_errors = rng.logistic if likelihood == "logit" else rng.normal

    def respond(states, errors):
        latent = states[..., :-2] @ columns + states[..., -1:] * errors
        return latent if is_gaussian else latent > 0

    exact, local = draw_prior(rng, name, prior.typical_scale, size, is_gaussian)
    chain = new_chain(setup, np.random.SFC64(0))
    states = np.empty((RESTARTS, ROUNDS, exact.shape[1]))
    data = draw_errors(size=(RESTARTS, ROUNDS, n))
    for i, state in enumerate(exact[:RESTARTS]):
        chain.coef[:], chain.local[:], chain.scales = state[:-2], local[i], state[-2:]
        for k in range(ROUNDS):
            data[i, k] = y[:] = respond(state, data[i, k])
            chain.advance(states[i, k : k + 1], 1, False)
            state = states[i, k]

    found = statistics(states, data, columns, is_gaussian).mean(axis=1)
    fresh = respond(exact, draw_errors(size=(len(exact), n)))
    wanted = statistics(exact, fresh, columns, is_gaussian)
    error = np.sqrt(found.var(axis=0) / len(found) + wanted.var(axis=0) / len(wanted))
    assert (np.abs(found.mean(axis=0) - wanted.mean(axis=0)) <= 4 * error).all()
    # The chain must also move, or it would pass by standing still.
    assert stats.spearmanr(states[:, -1, 1], exact[:RESTARTS, 1]).statistic < 0.75
