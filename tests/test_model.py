import pickle

import numpy as np
import pandas as pd
import pytest
from cases import MODELS, logit_case, model_id, simulate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import oddsmith as om

each_model = pytest.mark.parametrize("model", MODELS, ids=model_id)


def frame_of(model, n_rows=200):
    X, y = simulate(model["family"], n_rows, 2)
    groups = np.array(["p", "q"])[np.arange(n_rows) % 2]
    return pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "g": groups, "y": y})


@each_model
def test_every_type_of_prediction(model):
    data = frame_of(model)
    fit = om.glm("y ~ a + b + g", data, **model)
    eta = np.column_stack([np.ones(200), data.a, data.b, data.g == "q"]) @ fit.coef
    if fit.family == "multinomial":
        mean = special.softmax(np.column_stack([np.zeros(200), eta]), axis=1)
    else:
        inverses = {"logit": special.expit, "probit": special.ndtr, "log": np.exp}
        mean = inverses.get(fit.link, np.array)(eta)
    expected = {"link": eta, "response": mean}
    if fit.classes:
        expected["class"] = mean.argmax(axis=1) if mean.ndim == 2 else mean >= 0.5
    else:
        with pytest.raises(ValueError, match="does not apply"):
            fit.predict(data, "class")
    rows = data.to_dict("records")
    for kind, values in expected.items():
        assert_allclose(fit.predict(data, kind), values, atol=1e-12)
        assert_allclose([fit.predict_one(row, kind) for row in rows], values, atol=1e-12)


def test_columns_are_matched_by_name():
    X, y = logit_case()
    data = pd.DataFrame(X, columns=list("abc"))
    predicted = om.glm(data, y).predict(data[["c", "b", "a"]][:2])
    assert_allclose(predicted, [0.892819, 0.659268], atol=5e-7)


@each_model
def test_a_pickled_fit_holds_no_rows(model):
    sizes = []
    for n_rows in 300, 30_000:
        data = frame_of(model, n_rows)
        fit = om.glm("y ~ .", data, cluster=np.arange(n_rows) // 2, **model)
        fit.leverage(data), fit.marginal_effects(data), fit.predict_one(dict(data.iloc[0]))
        sizes.append(len(pickle.dumps(fit)))
    assert abs(sizes[1] - sizes[0]) < 20
    copy = pickle.loads(pickle.dumps(fit))
    assert_array_equal(copy.predict(data), fit.predict(data))
    assert repr(copy.summary()) == repr(fit.summary())
    with pytest.raises(ValueError, match="read-only"):
        copy.coef[0] = 0
    with pytest.raises(AttributeError):
        copy.deviance = 0


@each_model
def test_what_if_follows_interactions(model):
    fit = om.glm("y ~ a * g + I(a^2) + b", frame_of(model), **model)
    row, changes = {"a": 0.5, "b": 1, "g": "p"}, {"a": -1, "g": "q"}
    result = pickle.loads(pickle.dumps(fit.what_if(row, changes)))
    before, after, alone = fit.predict({"a": [0.5, -1, 0.5], "b": 1, "g": ["p", "q", "q"]})
    assert_allclose([result.before, result.after], [before, after])
    assert_allclose([result.difference, result.each["g"]], [after - before, alone - before])
    assert "g: p → q" in repr(result)
    with pytest.raises(ValueError, match="changes names 'A'"):
        fit.what_if(row, {"A": 1})


def test_published_coefficients():
    coef = {"log(age)": 0.5, 'I(sex == "F"):dose': -1, "(Intercept)": -2}
    model = om.Model.from_coefficients(coef, levels={"sex": "FM"}, classes=["well", "ill"])
    row = {"age": 40, "sex": "F", "dose": -3}
    assert model.predict_one(row) == pytest.approx(special.expit(1 + 0.5 * np.log(40)))
    assert model.predict(row, "class").tolist() == ["ill"]
    assert "'ill'" in repr(model)
    for values in [0, 1, 2], [1, 2]:
        model = om.Model.from_coefficients({"x": values}, family="multinomial", classes="abc")
        assert_allclose(model.predict_one({"x": 1}), special.softmax([0, 1, 2]))


@pytest.mark.parametrize(
    ("coef", "options", "message"),
    [
        ({"x": np.nan}, {}, "finite number"),
        ({"x": "1"}, {}, "finite number"),
        ({"x": [1, 2]}, {}, "finite number"),
        ({"x": 1}, {"classes": "abc"}, "two distinct"),
        ({"x": [1]}, {"family": "multinomial"}, "classes must list"),
        ({"x": [1], "z": [0, 1]}, {"family": "multinomial", "classes": "ab"}, "each class"),
    ],
)
def test_bad_published_coefficients(coef, options, message):
    with pytest.raises(ValueError, match=message):
        om.Model.from_coefficients(coef, **options)


def test_a_huge_model_prints_without_naming_every_column():
    small = om.glm(*logit_case())
    recipe = type(small.recipe)(True, 2_000_000, small.recipe.outcome)
    coef = np.zeros(2_000_001)
    coef[[0, -1]] = 1
    assert "x1999999" in repr(om.Model(coef, recipe, small._family))
    assert "names" not in vars(recipe)


def test_what_if_shows_the_values_in_a_frame_of_one_row():
    model = om.Model.from_coefficients({"age": 0.1})
    result = model.what_if(pd.DataFrame({"age": [20]}), {"age": 30})
    assert "age: 20 → 30" in repr(result)
