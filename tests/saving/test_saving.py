import copy
import json
import os
import warnings
from base64 import b64decode
from dataclasses import dataclass, fields
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import logit_case
from hypothesis import given, settings
from hypothesis import strategies as st

import oddsmith as om
from oddsmith._saving.document import checksum
from oddsmith._saving.schema import KINDS

FIXTURE = Path(__file__).with_name("version1.json")


def make_frame():
    X, y = logit_case()
    i = np.arange(len(y))
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=np.where(y, "yes", "no"))
    return frame.assign(
        g=np.array(["red", "grün", '"blue"'])[i % 3],
        flag=i % 2 == 0,
        w=1.0 + i % 3,
        site=i % 17,
        k=i * 7 % 11 % 3,
        total=frame.a + frame.b,
        rare=1.0 * (y & (y.cumsum() <= 5)),
        gap=frame.c.where(i % 9 > 0),
    )


FRAME = make_frame()
NUMERIC = {"family": "gaussian"}
FITS = {
    "array": lambda: om.glm(FRAME[["a", "b"]].to_numpy(), FRAME.flag),
    "formula": lambda: om.glm("y ~ poly(a, 2) + scale(b) * g + flag + C(k) + I(c > 0)", FRAME),
    "numeric": lambda: om.glm("y ~ a + b", FRAME),
    "scaled response": lambda: om.glm("scale(a) ~ b + c", FRAME, **NUMERIC),
    "wide robust": lambda: om.glm("y ~ (a + b + c) * g", FRAME, cov="HC1"),
    "limits": lambda: om.glm("y ~ a + b + total + rare + g", FRAME),
    "negative limit": lambda: om.glm("y ~ a + rare", FRAME, positive="no", link="probit"),
    "firth": lambda: om.glm("y ~ a + rare", FRAME, firth=True),
    "no covariance": lambda: om.glm("y ~ 0 + a", FRAME, cov=None),
    "null": lambda: om.glm("y ~ 1", FRAME),
    "clustered": lambda: om.glm("y ~ gap", FRAME, weights="w", cluster="site", missing="drop"),
    "survey": lambda: om.glm("a ~ b", FRAME, weights="w", weight_kind="sampling", **NUMERIC),
    "counts": lambda: om.glm("cbind(k, w) ~ a", FRAME, cov="HC3"),
    "poisson": lambda: om.glm("k ~ a + offset(log(w))", FRAME, family="poisson"),
    "multinomial": lambda: om.glm("g ~ a + b + total + rare", FRAME, family="multinomial"),
    "lasso": lambda: om.elastic_net("y ~ (a + b + g)^2", FRAME, lam=0.02),
    "multinomial lasso": lambda: om.elastic_net("k ~ a + g", FRAME, lam=0.01, family="multinomial"),
    "published": lambda: om.Model.from_coefficients({"(Intercept)": -0.0, "a:b": 5e-324, "c": 0.1}),
    "conjugate": lambda: om.bayes_linear("a ~ b + g", FRAME, prior_cov=4.0, sigma=1.0),
    "constrained": lambda: om.ivanov("a ~ b + c", FRAME, budget=0.05, **NUMERIC),
}


def fitted(name):
    with warnings.catch_warnings(action="ignore", category=om.SeparationWarning):
        return FITS[name]()


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def resealed(content, path):
    """Write changed content with a right checksum, as a faulty writer would."""
    content.pop("sha256", None)
    path.write_text(json.dumps(content | {"sha256": checksum(content)}))
    return path


@pytest.mark.parametrize("name", FITS)
def test_everything_comes_back_bit_for_bit(name, tmp_path):
    model, path = fitted(name), tmp_path / "model.json"
    model.save(path)
    strict(path.read_text())
    loaded = om.load(str(path))
    assert type(loaded) is type(model) and repr(loaded) == repr(model)
    for field in fields(model):
        before, after = getattr(model, field.name), getattr(loaded, field.name)
        if isinstance(before, np.ndarray):
            np.testing.assert_array_equal(after, before, strict=True)
            assert not after.flags.writeable
        else:
            assert after == before
    data = FRAME.dropna().assign(x0=FRAME.a, x1=FRAME.b)
    row = data.iloc[0].to_dict()
    for kind in ("response", "link"):
        assert loaded.predict(data, kind).tobytes() == model.predict(data, kind).tobytes()
        np.testing.assert_array_equal(loaded.predict_one(row, kind), model.predict_one(row, kind))
    if model.classes:
        classes = loaded.predict(data, "class"), model.predict(data, "class")
        np.testing.assert_array_equal(*classes, strict=True)
    if getattr(model, "_root", None) is not None:
        np.testing.assert_array_equal(loaded.cov, model.cov)
        assert str(loaded.summary()) == str(model.summary())


def test_the_oldest_version_that_holds_a_model_is_written(tmp_path):
    path = tmp_path / "model.json"
    for name, version in ("limits", 1), ("conjugate", 2), ("formula", 3), ("no covariance", 3):
        fitted(name).save(path)
        content = strict(path.read_text())
        assert (content["version"], content.pop("sha256")) == (version, checksum(content))


@pytest.mark.parametrize(("name", "key"), [("formula", "upper"), ("wide robust", "base64")])
def test_a_large_root_is_packed_as_documented(name, key, tmp_path):
    (fit := fitted(name)).save(path := tmp_path / "model.json")
    content = strict(path.read_text())
    assert content["coef"]["values"] == fit.coef.tolist()
    root, text = np.zeros(content["root"]["shape"]), content["root"][key]
    places = np.triu_indices_from(root) if key == "upper" else np.ones(root.shape, bool)
    root[places] = np.frombuffer(b64decode(text), "<f8")
    np.testing.assert_allclose(root @ root.T, fit.cov, atol=1e-12)
    changes = [{key: damaged} for damaged in ("not base64!", "é", "AAAA", "", text[32:])]
    for change in *changes, {"shape": [len(root), 2**40]}, {"shape": [[], None]}:
        with pytest.raises(ValueError, match=r"cannot load .*: root "):
            om.load(resealed(content | {"root": content["root"] | change}, path))


@pytest.mark.parametrize("columns", [[], ["a", "a"], ["a", 1], [["a"], "b"]])
def test_a_list_of_columns_is_checked(columns, tmp_path):
    fitted("numeric").save(path := tmp_path / "model.json")
    content = strict(path.read_text())
    assert content["recipe"]["columns"] == ["a", "b"]
    content["recipe"]["columns"] = columns
    with pytest.raises(ValueError, match="not a valid recipe"):
        om.load(resealed(content, path))


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("version1", "limits"),
        ("version1-numeric", "numeric"),
        ("version2", "formula"),
        ("version2-posterior", "conjugate"),
        ("version3", "formula"),
        ("version3-numeric", "numeric"),
    ],
)
def test_each_version_opens_whole_and_saves_again(file, name, tmp_path):
    old, again = om.load(FIXTURE.with_stem(file)), fitted(name)
    assert strict(FIXTURE.with_stem(file).read_text())["version"] == int(file[7])
    old.save(path := tmp_path / "model.json")
    resaved = om.load(path)
    for field in fields(old):
        np.testing.assert_equal(getattr(resaved, field.name), getattr(old, field.name))
    assert (type(old), old.names) == (type(again), again.names)
    np.testing.assert_allclose(old.cov, again.cov, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(old.predict(FRAME), again.predict(FRAME), rtol=1e-7)


def test_every_kind_of_model_is_covered():
    public = [getattr(om, name) for name in om.__all__]
    kinds = {
        each.__name__ for each in public if isinstance(each, type) and issubclass(each, om.Model)
    }
    assert kinds == set(KINDS) == {type(fitted(name)).__name__ for name in FITS}


def test_a_version_1_file_still_loads():
    fit = om.load(FIXTURE)
    assert (fit.aliased, fit.separated, fit.classes) == (("total",), ("rare",), ("no", "yes"))
    again = fitted("limits")
    assert fit.names == again.names
    np.testing.assert_allclose(fit.se, again.se, rtol=1e-7)
    np.testing.assert_allclose(fit.predict(FRAME), again.predict(FRAME), rtol=1e-7)


def test_what_cannot_be_saved_is_refused_before_writing(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Model(om.Model):
        owner: str

    plain, path = fitted("lasso"), tmp_path / "model.json"
    with pytest.raises(TypeError, match="cannot be saved whole"):
        Model(plain.coef, plain.recipe, plain._family, owner="me").save(path)
    with pytest.raises(TypeError, match="JSON cannot hold"):
        om.glm(
            "y ~ g", FRAME.assign(g=pd.Categorical([date(2020, 1, 1 + k) for k in FRAME.k]))
        ).save(path)
    with pytest.raises(TypeError, match="path must be"):
        plain.save(3)
    with pytest.raises(ValueError, match="must name a file"):
        plain.save(tmp_path)
    with pytest.raises(FileNotFoundError, match=r"absent/model\.json"):
        plain.save(tmp_path / "absent" / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted("lasso").save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_replacing_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "model.json", tmp_path / "current.json"
    path.touch(0o600)
    link.symlink_to(path)
    fitted("lasso").save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert type(om.load(path)) is om.Model


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-3], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[" * 100_000, "truncated"),
        (lambda text: '{"coef": [1]}', "not a saved oddsmith model"),
        (lambda text: text.replace('"version": 1', '"version": 4'), "version 4.*upgrade"),
        (lambda text: text.replace('"logit"', '"probit"'), "edited"),
        (lambda text: text.replace('"nan"', "NaN"), "edited"),
        (lambda text: text.replace('"no", "yes"', '"yes", "no"'), "edited"),
        (lambda text: text.replace('"sha256"', '"sha"'), "edited"),
        (lambda text: text.replace('"link"', '"link": "probit", "link"'), "repeated"),
    ],
)
def test_damage_is_named(change, message, tmp_path):
    (path := tmp_path / "model.json").write_text(change(FIXTURE.read_text()))
    with pytest.raises(ValueError, match=rf"cannot load .*model\.json.*{message}"):
        om.load(path)


def test_reformatting_is_not_damage(tmp_path):
    text = json.dumps(strict(FIXTURE.read_text()), indent=4, sort_keys=True, ensure_ascii=False)
    (path := tmp_path / "model.json").write_bytes(text.replace("\n", "\r\n").encode())
    assert repr(om.load(path)) == repr(om.load(FIXTURE))


def test_a_huge_recipe_is_refused_without_naming_its_columns(tmp_path):
    fitted("array").save(path := tmp_path / "model.json")
    content = strict(path.read_text())
    content["recipe"]["columns"] = 2**31 - 1
    with pytest.raises(ValueError, match=r"coef has shape \(3,\)"):
        om.load(resealed(content, path))


@settings(max_examples=300)
@given(st.sampled_from(["version1", "version3"]), st.integers(0, 9999), st.binary(max_size=2))
def test_changed_bytes_never_change_the_model(tmp_path_factory, file, position, replacement):
    text, path = FIXTURE.with_stem(file).read_bytes(), tmp_path_factory.getbasetemp() / "bytes.json"
    position %= len(text)
    path.write_bytes(text[:position] + replacement + text[position + 1 :])
    try:
        om.load(path).save(path)
    except ValueError:
        return
    assert strict(path.read_text()) == strict(text)


JUNK = st.recursive(
    st.sampled_from([None, True, -1, 0, 1, 2, 10**400, 0.5, "", "nan", "Model", "log(a)", "a"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("shape"), inner),
    max_leaves=4,
)


@settings(max_examples=500)
@given(st.data(), JUNK)
def test_malformed_content_is_refused_or_works(tmp_path_factory, data, junk):
    place = content = strict(FIXTURE.read_text())
    while True:
        key = data.draw(st.sampled_from(list(place if type(place) is dict else range(len(place)))))
        if not (
            isinstance(place[key], dict | list) and place[key] and data.draw(st.integers(0, 4))
        ):
            break
        place = place[key]
    place[key] = copy.deepcopy(junk)
    try:
        model = om.load(resealed(content, tmp_path_factory.getbasetemp() / "junk.json"))
        predictions = model.predict(FRAME)
    except ValueError:
        return
    assert predictions.shape == (len(FRAME),) and len(model.names) == len(model.coef)
