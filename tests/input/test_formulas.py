import json
import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from oddsmith._input import Recipe, prepare, to_dense
from oddsmith._input.again import prepare_again
from oddsmith._matrix import Codes

# From R's model.matrix on the `data` fixture: each column's name and its product with sqrt(1:36).
R_COLUMNS = json.loads(Path(__file__).with_name("r_model_matrices.json").read_text())


def logit(formula, data, **options):
    return prepare(formula, data, family="binomial", **options)


def with_intercept(problem):
    ones = np.ones((problem.matrix.n_rows, int(problem.recipe.intercept)))
    return np.hstack([ones, to_dense(problem.matrix)])


def check_every_path_agrees(problem, data):
    """New data, a stored recipe and single rows all give the training matrix."""
    recipe = Recipe.from_plain(json.loads(json.dumps(problem.recipe.to_plain(), allow_nan=False)))
    assert recipe.names == problem.recipe.names
    assert recipe == problem.recipe == pickle.loads(pickle.dumps(recipe))
    matrix, offset = recipe.matrix({name: column[:2] for name, column in data.items()})
    assert_array_equal(to_dense(matrix), to_dense(problem.matrix)[:2])
    assert_array_equal(offset, None if problem.offset is None else problem.offset[:2])
    assert_array_equal(prepare_again(recipe, data, None, {}, False)[0].y, problem.y)

    X = with_intercept(problem)
    rows = [{name: column[i].item() for name, column in data.items()} for i in range(len(X))]
    coef = np.random.default_rng(0).normal(size=(X.shape[1], 2))
    expected = X @ coef + (0 if offset is None else problem.offset[:, None])
    slack = 1e-12 * np.abs(X).max()
    assert_allclose(list(map(recipe.row_scorer(coef), rows)), expected, atol=slack)
    assert_allclose(list(map(recipe.row_scorer(coef[:, 0]), rows)), expected[:, 0], atol=slack)


@pytest.mark.parametrize("right", R_COLUMNS)
def test_columns_match_r(right, data):
    problem = logit(f"y ~ {right}", data)
    names, products = zip(*R_COLUMNS[right], strict=True)
    assert problem.recipe.names == names
    assert_allclose(np.sqrt(np.arange(1, 37)) @ with_intercept(problem), products, 1e-12, 1e-12)
    check_every_path_agrees(problem, data)


def test_terms_and_variables(data):
    recipe = logit("y ~ x:g + poly(z.1, 2) + C(k) + b", data).recipe
    assert list(recipe.terms.items()) == [
        ("poly(z.1, 2)", range(2)),
        ("C(k)", range(2, 4)),
        ("b", range(4, 5)),
        ("x:g", range(5, 8)),
    ]
    levels = {"x": None, "g": ("a", "b", "c"), "z.1": None, "k": (1, 2, 3), "b": (False, True)}
    assert recipe.variables == levels
    assert recipe.response == "y"


def test_factors_stay_codes(data):
    blocks = logit("y ~ g * h + g:x", data).matrix.blocks
    assert [type(block) for block in blocks] == [Codes] * 4


def test_every_level(data):
    problem = logit("y ~ h * b", data, every_level=True)
    assert problem.recipe.names[:6] == ("(Intercept)", "hu", "hv", "bFALSE", "bTRUE", "hu:bFALSE")
    assert_array_equal(to_dense(problem.matrix).sum(axis=1), 3)
    check_every_path_agrees(problem, data)


def test_intercept_argument_acts_like_minus_one(data):
    assert logit("y ~ h", data, intercept=False).recipe.names == ("hu", "hv")


def test_dot_leaves_out_columns_with_other_jobs(data):
    problem = logit("y ~ .", data, weights="k", offset="z.1", aligned={"cluster": "g"})
    assert problem.recipe.names == ("(Intercept)", "x", "hv", "bTRUE")
    assert_array_equal(problem.weights, data["k"])
    assert_array_equal(problem.offset, data["z.1"])
    assert_array_equal(problem.aligned["cluster"], data["g"])


def test_odd_names(data):
    odd = {
        "y": data["y"],
        "a b": data["x"],
        "größe": data["z.1"],
        "class": data["h"],
        "`": data["k"],
    }
    problem = logit(r"y ~ . + log(`a b`):`\``", odd)
    assert problem.recipe.names[1:] == ("a b", "größe", "classv", "`", "`:log(`a b`)")
    check_every_path_agrees(problem, odd)


def test_poly_is_orthonormal_on_timestamps():
    x = 1.7e9 + 3600 * np.random.default_rng(0).normal(size=500)
    X = to_dense(prepare("y ~ poly(x, 12)", {"x": x, "y": x}, family="gaussian").matrix)
    assert_allclose(X.T @ X, np.eye(12), atol=1e-10)


def test_a_sum_of_thousands_of_columns():
    X = np.random.default_rng(0).normal(size=(4, 3000))
    columns = {f"v{j}": X[:, j] for j in range(3000)}
    problem = logit("y ~ " + " + ".join(columns), columns | {"y": [0, 1, 0, 1]})
    (block,) = problem.matrix.blocks
    assert_array_equal(block, X)
    assert np.shares_memory(block, X)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + g", "response ~ predictors"),
        ("~ x", "response ~ predictors"),
        ("y ~ x +", "found the end"),
        ("y ~ x g", "found 'g' at character 7"),
        ("y ~ xx", "no column 'xx'; did you mean 'x'"),
        ("y ~ . - idd", "no column 'idd'"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ x/2", "inside I"),
        ("y ~ x + (1 | g)", "random effects"),
        ("y ~ y + x", "among its predictors"),
        ("y ~ 0", "no columns and no intercept"),
        ("y ~ print(x)", r"calls print\(\), which is not one of"),
        ("y ~ log(z.1)", r"log\(z.1\) is nan in row 3"),
        ("y ~ I(log(z.1) > 0)", r"log\(z.1\) is nan in row 3"),
        ("y ~ log(g)", "g holds text"),
        ("y ~ I(g == 1)", "compares text with a number"),
        ("y ~ I(0 < x < 1)", "& between two comparisons"),
        ("y ~ poly(k, 3)", "more than 3 distinct values"),
        ("y ~ poly(x, z.1)", "the form is poly"),
        ("y ~ scale(I(0 * x + 0.1))", "positive, finite spread"),
        ("y ~ C(g, ref='q')", "names no level"),
        ("y ~ C(0 * x)", "only one level"),
        ("y ~ g:offset(x)", "offsets"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "levels of nesting"),
        ("y ~ I(" + "x + " * 5000 + "x)", "nested more than"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes_are_explained(formula, message, data):
    with pytest.raises((ValueError, TypeError), match=message):
        logit(formula, data)


def test_huge_expansions_are_refused_with_their_size():
    columns = {f"v{j}": np.zeros(2) for j in range(300)} | {"y": [0, 1]}
    with pytest.raises(ValueError, match="4,500,250 terms"):
        logit("y ~ .^3", columns)
    ids = np.arange(3000)
    with pytest.raises(ValueError, match="9,000,000 interaction columns"):
        logit("y ~ C(a):C(b)", {"y": ids % 2, "a": ids, "b": ids})
    tall = np.broadcast_to(1, 200_000_000)
    columns = dict.fromkeys(["y", *(f"v{j}" for j in range(100))], tall)
    with pytest.raises(ValueError, match=r"rows by 5,050 columns needs 8,080\.0 GB"):
        logit("y ~ .^2", columns)


leaves = st.sampled_from(
    [*["x", "z.1", "g", "h", "b", "k", ".", "0", "1", "2", "TRUE", "'a'", "`x`"], "ref='b'"]
)
functions = st.sampled_from(["I", "log", "exp", "poly", "scale", "C", "offset", "cbind", "abs"])
operators = st.sampled_from([*"+++-**::/^~|&<", "==", "%in%", ","])
expressions = st.recursive(
    leaves,
    lambda inner: (
        st.builds("{} {} {}".format, inner, operators, inner)
        | st.builds("{}({})".format, functions | st.sampled_from(["", "-", "!"]), inner)
        | st.builds("{}()".format, functions)
    ),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(left=st.just("y") | expressions, right=expressions | st.text("xgI ()+-*:^.`'\\,=1e~"))
def test_any_formula_is_refused_or_consistent(left, right, data):
    problem = None
    with suppress(ValueError, TypeError):
        problem = prepare(f"{left} ~ {right}", data, family="gaussian")
    if problem is not None:
        check_every_path_agrees(problem, data)
