import numpy as np
import pandas as pd
import pytest
from cases import MODELS, STORAGES, model_id, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import irls

import oddsmith as om


def assert_matches(fit, wanted):
    np.testing.assert_allclose(fit.coef, wanted.coef, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(fit.se, wanted.se, rtol=1e-7)
    np.testing.assert_allclose(fit.deviance, wanted.deviance, rtol=1e-11)


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    model=st.sampled_from(MODELS),
    storage=st.sampled_from(list(STORAGES)),
    n_rows=st.integers(150, 900),
    n_columns=st.integers(1, 9),
    weighted=st.booleans(),
    has_offset=st.booleans(),
    intercept=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_any_small_fit(model, storage, n_rows, n_columns, weighted, has_offset, intercept, seed):
    X, y = simulate(model["family"], n_rows, n_columns, seed)
    rng = np.random.default_rng(seed)
    options = {**model, "intercept": intercept}
    if weighted:
        options["weights"] = rng.integers(0, 4, n_rows)
    if has_offset:
        options["offset"] = (
            rng.normal(size=(n_rows, 3) if "multi" in model["family"] else n_rows) / 2
        )
    fit = om.glm(STORAGES[storage](X), y, **options)
    assert_matches(fit, irls.fit(X, y, **options))
    if intercept:
        null = irls.fit(X[:, :0], y, **options)
        np.testing.assert_allclose(fit.null_deviance, null.deviance, rtol=1e-11)


@pytest.mark.parametrize("model", MODELS, ids=model_id)
@pytest.mark.parametrize("storage", ["C", "F-float32", "csr"])
def test_a_fit_that_starts_from_a_sample(model, storage):
    X, y = simulate(model["family"], 30_000, 14)
    X[:, 3] = np.arange(len(y)) % 2999 < 3  # Too rare for the sample to see.
    X[:, 2] += 64
    X = X.astype(np.float32).astype(float)
    for columns in (slice(None), slice(4, None)):
        stored, wanted = STORAGES[storage](X[:, columns]), irls.fit(X[:, columns], y, **model)
        fit = om.glm(stored, y, **model)
        assert_matches(fit, wanted)
        assert fit.null_deviance == pytest.approx(irls.fit(X[:, :0], y, **model).deviance, 1e-11)
        quick = om.glm(stored, y, cov=None, **model)
        np.testing.assert_allclose(quick.coef, wanted.coef, rtol=1e-8, atol=1e-8)
        alone = om.glm(stored, y, n_threads=1, **model)
        assert (alone.coef == fit.coef).all() and (alone.se == fit.se).all()


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_factors_as_codes_equal_their_dummies(model):
    X, y = simulate(model["family"], 9000, 2)
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"y": y, "a": X[:, 0], "b": X[:, 1]})
    frame["few"] = pd.Categorical(rng.integers(3, size=len(y)))
    frame["many"] = pd.Categorical(rng.integers(40, size=len(y)))
    dummies = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float)
    fit = om.glm("y ~ a + b + few + many", frame, **model)
    assert_matches(fit, irls.fit(dummies, y, **model))


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_a_weight_is_a_count(model):
    X, y = simulate(model["family"], 120, 3)
    weights = np.arange(120) % 4
    weighted = om.glm(X, y, weights=weights, **model)
    repeated = om.glm(X.repeat(weights, axis=0), y.repeat(weights), **model)
    for name in ("coef", "se", "deviance", "null_deviance", "loglik", "aicc", "bic", "df_residual"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-7)


@pytest.mark.parametrize("model", MODELS, ids=model_id)
@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_the_units_of_the_weights_do_not_matter(model, scale):
    X, y = simulate(model["family"], 300, 3)
    fit = om.glm(X, y, weights=np.full(300, scale), cov=None, **model)
    np.testing.assert_allclose(fit.coef, irls.fit(X, y, **model).coef, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("columns", ["normal", "dummies", "collinear", "tiny"])
def test_many_columns_keep_their_standard_errors(columns):
    """Here the Hessians may use single precision, and the start is the diagonal."""
    X, y = simulate("binomial", 6000, 150, filled=0.05 if columns == "dummies" else 1)
    if columns == "dummies":
        X = 1.0 * (X > 0)
    elif columns == "collinear":
        X[:, 1] = X[:, 0] + 0.02 * X[:, 1]
    wanted, unit = irls.fit(X, y), 1e-25 if columns == "tiny" else 1
    fit = om.glm(X * unit, y)
    np.testing.assert_allclose(fit.coef[1:] * unit, wanted.coef[1:], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(fit.se[1:] * unit, wanted.se[1:], rtol=1e-7)
    assert fit.null_deviance == pytest.approx(irls.fit(X[:, :0], y).deviance, 1e-11)
    assert fit.iterations > 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_columns_within_longer_rows(dtype):
    """242 columns and 5,003 rows each end in a part of a slab."""
    X, y = simulate("binomial", 5003, 242)
    X = np.ascontiguousarray(np.pad(X + 50, [(0, 0), (1, 2)], constant_values=np.nan), dtype)
    X, weights = X[:, 1:-2], 1 + np.arange(5003) % 3
    fit, wanted = om.glm(X, y, weights=weights), irls.fit(X.astype(float) - 50, y, weights=weights)
    np.testing.assert_allclose(fit.coef[1:], wanted.coef[1:], rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(fit.se[1:], wanted.se[1:], rtol=1e-7)


def test_a_start_from_a_sample_keeps_the_accuracy_without_a_last_hessian():
    X, y = simulate("binomial", 60_000, 60)
    order = np.lexsort([X[:, 0], y])
    fit, expected = om.glm(X[order], y[order], cov=None), irls.fit(X, y)
    assert np.abs((fit.coef - expected.coef)[1:] * X.std(axis=0)).max() < 2e-9
