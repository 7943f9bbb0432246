import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import trend as reference
from scipy.optimize import lsq_linear

import oddsmith as om


def wave(n, seed=0):
    rng = np.random.default_rng(seed)
    return np.sin(4 / (np.linspace(0, 1, n) + 0.15)) + 0.3 * rng.standard_normal(n)


@settings(max_examples=80)
@given(st.integers(0, 10**6), st.integers(0, 3), st.integers(5, 40), st.floats(-3, 3))
def test_matches_a_general_solver_of_the_dual(seed, order, n, log_lam):
    rng, lam = np.random.default_rng(seed), 10**log_lam
    x, weights, y = rng.uniform(0.3, 3, n).cumsum(), rng.uniform(0.2, 5, n), wave(n, seed)
    D, root = reference.difference_matrix(x, order).toarray(), np.sqrt(weights)
    dual = lsq_linear(D.T / root[:, None], root * y, (-lam, lam), "bvls", tol=1e-14, max_iter=999).x
    trend = om.trend_filter(y, lam=lam, order=order, x=x, weights=weights)
    np.testing.assert_allclose(trend.fitted, y - D.T @ dual / weights, atol=2e-5)
    lower_bound = dual @ D @ y - np.sum((D.T @ dual) ** 2 / weights) / 2
    value = reference.objective(y, trend.fitted, lam, order, x, weights)
    assert value == pytest.approx(lower_bound, rel=1e-8)


@pytest.mark.parametrize("order", range(4))
def test_matches_the_numpy_reference(order):
    y = wave(501)
    expected = reference.trend_filter(y, 5.0, order)
    np.testing.assert_allclose(om.trend_filter(y, 5.0, order).fitted, expected, atol=1e-4)


@pytest.mark.parametrize(("order", "lam"), [(1, 1e7), (2, 1e11), (3, 1e15)])
def test_duality_gap_on_long_pieces(order, lam):
    """Here banded normal equations have a condition number of up to 1e35."""
    y, stride = wave(100_000), 500
    trend = om.trend_filter(y, lam=lam, order=order)
    residual = dual = (y - trend.fitted).astype(np.longdouble)
    for _ in range(order + 1):
        dual = dual.cumsum()
    assert np.abs(dual).max() == pytest.approx(lam, rel=1e-7)
    assert np.abs(dual[-order - 1 :]).max() < 1e-7 * lam
    # Wide differences add up the changes at the knots, and not the rounding of each value.
    penalty = lam * np.abs(np.diff(trend.fitted[::stride], order + 1)).sum() / stride**order
    assert penalty == pytest.approx(float(residual @ trend.fitted), rel=1e-6)
    assert 0 < len(trend.knots) < 30


def precise_trend(y, lam, order, x, weights):
    """Follow the dual's central path in 100 digits."""
    with mpmath.workdps(100):
        x, y, weights = (np.array([mpmath.mpf(v) for v in part]) for part in (x, y, weights))
        D = np.diff(np.eye(len(x), dtype=int).astype(object), axis=0)
        for level in range(1, order + 1):
            D = np.diff(D * (level / (x[level:] - x[:-level]))[:, None], axis=0)
        gram, m = D / weights @ D.T, len(D)
        u, up, down = y[:m] * 0, abs(D @ y) + 1, abs(D @ y) + 1
        while (gap := up @ (lam - u) + down @ (lam + u)) > 1e-18:
            below, above, target = lam - u, lam + u, gap / (20 * m)
            system = gram + np.diag(up / below + down / above)
            pull = D @ y - gram @ u - target / below + target / above
            move = np.array(list(mpmath.lu_solve(system.tolist(), pull.tolist())))
            rise, fall = (target + up * move) / below - up, (target - down * move) / above - down
            step = 0.95 / max(
                0.95, *(move / below), *(-move / above), *(-rise / up), *(-fall / down)
            )
            u, up, down = u + step * move, up + step * rise, down + step * fall
        return (y - D.T @ u / weights).astype(float)


@pytest.mark.parametrize("order", range(4))
@pytest.mark.parametrize("seed", range(2))
def test_wild_spacing_and_weights_against_high_precision(order, seed):
    rng = np.random.default_rng(seed)
    x = rng.choice([1e-9, 1, 1, 1, 300], 13).cumsum()
    y, weights = rng.standard_normal(13), 10 ** rng.uniform(-2, 2, 13)
    fitted = om.trend_filter(y, lam=0.05, order=order, x=x, weights=weights).fitted
    np.testing.assert_allclose(fitted, precise_trend(y, 0.05, order, x, weights), atol=1e-5)


@pytest.mark.parametrize(
    ("gaps", "order", "lam"),
    [
        ([1e-3, 1e-3, 1e-3, 1e3], 3, 1e-3),
        ([1e-3, 1e-3, 1e-3, 1e3], 3, 1e-8),
        ([1e-9, 1, 1, 300], 1, 1e-12),
        ([1e-9, 1, 1, 300], 2, 1e-9),
        ([1e-9, 1, 1, 300], 3, 1e-10),
    ],
)
def test_a_tiny_lambda_on_very_uneven_spacing(gaps, order, lam):
    rng = np.random.default_rng(1)
    x, y = rng.choice(gaps, 14).cumsum(), rng.standard_normal(14)
    expected = precise_trend(y, lam, order, x, np.ones(14))
    np.testing.assert_allclose(om.trend_filter(y, lam, order, x).fitted, expected, atol=1e-5)
    x, y = rng.choice(gaps, 400).cumsum(), wave(400)
    assert om.trend_filter(y, lam, order, x).optimality <= 1e-7


@pytest.mark.parametrize("order", range(4))
def test_every_lambda_is_certified_on_ordinary_data(order):
    rng = np.random.default_rng(order)
    x = np.sort(rng.uniform(0, 2000, 2000))
    for y in (wave(2000), rng.standard_cauchy(2000), 1e9 + wave(2000).cumsum(), 1.0 * (x > 900)):
        for lam in 10.0 ** np.arange(-4, 14, 2):
            assert om.trend_filter(y, lam, order, x).optimality <= 1e-7


def test_what_cannot_be_certified_raises():
    rng = np.random.default_rng(0)
    x, y = np.exp(9 * rng.standard_normal(500)).cumsum(), rng.standard_normal(500)
    with pytest.raises(om.ConvergenceError, match="certified"):
        om.trend_filter(y, 1e-3, 3, x, weights=np.exp(9 * rng.standard_normal(500)))


@pytest.mark.parametrize("order", range(4))
def test_limits_of_lambda(order):
    y, t = wave(300), np.arange(300)
    np.testing.assert_array_equal(om.trend_filter(y, 0, order).fitted, y)
    np.testing.assert_allclose(om.trend_filter(y, 1e-18, order).fitted, y, atol=1e-13)
    stiff, polynomial = om.trend_filter(y, 1e300, order), np.polynomial.Polynomial.fit(t, y, order)
    np.testing.assert_allclose(stiff.fitted, polynomial(t), atol=1e-12)
    np.testing.assert_allclose(stiff.predict([-20, 7.5, 400]), polynomial([-20, 7.5, 400]), 1e-7)
    assert len(stiff.knots) == 0
    np.testing.assert_array_equal(om.trend_filter(np.full(9, 0.1), 1, order).fitted, 0.1)
    np.testing.assert_allclose(om.trend_filter(y[: order + 1], 1, order).fitted, y[: order + 1])


@pytest.mark.parametrize("order", range(4))
def test_units_do_not_matter(order):
    y, x = wave(200), np.arange(200.0)
    scaled = om.trend_filter(
        1e30 * y, 3 * 1e30 * 60**order * 1e-9, order, 1.7e9 + 60 * x, weights=np.full(200, 1e-9)
    )
    np.testing.assert_allclose(scaled.fitted / 1e30, om.trend_filter(y, 3, order).fitted, atol=1e-5)


def test_knots_are_where_the_pieces_meet():
    t = np.arange(100)
    assert om.trend_filter(1.0 * (t >= 40), 0.1, 0).knots.tolist() == [40]
    assert om.trend_filter(np.abs(t - 40), 1e3, 1).knots.tolist() == [40, 41]
    trend = om.trend_filter(wave(1000), 50)
    bends = np.flatnonzero(np.abs(np.diff(trend.fitted, 2)) > 1e-7) + 1
    np.testing.assert_array_equal(trend.knots, bends)


def test_hodrick_prescott_solves_its_linear_system():
    rng = np.random.default_rng(0)
    y, x, weights = wave(80), rng.uniform(0.3, 3, 80).cumsum(), rng.integers(0, 3, 80)
    D = np.diff(np.eye(80), 2, axis=0)
    np.testing.assert_allclose(
        om.hp_filter(y).fitted, np.linalg.solve(np.eye(80) + 1600 * D.T @ D, y)
    )
    D = reference.difference_matrix(x, 1).toarray()
    system = np.diag(weights) + 7 * D.T * (2 / (x[2:] - x[:-2])) @ D
    expected = np.linalg.solve(system, weights * y)
    np.testing.assert_allclose(om.hp_filter(y, 7, x, weights=weights).fitted, expected)


def test_hodrick_prescott_keeps_its_digits_when_stiff():
    y, t = wave(200_000), np.arange(200_000)
    line = np.polynomial.Polynomial.fit(t, y, 1)(t)
    np.testing.assert_allclose(om.hp_filter(y, 1e30).fitted, line, atol=1e-10)


@pytest.mark.parametrize("lam", [1e-50, 1e-20, 1e-9, 10])
@pytest.mark.parametrize(("gap_spread", "weight_spread"), [(7, 0), (0, 9), (0, 0)])
def test_hodrick_prescott_on_wild_spacing_and_weights(gap_spread, weight_spread, lam):
    rng = np.random.default_rng(1)
    gaps, y, weights = rng.standard_normal((3, 14))
    x, weights = np.exp(gap_spread * gaps).cumsum(), np.exp(weight_spread * weights)
    weights[4:7] = 0
    with mpmath.workdps(150):
        at = np.array([mpmath.mpf(value) for value in x])
        D = np.diff(np.diff(np.eye(14), axis=0) / np.diff(at)[:, None], axis=0)
        system = np.diag(weights) + lam * D.T * (2 / (at[2:] - at[:-2])) @ D
        expected = np.array(list(mpmath.lu_solve(system.tolist(), (weights * y).tolist())), float)
    fitted = om.hp_filter(y, lam, x, weights=weights).fitted
    np.testing.assert_allclose(fitted, expected, rtol=1e-8, atol=1e-8)
