"""Inputs that ROC code is known to get wrong."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oddsmith as om

Y = np.array([0, 1, 0, 1, 1, 0])
SCORE = np.array([0.1, 0.4, 0.4, 0.8, 0.3, 0.2])
WEIGHTS = np.array([1, 2, 3, 1, 2, 1])


def check(curve, auc, average_precision):
    assert_allclose([curve.auc, curve.average_precision], [auc, average_precision], rtol=1e-15)


def test_the_small_example():
    check(om.roc(Y, SCORE), 5 / 6, 29 / 36)
    assert_allclose(om.roc(Y, SCORE).auc_variance, 1 / 27, rtol=1e-14)


@pytest.mark.parametrize("function", [om.roc, om.auc])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"score": [0.1, 0.4, np.nan, 0.8, 0.3, 0.2]}, "score has a missing value .* row 2"),
        ({"score": [0.1, 0.4, None, 0.8, 0.3, 0.2]}, "score has a missing value .* row 2"),
        ({"score": SCORE[1:]}, "score has 5 rows"),
        ({"score": 2**60 + np.arange(6)}, "float64 cannot hold"),
        ({"y": [0, 1, 0, 2, 1, 0]}, "third label, 2, .* row 3"),
        ({"y": [1] * 6}, "only one class"),
        ({"y": [], "score": []}, "no rows"),
        ({"weights": [1, -1, 1, 1, 1, 1]}, "negative.* row 1"),
        ({"weights": [1, 1, 1, 1, np.nan, 1]}, "weights has a missing value .* row 4"),
        ({"weights": Y}, "zero for every row of class 0"),
        ({"y": pd.Series(Y), "score": pd.Series(SCORE)[::-1]}, "different pandas indexes"),
    ],
)
def test_bad_input_is_refused(function, change, message):
    with pytest.raises(ValueError, match=message):
        function(**{"y": Y, "score": SCORE, **change})


@pytest.mark.parametrize("labels", [(1, 2), (-1, 1), (False, True), ("No", "Yes")])
@pytest.mark.parametrize("wrap", [list, np.array, pd.Series, pl.Series, pa.array])
def test_any_labels_from_any_library(labels, wrap):
    y = wrap([labels[value] for value in Y])
    curve = om.roc(y, wrap(SCORE.tolist()))
    check(curve, 5 / 6, 29 / 36)
    assert curve.positive == labels[1]
    assert om.auc(y, SCORE, positive=labels[0]) == 1 / 6


def test_weights_are_counts():
    curve = om.roc(Y, SCORE, WEIGHTS)
    check(curve, 16 / 25, 13 / 20)
    for other in (
        om.roc([*Y, 1], [*SCORE, 0.9], [*WEIGHTS, 0]),
        om.roc(Y.repeat(WEIGHTS), SCORE.repeat(WEIGHTS)),
    ):
        for name in "thresholds", "tp", "fp", "auc", "auc_variance":
            assert_array_equal(getattr(other, name), getattr(curve, name))


@pytest.mark.parametrize("unit", [1e-300, 1e-20, 1e300])
def test_the_unit_of_the_weights_does_not_matter(unit):
    curve = om.roc(Y, SCORE, WEIGHTS * unit)
    check(curve, 16 / 25, 13 / 20)
    assert_allclose([curve.n_rows / unit, om.auc(Y, SCORE, WEIGHTS * unit)], [10, 16 / 25])
    assert curve.best_cutoff("mcc") == om.roc(Y, SCORE, WEIGHTS).best_cutoff("mcc")


def test_an_auc_is_never_flipped():
    assert om.auc(Y, -SCORE) == om.roc(Y, -SCORE).auc == 1 / 6


@pytest.mark.parametrize("score", [[0.3] * 6, [-0.0, 0.0, -0.0, 0.0, 0.0, -0.0]])
def test_equal_scores_make_one_point(score):
    curve = om.roc(Y, score)
    assert (curve.auc, curve.tp.tolist(), curve.fp.tolist()) == (0.5, [0, 3], [0, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scores_one_ulp_apart_are_distinct(dtype):
    low = dtype(0.3)
    high = np.nextafter(low, dtype(1))
    curve = om.roc(Y, np.where(Y, high, low))
    assert curve.auc == 1
    assert curve.best_cutoff() == high
    assert curve.at([low, high]).fp.tolist() == [3, 0]


def test_float32_scores_on_40_million_rows_are_counted_exactly():
    # Both classes hold more rows than float32 can count.
    rng = np.random.default_rng(0)
    score = rng.random(40_001, np.float32)
    y = rng.random(len(score)) < score
    once, curve = om.roc(y, score), om.roc(np.tile(y, 1001), np.tile(score, 1001))
    assert min(curve.n_positive, curve.n_negative) > 2**24
    assert_array_equal([curve.tp, curve.fp], [1001 * once.tp, 1001 * once.fp])
    assert curve.auc == once.auc


def test_infinite_scores_are_ranked():
    curve = om.roc([0, 0, 1, 0], [np.inf, 1, 0, -np.inf])
    assert curve.auc == 1 / 3
    assert curve.at([np.inf, -np.inf]).fp.tolist() == [1, 3]
    # Flagging no row would cost least, but no cutoff does that.
    assert curve.best_cutoff(cost_fp=1, cost_fn=1.5) == 0


@pytest.mark.parametrize("dtype", ["i1", ">f8", "f2", "longdouble", "object"])
def test_any_dtype_is_read_and_left_alone(dtype):
    score = (10 * SCORE).round().astype(dtype)
    score.flags.writeable = False
    assert om.auc(Y, score) == 5 / 6
