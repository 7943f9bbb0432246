import mpmath
import numpy as np
import pytest

from oddsmith._kernels import loss as losses


def binomial(cdf):
    # Writing log(p) as log1p(-(1 - p)) keeps the reference's own digits.
    def log_cdf(eta):
        return mpmath.log(cdf(eta)) if eta < 0 else mpmath.log1p(-cdf(-eta))

    return lambda eta, y: -y * log_cdf(eta) - (1 - y) * log_cdf(-eta)


def poisson(eta, y):
    return mpmath.exp(eta) - y - (y * (eta - mpmath.log(y)) if y else 0)


CASES = [
    (losses.Logit, binomial(lambda eta: 1 / (1 + mpmath.exp(-eta))), [0, 1, 0.25], 600),
    (losses.Probit, binomial(mpmath.ncdf), [0, 1, 0.25], 30),
    (losses.Poisson, poisson, [0, 3, 1000], 50),
    (losses.Gaussian, lambda eta, y: (eta - y) ** 2 / 2, [-2.5, 7], 1e6),
]


@pytest.mark.parametrize(("kind", "exact", "responses", "reach"), CASES)
def test_value_and_derivatives_into_the_tails(kind, exact, responses, reach):
    for y in responses:
        for eta in [-reach, -reach / 4, -3.0, -0.1, 0.2, 2.0, reach / 3, reach]:
            loss = kind(np.array([float(y)]), np.array([2.0]), np.array([0.5]))
            value, slope, curvature = loss.derivatives(np.array([eta - 0.5]))
            with mpmath.workdps(350):
                wanted = mpmath.diffs(lambda at, y=y: 2 * exact(at, y), mpmath.mpf(eta), 2)
                wanted = [float(term) for term in wanted]
            np.testing.assert_allclose([value, slope[0], curvature[0]], wanted, rtol=1e-12)


def test_probit_does_not_clip_an_outlier():
    value, slope, curvature = losses.Probit(np.zeros(1)).derivatives(np.array([1e6]))
    np.testing.assert_allclose([value, slope[0], curvature[0]], [5e11, 1e6, 1], rtol=1e-10)


def test_poisson_deviance_keeps_its_digits_for_huge_counts():
    eta = np.log(1e13) + 1e-7
    with mpmath.workdps(40):
        wanted = float(poisson(mpmath.mpf(eta), 10**13))
    value = losses.Poisson(np.array([1e13])).derivatives(np.array([eta]))[0]
    assert value == pytest.approx(wanted, rel=1e-6)


def test_a_row_of_weight_zero_may_overflow():
    loss = losses.Poisson(np.ones(2), np.array([0.0, 1.0]))
    value, slope, curvature = loss.derivatives(np.array([1e4, 0.0]))
    assert (value, slope.tolist(), curvature.tolist()) == (0, [0, 0], [0, 1])


@pytest.mark.parametrize("eta", [0.3, -45.0, 45.0])
@pytest.mark.parametrize("y", [0.0, 1.0])
def test_two_classes_are_the_logit(eta, y):
    y, eta = np.array([y]), np.array([[eta]])
    softmax = losses.Multinomial(y, None, None, 2, True).derivatives(eta)
    for got, wanted in zip(softmax, losses.Logit(y).derivatives(eta), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-14)
