import mpmath
import numpy as np
import pytest
from scipy import special

from oddsmith._kernels import elementwise

RNG = np.random.default_rng(0)
SMALL = 10.0 ** RNG.uniform(-300, 0, 300)


def worst_ulps(function, exact, x):
    with mpmath.workdps(40):
        return max(
            float(abs(got / exact(mpmath.mpf(value)) - 1)) / 2**-52
            for got, value in zip(function(x).tolist(), x.tolist(), strict=True)
        )


def test_exp_into_the_tails():
    x = np.concatenate([RNG.uniform(-708, 709, 2000), RNG.uniform(-2, 2, 1000), SMALL, [-708, 709]])
    assert worst_ulps(elementwise.exp, mpmath.exp, x) < 1.5


def test_exp_at_the_ends():
    x = np.array([-np.inf, -1e300, -750, 0, 710, 1e300, np.inf, np.nan])
    np.testing.assert_array_equal(elementwise.exp(x), [0, 0, 0, 1, np.inf, np.inf, np.inf, np.nan])


def test_log1p_into_the_tails():
    x = np.concatenate([RNG.uniform(0, 3, 2000), SMALL, 1 / SMALL, [1, 1 - 2**-53, 2**-53]])
    assert worst_ulps(elementwise.log1p, mpmath.log1p, x) < 2


def test_logistic_into_the_tails():
    x = np.concatenate([RNG.uniform(-700, 700, 1000), RNG.normal(size=1000)])
    assert worst_ulps(elementwise.logistic, lambda v: 1 / (1 + mpmath.exp(-v)), x) < 3


def test_normal_cdf_into_the_tails():
    for x in np.linspace(-37, 9, 461):
        # Rounding x * x / 2 already moves the result by about that many units.
        assert worst_ulps(elementwise.normal_cdf, mpmath.ncdf, np.array([x])) < 6 + x * x / 2


@pytest.mark.parametrize("function", [elementwise.logistic, elementwise.normal_cdf])
def test_probabilities_at_infinity(function):
    np.testing.assert_array_equal(function(np.array([-np.inf, np.inf])), [0, 1])


@pytest.mark.parametrize("count", range(10))
def test_every_remainder_of_a_vector(count):
    x = np.arange(count, dtype=float)
    np.testing.assert_allclose(elementwise.exp(x), np.exp(x), rtol=1e-15)


def test_poisson_peaks():
    counts = np.array([0, 1, 7, 255, 256, 3000, 2.5])
    expected = special.xlogy(counts, counts) - counts - special.gammaln(counts + 1)
    np.testing.assert_allclose(elementwise.poisson_peaks(counts), expected, atol=1e-11)
