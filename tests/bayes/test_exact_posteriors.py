"""The samplers against posteriors that are computed without sampling."""

import numpy as np
import pytest
from reference import shrinkage
from scipy.special import log_expit, log_ndtr

import oddsmith as om

PRIORS = ["normal", "lasso", "elastic_net", "bridge", "horseshoe", "spike_slab"]


def correlated_pair(n):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((n, 2)) @ [[1, 0.9], [0, 0.5]]
    return rng, (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_binomial_against_quadrature(prior, link, assert_averages):
    rng, X = correlated_pair(30)
    offset, weights = rng.normal(0, 0.5, 30), 1 + np.arange(30) % 2
    if link == "logit":
        weights = np.where(np.arange(30) < 3, 0.4, weights)
    y = X[:, 0] + rng.logistic(size=30) > 0
    points, widths = shrinkage.coefficient_grid(8, 120)
    points = np.append(points, 0)
    scales, mass = shrinkage.scale_grid(shrinkage.typical_scale(prior, weights.sum(), 2))
    masses = shrinkage.prior_masses(prior, points, widths, scales) * np.exp(-(points**2) / 50)
    eta = points[:, None, None] * X[:, 0] + points[:, None] * X[:, 1] + offset
    likelihood = np.exp((log_expit if link == "logit" else log_ndtr)((2 * y - 1) * eta) @ weights)
    joint = likelihood * (masses.T * mass @ masses)
    by_scale = mass * (masses @ likelihood * masses).sum(axis=1)

    found = om.bayes(
        X, y, link=link, prior=prior, weights=weights, offset=offset, intercept=False, draws=5000
    )
    exact = [np.sum(joint * each) / joint.sum() for each in smooth(points[:, None], points)]
    exact.append(by_scale @ np.tanh(scales) / by_scale.sum())
    drawn = [*smooth(found.draws[..., 0], found.draws[..., 1]), np.tanh(found.scale)]
    assert_averages(np.stack(drawn, axis=-1), exact)


def smooth(first, second):
    """Statistics of location, spread, dependence and the mass near zero."""
    return first, second, first**2, first * second, np.exp(-((10 * second) ** 2))


@pytest.mark.parametrize("prior", PRIORS)
def test_gaussian_against_quadrature(prior, assert_averages):
    n = 15
    rng, X = correlated_pair(n)
    y = 3 + 0.8 * X[:, 0] + rng.standard_normal(n)
    points, widths = shrinkage.coefficient_grid(8, 120)
    points = np.append(points, 0)
    scales, mass = shrinkage.scale_grid(shrinkage.typical_scale(prior, n, 2), 81)
    fitted = points[:, None, None] * X[:, 0] + points[:, None] * X[:, 1]
    squares = ((y - y.mean() - fitted) ** 2).sum(axis=2)
    sigmas, joint = np.geomspace(0.3, 5, 24), []
    for sigma in sigmas:
        masses = shrinkage.prior_masses(prior, points, widths, sigma * scales)
        likelihood = sigma ** (1 - n) * np.exp(-squares / (2 * sigma**2))
        joint.append(likelihood * (masses.T * mass @ masses))
    joint = np.array(joint) / np.sum(joint)
    by_sigma = joint.sum(axis=(1, 2))

    found = om.bayes(X, y, family="gaussian", prior=prior, draws=5000)
    level, first, second = np.moveaxis(found.draws, 2, 0)
    exact = [np.sum(joint * each) for each in smooth(points[:, None], points)]
    exact += [by_sigma @ sigmas, y.mean(), by_sigma @ sigmas**2 / n]
    drawn = [*smooth(first, second), found.sigma, level, (level - y.mean()) ** 2]
    assert_averages(np.stack(drawn, axis=-1), exact)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_intercept_of_rare_grouped_events_against_quadrature(link, assert_averages):
    table = {"x": [-1, 1], "hits": [1, 4], "misses": [199, 196]}
    level, slope = np.meshgrid(np.linspace(-12, 0, 400), np.linspace(-4, 6, 400))
    log_cdf = log_expit if link == "logit" else log_ndtr
    density = -(level**2) / 200 - slope**2 / 50 - np.abs(slope) / 2
    for x, hits, misses in zip(*table.values(), strict=True):
        density += hits * log_cdf(level + slope * x) + misses * log_cdf(-level - slope * x)
    joint = np.exp(density) / np.exp(density).sum()

    found = om.bayes(
        "cbind(hits, misses) ~ x", table, link=link, prior="lasso", scale=2, draws=3000
    )
    exact = [np.sum(joint * each) for each in smooth(level, slope)]
    assert_averages(np.stack(smooth(*np.moveaxis(found.draws, 2, 0)), axis=-1), exact)


@pytest.mark.parametrize("n", [40, 9])
def test_spike_and_slab_against_every_model(n, assert_averages):
    rng = np.random.default_rng(5)
    X = rng.standard_normal((n, 10))
    X[:, 1] = -X[:, 0] + 0.1 * X[:, 1]
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = X[:, :4] @ [1.5, 0, 0.7, -0.4] + rng.standard_normal(n)
    inclusion, mean = shrinkage.enumerate_models(X, y, 0.3, 3**-0.5)

    found = om.bayes(X, y, family="gaussian", prior="spike_slab", expected_size=3, draws=10_000)
    slopes = found.draws[..., 1:]
    assert_averages(np.concatenate([slopes != 0, slopes], axis=2), np.r_[inclusion, mean])
    np.testing.assert_allclose(found.inclusion, [1, *inclusion], atol=0.02)


def test_many_orthogonal_columns_against_the_normal_means_quadrature(assert_averages):
    n = 200
    y = np.random.default_rng(2).standard_normal(n) + np.r_[7, -5, 4, 3, np.zeros(n - 4)]
    # The columns are scaled to variance 1, and a typical scale of 1 is this expected size.
    spread = np.sqrt(n - 1) / n
    odds = np.sqrt(n) * spread
    found = om.bayes(
        np.eye(n),
        y,
        family="gaussian",
        intercept=False,
        sigma=1,
        expected_size=n * odds / (1 + odds),
    )
    assert_averages(found.draws[..., :12], om.horseshoe_mean(y)[:12])
