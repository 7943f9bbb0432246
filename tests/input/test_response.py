import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from oddsmith._input import prepare
from oddsmith._input.again import prepare_again

X = np.arange(4.0)
COUNTS = {"s": [1, 0, 3, 0], "n": [4, 2, 3, 0], "x": X}


def again(recipe, data, y=None):
    return prepare_again(recipe, data, y, {}, False)[0]


@pytest.mark.parametrize(
    "arguments",
    [
        ("cbind(s, n - s) ~ .", COUNTS),
        (X, [[1, 3], [0, 2], [3, 0], [0, 0]]),
        (X, pd.DataFrame({"name": [1, 0, 3, 0], "f": [3, 2, 0, 0]})),
    ],
)
def test_counts(arguments):
    problem = prepare(*arguments, family="binomial", weights=[1, 2, 1, 1])
    assert problem.matrix.n_columns == 1
    assert problem.y.tolist() == [0.25, 0, 1, 0]
    assert (problem.trials.tolist(), problem.weights.tolist()) == ([4, 2, 3, 0], [1, 2, 1, 1])
    data, y = (arguments[1], None) if isinstance(arguments[0], str) else arguments
    found = again(problem.recipe, data, y)
    assert_array_equal((found.y, found.trials), (problem.y, problem.trials))


def test_proportions_take_their_trials_from_the_weights():
    problem = prepare(X, [0.25, 0, 1, 1 / 3], family="binomial", weights=[4, 2, 3, 3])
    assert (problem.trials.tolist(), problem.weights) == ([4, 2, 3, 3], None)
    assert_array_equal(again(problem.recipe, X, [0.25, 0, 1, 1 / 3]).y, problem.y)


def test_computed_responses():
    problem = prepare("x > 1 ~ s", COUNTS, family="binomial")
    assert (problem.y.tolist(), problem.classes) == ([0, 0, 1, 1], (False, True))
    assert_array_equal(prepare("log1p(x) ~ s", COUNTS, family="gaussian").y, np.log1p(X))


def test_a_class_without_weight_is_absent():
    problem = prepare(X, list("abcd"), family="multinomial", weights=[1, 0, 1, 1])
    assert problem.classes == ("a", "c", "d")
    assert problem.y[[0, 2, 3]].tolist() == [0, 1, 2]
    assert prepare(X, list("abca"), family="binomial", weights=[1, 0, 1, 1]).classes == ("a", "c")


def test_new_rows_use_the_fits_classes():
    recipe = prepare(X, pd.Series(list("abab"), name="r"), family="binomial", positive="a").recipe
    assert again(recipe, [1], ["a"]).y.tolist() == [1]
    assert again(recipe, {"x0": [1, 2], "r": ["b", "a"]}).y.tolist() == [0, 1]
    with pytest.raises(ValueError, match="r has the unseen level 'c' in row 1"):
        again(recipe, [1, 2], ["a", "c"])


def test_multinomial_offsets():
    offset = np.arange(12).reshape(3, 4).T
    problem = prepare(X, list("abca"), family="multinomial", offset=offset)
    assert_array_equal(problem.offset, offset)
    assert_array_equal(problem.recipe.matrix(X, offset)[1], offset)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 1, 2, 1], {}, "a third label, 2, first appears in row 2; choose family"),
        ([None, 0, 1, 2], {"missing": "drop"}, "first appears in row 3"),
        ([None] * 4, {"missing": "drop"}, "no rows are left"),
        ([0, 1, 0, 1], {"weights": [1, 0, 1, 0]}, "only one class with any weight"),
        ([0, 1, 0, 1], {"weights": [1, 1, -1, 1]}, "weights must not be negative.* row 2"),
        ([0, 1, 0, 1], {"weights": [1, 1, np.nan, 1]}, "weights has a missing value.* row 2"),
        ([0, 1, 0, 1], {"offset": [0, 0, np.inf, 0]}, "offset has an infinite value.* row 2"),
        ([0, 1, 0, 1], {"aligned": {"cluster": [1, 2]}}, "cluster has 2 rows"),
        ([0, 1, 0, 1], {"family": "logit"}, "family must be one of"),
        ([0, 1, 0, 1], {"missing": "omit"}, "missing must be"),
        ([0, 0.3, 1, 1], {"weights": [2, 2, 2, 2]}, "whole numbers, but row 1 has 0.6"),
        ([[1, 0]] * 4, {}, "no failures"),
        ([[1, -1]] * 4, {}, "failures.* must not be negative"),
        ([[1, 1]] * 4, {"positive": 0}, "positive does not apply"),
        ([0, 1, -2, 1], {"family": "poisson"}, "negative, but holds -2.0 in row 2"),
        (list("abab"), {"family": "gaussian"}, "must be numeric"),
        (X, {"family": "gaussian", "positive": 1}, "positive applies to"),
        (list("abca"), {"family": "multinomial", "offset": X}, "a column for each class"),
    ],
)
def test_bad_responses_and_options(y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prepare(X, y, **{"family": "binomial"} | options)
