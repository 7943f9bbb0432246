"""AUC by column, by group and for several classes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import roc as reference
from sklearn.metrics import roc_auc_score

import oddsmith as om


def sample(n, p):
    rng = np.random.default_rng(0)
    y = rng.random(n) < 0.3
    return y, (rng.normal(size=(n, p)) + y[:, None]).round(2), rng.integers(3, size=n)


@pytest.mark.parametrize("shape", [(50, 1), (300, 19), (50_000, 2), (50_000, 9)])
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, np.float32, lambda X: X[:, ::-1]])
def test_an_auc_for_each_column(shape, layout):
    y, scores, weights = sample(*shape)
    scores = layout(scores)
    assert_array_equal(om.auc(y, scores), [reference.auc(y, column) for column in scores.T])
    expected = [reference.auc(y, column, weights) for column in scores.T]
    assert_allclose(om.auc(y, scores, weights, n_threads=2), expected, rtol=1e-13)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_any_frame(frame):
    y, scores, _ = sample(40, 2)
    assert_array_equal(om.auc(y, frame({"a": scores[:, 0], "b": scores[:, 1]})), om.auc(y, scores))
    with pytest.raises(TypeError, match="score column 'b' must be numeric"):
        om.auc(y, frame({"a": scores[:, 0], "b": ["x"] * 40}))


def test_a_missing_score_is_named_by_column_and_row():
    y, scores, _ = sample(40, 12)
    masked = np.ma.masked_array(scores.copy())
    scores[7, 10], masked[7, 10] = np.nan, np.ma.masked
    for bad in scores, masked, scores.tolist():
        with pytest.raises(ValueError, match=r"score column 10 has a missing value .* row 7"):
            om.auc(y, bad)


def test_an_auc_for_each_group():
    y, scores, weights = sample(100_000, 2)
    groups = np.where(np.arange(len(y)) % 2, -1, np.arange(len(y)) % 400)
    both, first = (om.auc(y, each, weights, groups=groups) for each in (scores, scores[:, 0]))
    assert list(both) == list(first) == np.unique(groups).tolist()
    for group, values in both.items():
        rows = groups == group
        expected = [reference.auc(y[rows], column, weights[rows]) for column in scores[rows].T]
        assert_allclose([*values, first[group]], [*expected, expected[0]], rtol=1e-13)


def test_a_group_with_one_class_has_no_auc():
    result = om.auc([0, 1, 1, 1], [1, 2, 3, 4], groups=["b", "b", "a", "a"])
    assert result["b"] == 1
    assert np.isnan(result["a"])
    with pytest.raises(ValueError, match=r"groups has a missing value .* row 2"):
        om.auc([0, 1, 1, 1], [1, 2, 3, 4], groups=["b", "b", None, "a"])


@pytest.mark.parametrize("method", ["ovr", "ovo"])
@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_multiclass_auc_matches_scikit_learn(method, average):
    rng = np.random.default_rng(0)
    probabilities, weights = rng.dirichlet([1, 2, 3, 4], 500), rng.integers(3, size=500)
    y = np.array([rng.choice(list("abcd"), p=row) for row in probabilities])
    copies = y.repeat(weights), probabilities.repeat(weights, axis=0)
    expected = roc_auc_score(*copies, multi_class=method, average=average)
    shuffled = pd.DataFrame(probabilities, columns=list("abcd"))[list("cadb")]
    for arguments in copies, (y, probabilities, weights), (y, shuffled, weights):
        ours = om.multiclass_auc(*arguments, method=method, average=average)
        assert_allclose(ours, expected, rtol=1e-12)
    each = om.multiclass_auc(y, probabilities, average=None)
    assert each["c"] == om.auc(y == "c", probabilities[:, 2])
    with pytest.raises(ValueError, match="a column for each class"):
        om.multiclass_auc(y, probabilities[:, :3])
