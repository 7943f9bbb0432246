import numpy as np
import pytest
from scipy import stats

from oddsmith._kernels.variates import sample

SIZE = 200_000


def draw(name, *parameters, size=SIZE):
    return sample(name, np.random.SFC64(1), size, *parameters)


def assert_laplace_transform(values, log_transform):
    for t in np.array([0.2, 1, 4]) / values.mean():
        terms = np.exp(-t * values)
        assert abs(terms.mean() - np.exp(log_transform(t))) < 4 * terms.std() / np.sqrt(len(terms))


@pytest.mark.parametrize("count", [1, 3, 0.05, 2.5, 400])
@pytest.mark.parametrize("tilt", [0, 0.015, 1, -3.1, 3.2, 12, 900])
def test_polya_gamma(count, tilt):
    def log_cosh(x):
        return np.logaddexp(x, -x)

    assert_laplace_transform(
        draw("polya_gamma", count, tilt, size=SIZE if count == 1 else SIZE // 20),
        lambda t: count * (log_cosh(tilt / 2) - log_cosh(np.sqrt(tilt**2 / 4 + t / 2))),
    )


def test_polya_gamma_is_thinned_where_its_series_meet():
    # The envelope exceeds the density by at most 0.6%, around 0.16, so this needs many draws.
    values, k = draw("polya_gamma", 1, 0, size=10**7), np.arange(50)[:, None] + 0.5
    ends = np.array([0.12, 0.22])
    beyond = ((-1) ** (k - 0.5) * 2 / (np.pi * k) * np.exp(-2 * (np.pi * k) ** 2 * ends)).sum(0)
    share = np.mean((ends[0] < values) & (values < ends[1]))
    assert share == pytest.approx(beyond[0] - beyond[1], abs=4e-4)


@pytest.mark.parametrize(
    ("index", "tilt"), [(0.25, 0.01), (0.25, 500), (0.05, 3), (0.9, 6), (0.5, 1e7)]
)
def test_tilted_stable(index, tilt):
    values = draw("tilted_stable", index, tilt, size=SIZE // 10)
    assert_laplace_transform(values, lambda t: tilt**index - (tilt + t) ** index)
    if tilt > 1:
        assert values.var() == pytest.approx(index * (1 - index) * tilt ** (index - 2), rel=0.2)


@pytest.mark.parametrize("bound", [-3, -0.2, 0, 0.39, 0.41, 4, 60])
def test_truncated_normal(bound):
    values = draw("normal_above", bound, size=SIZE // 10)
    assert stats.kstest(values, stats.truncnorm(bound, np.inf).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("mean", "shape"), [(1, 1), (0.02, 0.25), (1e18, 2)])
def test_wald(mean, shape):
    exact = stats.levy(scale=shape) if mean > 1e9 else stats.invgauss(mean / shape, scale=shape)
    values = 1 / draw("reciprocal_wald", 1 / mean, shape, size=SIZE // 10)
    assert stats.kstest(values, exact.cdf).pvalue > 1e-3
