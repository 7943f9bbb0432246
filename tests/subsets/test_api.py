import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import oddsmith as om

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 40))
Y = X[:, 3] - X[:, 11] + 0.7 * X[:, 20] + RNG.standard_normal(200)


def test_cross_validation_repeats_the_search_in_each_fold():
    ids = np.arange(200) % 4
    curve = om.cv_subset_path(X, Y, family="gaussian", folds=ids, max_size=8)
    errors = []
    for fold in range(4):
        path = om.subset_path(X[ids != fold], Y[ids != fold], family="gaussian", max_size=8)
        errors.append(np.mean((path.predict(X[ids == fold]).T - Y[ids == fold]) ** 2, axis=1))
    np.testing.assert_allclose(curve.mean, np.mean(errors, axis=0))
    np.testing.assert_allclose(curve.se, np.std(errors, axis=0, ddof=1) / 2)
    assert np.flatnonzero(curve.model().coef[1:]).tolist() == [3, 11, 20]


def test_the_range_of_sizes_is_extended_or_warned_about():
    y = Y + X[:, :35].sum(axis=1) * 3
    assert om.cv_subset_path(X, y, family="gaussian", folds=3).size_min >= 35
    with pytest.warns(UserWarning, match="max_size"):
        om.cv_subset_path(X, Y, family="gaussian", folds=3, max_size=2)


def test_formulas_labels_and_results():
    frame = pd.DataFrame({"a": X[:, 3], "<b>": X[:, 11], "c": X[:, 0]})
    frame["g"] = pd.cut(X[:, 20], [-9, -0.5, 0.5, 9], labels=["low", "mid", "high"])
    frame["y"] = np.where(Y > 0, "yes", "no")
    curve = pickle.loads(pickle.dumps(om.cv_subset_path("y ~ .", frame, folds=5, metric="auc")))
    assert set(curve.path.selected[2]) == {"a", "<b>"}
    assert curve.path.size[-1] == 5
    assert np.mean(curve.model("min").predict(frame, "class") == frame["y"]) > 0.75
    assert "&lt;b&gt;" in curve.path._repr_html_()
    assert "1se" in repr(curve)
    assert not curve.mean.flags.writeable
    for result, values in ((curve, curve.mean), (curve.path, curve.path.deviance)):
        np.testing.assert_array_equal(result.plot(Figure().subplots()).lines[0].get_ydata(), values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either size or lam"),
        ({"size": 1, "lam": 1}, "either size or lam"),
        ({"size": 1.5}, "size must"),
        ({"size": 41}, "only 40"),
        ({"size": 1, "l2": -1}, "l2 must"),
        ({"size": 1, "family": "multinomial"}, "family must"),
        ({"size": 1, "X": np.where(X[5, 2] == X, np.nan, X)}, "column 2 .* row 5"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        om.best_subset(**{"X": X, "y": Y > 0} | options)
