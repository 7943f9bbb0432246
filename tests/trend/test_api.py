import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import oddsmith as om

T = np.arange(120.0)
SIGNAL = np.abs(T - 50) / 20
Y = SIGNAL + 0.3 * np.random.default_rng(0).standard_normal(120)


@pytest.mark.parametrize("order", range(4))
def test_weights_are_copies_in_any_order(order):
    rng = np.random.default_rng(1)
    counts = rng.integers(0, 4, 120)
    rows = rng.permutation(np.repeat(np.arange(120), counts))
    weighted = om.trend_filter(Y, 4, order, weights=counts)
    copied = om.trend_filter(Y[rows], 4, order, T[rows])
    np.testing.assert_allclose(copied.fitted, weighted.fitted[rows], atol=1e-9)
    np.testing.assert_allclose(copied.predict(T), weighted.fitted, atol=1e-9)
    np.testing.assert_array_equal(copied.knots, weighted.knots)


def test_repeated_positions_share_their_mean():
    trend = om.trend_filter([1, 3, 5, 10], lam=0, x=[0, 0, 1, 2], weights=[1, 3, 1, 1])
    np.testing.assert_allclose(trend.fitted, [2.5, 2.5, 5, 10])


def test_gaps_are_filled():
    y = np.where((T > 70) & (T < 90), np.nan, Y)
    with pytest.raises(ValueError, match="row 71; missing='drop'"):
        om.trend_filter(y, 5)
    fitted = om.trend_filter(y, 5, missing="drop").fitted
    np.testing.assert_allclose(fitted[70:91], np.linspace(fitted[70], fitted[90], 21))
    assert np.abs(om.hp_filter(y, missing="drop").fitted - SIGNAL)[70:91].max() < 0.3


def test_positions_one_rounding_apart_do_not_spoil_predictions():
    x = np.sort(np.r_[T, np.nextafter(T, 200)[1:]])
    trend = om.trend_filter(np.sin(x / 9), 1e-3, 3, x)
    np.testing.assert_allclose(trend.predict(T[:-1] + 0.5), np.sin((T[:-1] + 0.5) / 9), atol=1e-3)


def test_times_count_in_their_usual_spacing():
    times = pd.date_range("2024-03-31", periods=120, freq="5min", tz="Europe/Paris")
    expected = om.trend_filter(Y, 5).fitted
    naive = times.tz_convert(None)
    for x in (times, pd.Series(times), list(times), pl.Series(naive.to_numpy()), naive - naive[0]):
        trend = om.trend_filter(Y, 5, x=x)
        np.testing.assert_array_equal(trend.fitted, expected)
        np.testing.assert_array_equal(trend.predict(x[3:6]), expected[3:6])
    with pytest.raises(TypeError, match="durations"):
        trend.predict([1.0])


@pytest.mark.parametrize("fit", [om.trend_filter, om.hp_filter])
def test_cross_validation_recovers_the_signal(fit):
    trend = fit(Y, None)
    assert np.std(trend.fitted - SIGNAL) < 0.12
    assert trend.cv_lam[-1] < trend.lam == trend.cv_lam[trend.cv_mean.argmin()] < trend.cv_lam[0]
    assert fit(Y, None, rule="1se").lam > trend.lam
    np.testing.assert_array_equal(trend.fitted, fit(Y, trend.lam).fitted)


def test_held_out_error_by_hand():
    errors = []
    for fold in range(3):
        held = np.isin(np.arange(120), np.arange(1 + fold, 119, 3))
        fitted = om.trend_filter(Y[~held], 8 * np.mean(~held), x=T[~held]).fitted
        errors += list(Y[held] - np.interp(T[held], T[~held], fitted))
    trend = om.trend_filter(Y, [1, 8], folds=3)
    assert trend.cv_lam.tolist() == [8, 1]
    assert trend.cv_mean[0] == pytest.approx(np.mean(np.square(errors)))


def test_threads_change_nothing():
    y = np.tile(Y, 5)
    one, two = (om.trend_filter(y, n_lam=6, n_threads=count) for count in (1, 2))
    np.testing.assert_array_equal(one.cv_mean, two.cv_mean)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lam": -1}, "lam must"),
        ({"lam": [1, np.nan]}, "lam"),
        ({"order": 4}, "order"),
        ({"order": 1.5}, "order"),
        ({"x": T[1:]}, "x has 119 rows"),
        ({"x": np.where(T == 3, np.nan, T)}, "x has a missing value .* row 3"),
        ({"x": ["a"] * 120}, "x must be numeric"),
        ({"x": np.zeros(120)}, "at least 2 observed"),
        ({"weights": -T}, "weights must not be negative"),
        ({"y": np.where(T == 5, np.inf, Y)}, "y has an infinite value .* row 5"),
        ({"y": []}, "no rows"),
        ({"y": Y[:5], "lam": None}, "too few"),
        ({"y": pd.Series(Y), "x": pd.Series(T, T[::-1])}, "indexes"),
        ({"rule": "best"}, "rule"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        om.trend_filter(**{"y": Y, "lam": 1} | arguments)


def test_result_is_frozen_prints_and_plots():
    x = T.copy()
    trend = pickle.loads(pickle.dumps(om.trend_filter(Y, 5, x=x)))
    assert x.flags.writeable
    assert not trend.fitted.flags.writeable
    assert "Piecewise linear" in repr(trend)
    assert "Knots" in trend._repr_html_()
    points, line = trend.plot(Figure().subplots(), y=Y).lines
    np.testing.assert_array_equal(points.get_ydata(), Y)
    np.testing.assert_array_equal(line.get_ydata(), trend.fitted)


@pytest.mark.parametrize("order", range(4))
def test_bursts_of_events_days_apart_are_certified(order):
    rng = np.random.default_rng(order)
    nanoseconds = rng.exponential(np.where(rng.random(120) < 0.05, 3e14, 5e6)).cumsum()
    times = np.datetime64("2024-01-01", "ns") + nanoseconds.astype(np.int64)
    assert om.trend_filter(Y, 10.0, order, times).optimality <= 1e-7
