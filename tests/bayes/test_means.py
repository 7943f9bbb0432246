import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import shrinkage
from scipy import stats
from scipy.special import hyperu, softmax

import oddsmith as om


def test_james_stein():
    y = np.array([3.0, -1, 2, 4])
    np.testing.assert_allclose(om.james_stein(y, sd=2), y * (1 - 2 * 4 / 30))
    np.testing.assert_allclose(om.james_stein(y, towards="mean"), 2 + (y - 2) * (1 - 1 / 14))
    np.testing.assert_array_equal(om.james_stein(y, sd=9, towards="mean"), [2, 2, 2, 2])
    np.testing.assert_array_equal(om.james_stein([0, 0, 0]), [0, 0, 0])


def test_thresholds():
    y = [-3, -0.5, 1, 2.5]
    np.testing.assert_array_equal(om.soft_threshold(y, 1), [-2, 0, 0, 1.5])
    np.testing.assert_array_equal(om.hard_threshold(y, 1), [-3, 0, 0, 2.5])
    assert om.soft_threshold(y, sd=1.5)[0] == pytest.approx(-3 + 1.5 * np.sqrt(2 * np.log(4)))


def test_risks_on_a_sparse_spike():
    truth = np.r_[np.sqrt(1000), np.zeros(999)]
    samples = truth + np.random.default_rng(0).standard_normal((1500, 1000))

    def risk(estimate, count):
        return np.mean([((estimate(y) - truth) ** 2).sum() for y in samples[:count]])

    assert risk(om.james_stein, 1500) == pytest.approx(501.2, rel=0.01)
    assert risk(om.soft_threshold, 1500) == pytest.approx(14.8, rel=0.04)
    assert risk(om.horseshoe_mean, 5) < 10


@pytest.mark.parametrize("scale", [None, 0.05, 3])
def test_horseshoe_against_integrating_over_the_means(scale):
    y = np.array([0, 0.0003, -0.4, 1.7, -3.3, 4.1, 9])
    points, widths = shrinkage.coefficient_grid(30, 3000)
    scales, mass = shrinkage.scale_grid(1) if scale is None else (np.array([scale]), 1)
    masses = shrinkage.prior_masses("horseshoe", np.append(points, 0), widths, scales)[:, :-1]
    likelihood = stats.norm.pdf(y - points[:, None])
    marginal = masses @ likelihood
    posterior = softmax(np.log(marginal).sum(axis=1) + np.log(mass))
    exact = posterior @ (masses * points @ likelihood / marginal)
    found = om.horseshoe_mean(2 * y, sd=2, scale=scale)
    np.testing.assert_allclose(found, 2 * exact, rtol=1e-6, atol=1e-12)


def test_horseshoe_finds_a_narrow_peak_of_the_scale():
    rng = np.random.default_rng(0)
    y = 0.3 * rng.standard_cauchy(200_000) * rng.standard_normal(200_000) + rng.normal(size=200_000)
    np.testing.assert_allclose(om.horseshoe_mean(y), om.horseshoe_mean(y, scale=0.3), atol=0.02)


@settings(derandomize=True, max_examples=12, deadline=None)
@given(st.lists(st.floats(-1e30, 1e30), min_size=3, max_size=8))
def test_every_estimate_lies_between_zero_and_the_value(y):
    for estimate in om.james_stein, om.soft_threshold, om.hard_threshold, om.horseshoe_mean:
        found = estimate(y) * np.sign(y)
        assert (found >= 0).all() and (found <= np.abs(y) * (1 + 1e-12)).all()


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="at least 4"):
        om.james_stein([1, 2, 3], towards="mean")
    with pytest.raises(ValueError, match="row 1"):
        om.horseshoe_mean([1, np.nan])
    with pytest.raises(ValueError, match="threshold must be at least 0"):
        om.soft_threshold([1], -1)
    with pytest.raises(ValueError, match="sd must be above 0"):
        om.hard_threshold([1], sd=0)


@pytest.mark.parametrize("scale", [1e-12, 1e-3, 1e12])
def test_horseshoe_at_extreme_fixed_scales(scale):
    y, sd = np.array([0.3, 2.0, 7.5]), np.exp(np.arange(-70, 70, 0.05))[:, None]
    mass = stats.norm.pdf(y, scale=np.hypot(1, sd)) / (sd / scale + scale / sd)
    expected = y * (mass / (1 + sd**-2)).sum(axis=0) / mass.sum(axis=0)
    np.testing.assert_allclose(om.horseshoe_mean(y, scale=scale), expected, atol=1e-9)


@pytest.mark.parametrize("estimate", [om.james_stein, om.soft_threshold, om.hard_threshold])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [2, 40])
def test_a_bad_value_is_named(estimate, bad, row):
    with pytest.raises(ValueError, match=f"row {row}"):
        estimate(np.where(np.arange(41) == row, bad, 1.0))


@pytest.mark.parametrize("scale", [1e-6, 0.05, 1, 40])
def test_horseshoe_mode_is_the_last_peak_of_the_density(scale):
    y, means = np.arange(-8, 8, 0.37), np.arange(1, 90_000) / 10_000
    u = (means / scale) ** 2 / 2
    prior = np.log(hyperu(1, 1, u))
    expected = []
    for value in y:
        rises = np.diff(prior - (abs(value) - means) ** 2 / 2) > 0
        expected.append(np.sign(value) * means[1:][rises].max(initial=0))
    np.testing.assert_allclose(om.horseshoe_mode(3 * y, sd=3, scale=scale) / 3, expected, atol=2e-4)


def test_horseshoe_mode_learns_its_scale():
    y = np.random.default_rng(0).standard_normal(500) + 8 * (np.arange(500) < 10)
    found = om.horseshoe_mode(y)
    # Far above the scale the density falls as the inverse square, whatever that scale is.
    np.testing.assert_allclose(found[:10] + 2 / found[:10], y[:10], atol=1e-3)
    assert found[10:].astype(bool).mean() < 0.02
    assert om.horseshoe_mode(50 * y).astype(bool).mean() > 0.95
    np.testing.assert_array_equal(om.horseshoe_mode([0, 1e-300, -1e49]), [0, 0, -1e49])
    assert om.horseshoe_mode([]).shape == (0,)


@pytest.mark.parametrize("n", [37, 70_001])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_strides_and_threads_change_nothing(n, dtype):
    given = np.random.default_rng(n).normal(1, 2, 3 * n).astype(dtype)[::-3]
    y = given.astype(float)
    kept = 1 - (n - 3) / (n * y.var())
    for estimate, options, expected in [
        (om.james_stein, {"towards": "mean"}, y.mean() + kept * (y - y.mean())),
        (om.soft_threshold, {"threshold": 2}, y - y.clip(-2, 2)),
        (om.hard_threshold, {"threshold": 2}, y * (abs(y) > 2)),
    ]:
        found = estimate(given, n_threads=3, **options)
        np.testing.assert_allclose(found, expected, atol=1e-12)
        np.testing.assert_array_equal(found, estimate(y, n_threads=1, **options))
