import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.optimize import brentq, root
from scipy.special import expit, logit
from sklearn.calibration import calibration_curve

import oddsmith as om

rng = np.random.default_rng(0)
ETA = rng.normal(-1, 2, 1005)
Y, P = rng.random(1005) < expit(0.3 + 0.6 * ETA), expit(ETA)


def summary(result):
    return np.hstack([*result.table().to_dict().values(), result.slope, result.intercept])


@pytest.mark.parametrize("strategy", ["quantile", "uniform"])
@pytest.mark.parametrize("p", [P, P.round(1).clip(0.1, 0.9)])
def test_the_bins_match_scikit_learn(strategy, p):
    ours = om.calibration(Y, p, strategy=strategy)
    expected = calibration_curve(Y, p, n_bins=10, strategy=strategy)
    assert_allclose([ours.observed, ours.predicted], expected, rtol=1e-12)
    rows = (ours.low[:, None] <= p) & (p <= ours.high[:, None])
    assert ours.count.tolist() == rows.sum(axis=1).tolist()
    assert_allclose(ours.expected_error, abs(rows @ (Y - p)).sum() / len(Y))


def test_slope_and_intercept_solve_their_score_equations():
    X = np.c_[np.ones(len(P)), logit(P)]
    slope = root(lambda b: X.T @ (Y - expit(X @ b)), [0, 1], tol=1e-12).x[1]
    intercept = brentq(lambda a: (Y - expit(a + logit(P))).sum(), -3, 3)
    ours = om.calibration(Y, P)
    assert_allclose([ours.slope, ours.intercept], [slope, intercept], atol=1e-8)
    assert f"slope {slope:.4g}" in repr(pickle.loads(pickle.dumps(ours)))


def test_weights_are_counts():
    weights = np.arange(len(Y)) % 3
    copied = om.calibration(Y.repeat(weights), P.repeat(weights))
    assert_allclose(summary(om.calibration(Y, P, weights)), summary(copied))


def test_certain_predictions():
    right = om.calibration([*Y, False, True], [*P, 0, 1])
    assert_allclose(right.slope, om.calibration(Y, P).slope)
    wrong = om.calibration([*Y, True], [*P, 0])
    assert np.isnan([wrong.slope, wrong.intercept]).all()
    assert wrong.count.sum() == len(Y) + 1


def test_predictions_that_separate_the_classes_have_an_infinite_slope():
    assert om.calibration(P > 0.5, P).slope == np.inf
    assert om.calibration(P < 0.5, P).slope == -np.inf


def test_a_constant_prediction_has_an_intercept_but_no_slope():
    ours = om.calibration(Y, np.full(len(Y), 0.5))
    assert np.isnan(ours.slope)
    assert_allclose([ours.intercept, *ours.observed], [logit(Y.mean()), Y.mean()])


def test_the_plot_shows_the_table():
    table = om.calibration(Y, P)
    (line,) = table.plot(Figure().subplots()).get_legend_handles_labels()[0]
    assert_allclose(line.get_data(), [table.predicted, table.observed])
