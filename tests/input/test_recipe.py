import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith._input import Recipe, prepare, to_dense

FORMULA = "y ~ log(x) + poly(z.1, 2) * g + I(h == 'u') + b + offset(k)"
ROW = {"x": 0.5, "z.1": 0.25, "g": "b", "h": "u", "b": True, "k": 2}


@pytest.fixture(scope="module")
def recipe(data):
    return prepare(FORMULA, data, family="binomial").recipe


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": "q"}, "column 'g' has the unseen level 'q' in row 0"),
        ({"h": "q"}, "column 'h' has the unseen level 'q' in row 0"),
        ({"b": 2}, "column 'b' has the unseen level 2"),
        ({"g": None}, "column 'g' has a missing value"),
        ({"x": None}, "column 'x' has a missing value"),
        ({"z.1": math.nan}, "column 'z.1' has a missing value"),
        ({"k": math.inf}, "column 'k' has an infinite value"),
        ({"k": 2**53 + 1}, "float64 cannot hold"),
        ({"x": "0.5"}, "column 'x' must be numeric"),
        ({"x": 0}, r"log\(x\) is -inf in row 0"),
        ({"x": 1j}, "complex"),
    ],
)
def test_rows_and_batches_fail_alike(change, message, recipe):
    for call in recipe.matrix, recipe.row_scorer(np.ones(len(recipe.names))):
        with pytest.raises((ValueError, TypeError), match=message):
            call(ROW | change)


def test_rows_in_other_forms(recipe):
    score = recipe.row_scorer(np.linspace(0.1, 1, len(recipe.names)))
    for row in pd.Series(ROW), ROW | {"x": np.float32(0.5), "b": 1, "extra": object()}:
        assert score(row) == pytest.approx(score(ROW), rel=1e-14)
    with pytest.raises(ValueError, match="no column 'x'"):
        score({name: value for name, value in ROW.items() if name != "x"})


def test_aliased_and_infinite_coefficients():
    recipe = Recipe.from_names(["(Intercept)", "a", "b"])
    score = recipe.row_scorer([1, np.nan, np.inf])
    assert (score({"a": 5, "b": 0}), score({"a": 5, "b": -1})) == (1, -np.inf)


def test_one_variable_can_be_changed(recipe, data):
    changed = data | {"g": np.full(36, "c"), "x": data["x"] + 1}
    columns = recipe.read(data)
    matrix, _ = recipe.matrix(columns | {"g": "c", "x": columns["x"] + 1})
    assert_array_equal(to_dense(matrix), to_dense(recipe.matrix(changed)[0]))


def test_no_rows(recipe, data):
    matrix, offset = recipe.matrix(pd.DataFrame(data)[:0])
    assert (to_dense(matrix).shape, offset.shape) == ((0, len(recipe.names) - 1), (0,))


def test_offsets_at_prediction(recipe, data):
    with pytest.raises(ValueError, match="takes its offset from the data"):
        recipe.matrix(data, data["k"])
    problem = prepare("y ~ x + offset(k)", data, family="poisson", offset=data["x"])
    assert_array_equal(problem.offset, data["x"] + data["k"])
    assert_array_equal(problem.recipe.matrix(data, data["x"])[1], problem.offset)
    score = problem.recipe.row_scorer([0, 0])
    assert score(ROW, 10) == 12
    for call in problem.recipe.matrix, score:
        with pytest.raises(ValueError, match="pass offset="):
            call(ROW)


def test_arrays_go_by_position():
    X = np.array([[1.0, 2], [3, 4]])
    unnamed = prepare(X, [0, 1], family="binomial").recipe
    named = prepare(pd.DataFrame(X, columns=["a", "b"]), [0, 1], family="binomial").recipe
    for recipe, new in [
        (named, X),
        (unnamed, pd.DataFrame(X, columns=["b", "a"])),
        (unnamed, pd.DataFrame({"x1": X[:, 1], "x0": X[:, 0]})),
    ]:
        assert_array_equal(to_dense(recipe.matrix(new)[0]), X)
    score = unnamed.row_scorer([1, 10, 100])
    assert score({"x1": 2, "x0": 3}) == score([3, 2]) == 231
    with pytest.raises(ValueError, match="no column 'x0', 'x1'"):
        score({"a": 1, "b": 2})
    with pytest.raises(ValueError, match="X has 1 columns, but the model has 2"):
        unnamed.matrix(X[0])
    assert Recipe.from_plain(unnamed.to_plain()) == unnamed


def test_a_recipe_is_immutable_and_holds_no_rows(recipe, data):
    longer = {name: np.tile(column, 100) for name, column in data.items()}
    other = prepare(FORMULA, longer, family="binomial").recipe
    other.matrix(longer)
    assert len(pickle.dumps(other)) == len(pickle.dumps(recipe))
    with pytest.raises(AttributeError):
        recipe.intercept = False
    with pytest.raises(TypeError):
        recipe.variables["x"] = ()


def test_published_names():
    names = ("(Intercept)", "age", "b:age", "log(age)", "I(age^2)", "my var", "I(sex=='F'):b")
    recipe = Recipe.from_names(names, {"sex": ["F", "M"]})
    assert recipe.names == names
    row = {"age": 3, "b": 5, "my var": 7, "sex": "F"}
    expected = [3, 15, math.log(3), 9, 7, 5]
    assert_allclose(to_dense(Recipe.from_plain(recipe.to_plain()).matrix(row)[0]), [expected])
    assert_allclose(recipe.row_scorer(np.eye(7))(row), [1, *expected])
    for bad in ["a", "a"], ["a", "(Intercept)"], ["scale(x)"], ["sin(x)"], []:
        with pytest.raises(ValueError):
            Recipe.from_names(bad)


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


replacements = st.sampled_from(
    [None, True, -1, 0, 1, 3, 10**400, 0.5, math.nan, "", "x", "g", "log(g)", "C()", [], [[]], {}]
)


@settings(derandomize=True, deadline=None, max_examples=600, database=None)
@given(place=st.integers(0, 10**6), value=replacements, delete=st.booleans())
def test_an_edited_recipe_is_refused_or_works(place, value, delete, recipe):
    plain = recipe.to_plain()
    spots = list(places(plain))
    parent, key = spots[place % len(spots)]
    if delete:
        del parent[key]
    else:
        parent[key] = copy.deepcopy(value)
    try:
        edited = Recipe.from_plain(plain)
        matrix, offset = edited.matrix(ROW)
    except ValueError as error:
        assert any(text in str(error) for text in ("not a valid recipe", "unseen", "offset="))
        return
    expected = edited.intercept + to_dense(matrix).sum() + offset[0]
    assert edited.row_scorer(np.ones(len(edited.names)))(ROW) == pytest.approx(expected)
