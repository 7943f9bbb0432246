import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import MODELS, STORAGES, model_id, simulate
from numpy.testing import assert_allclose, assert_array_equal
from reference import irls
from scipy import sparse, stats

import oddsmith as om

SINGLE_OUTPUT = pytest.mark.parametrize("model", MODELS[:4], ids=model_id)


def genotypes(n_rows, count, frequency=0.3):
    return np.random.default_rng(5).binomial(2, frequency, (n_rows, count)).astype(np.int8)


def looped(markers, y, covariates, **options):
    """What `scan` promises, by way of `glm`."""
    rows = []
    for marker in markers.T:
        X = np.column_stack([covariates, marker])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", om.SeparationWarning)
            fit = om.glm(X, y, **options)
        if np.isinf(fit.coef[-1]):
            fit = om.glm(X, y, firth=True, **options)
        rows.append([fit.coef[-1], fit.se[-1], fit.firth])
    return np.array(rows).T


def assert_same(scan, wanted):
    assert_array_equal(scan.firth, wanted[2])
    assert_allclose(scan.coef, wanted[0], rtol=1e-7, atol=1e-8)
    assert_allclose(scan.se, wanted[1], rtol=2e-7)


@SINGLE_OUTPUT
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_covariates", [0, 3])
def test_each_fit_matches_the_reference(model, intercept, n_covariates):
    X, y = simulate(model["family"], 301, 3)
    X, markers, rng = X[:, :n_covariates], genotypes(301, 35), np.random.default_rng(0)
    options = {"weights": rng.integers(3, size=301), "offset": rng.normal(size=301) / 3}
    options |= {"intercept": intercept, **model}
    scan = om.scan(markers, y, X if n_covariates else None, **options)
    fits = [irls.fit(np.column_stack([X, marker]), y, **options) for marker in markers.T]
    assert_same(scan, np.array([[fit.coef[-1], fit.se[-1], False] for fit in fits]).T)


def test_p_values_are_those_of_a_simple_regression():
    markers, y = simulate("gaussian", 25, 4, filled=1)
    wanted = [stats.linregress(marker, y).pvalue for marker in markers.T]
    scan = om.scan(markers, y, family="gaussian")
    assert_allclose(scan.p_value, wanted, rtol=1e-9)
    assert_allclose(scan.table().to_frame()["p_value"], wanted, rtol=1e-9)


@pytest.mark.parametrize("store", [*STORAGES.values(), pd.DataFrame, pl.DataFrame])
def test_storage_and_threads_change_nothing(store):
    X, y = simulate("binomial", 200, 2)
    markers = genotypes(200, 50).astype(float)
    assert_array_equal(om.scan(store(markers), y, X).coef, om.scan(markers, y, X, n_threads=1).coef)


@SINGLE_OUTPUT
def test_rare_constant_aliased_and_extreme_markers(model):
    X, y = simulate(model["family"], 150, 2)
    with_covariate = np.where(y > 0, 1.0, -1.0) * (model["family"] == "binomial") + 5 * X[:, 0]
    odd = [0 * y, 0 * y + 3, X[:, 0] - 2 * X[:, 1], with_covariate, 1e9 + np.arange(150) % 7]
    markers = np.column_stack([genotypes(150, 40, 0.006), *odd])
    scan = om.scan(markers, y, X, **model)
    assert scan.firth.any() == (model["family"] != "gaussian")
    assert np.isnan(scan.coef[40:43]).all()
    assert_same(scan, looped(markers, y, X, **model))


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csc_array, pd.DataFrame])
def test_least_squares_keeps_its_digits_where_sums_would_cancel(store):
    X, y = simulate("gaussian", 300, 2)
    noise = np.random.default_rng(0).normal(size=(300, 1)) * 10.0 ** -np.arange(6)
    markers = np.column_stack([X[:, :1] + noise, y[:, None] + noise, 1e4 + noise, noise * 1e-60])
    scan = om.scan(store(markers), y, X, family="gaussian")
    assert_same(scan, looped(markers, y, X, family="gaussian"))


def test_covariates_that_are_aliased_and_separate():
    X, y = simulate("binomial", 150, 2)
    X = np.column_stack([X, X[:, 0], y * (np.arange(150) < 9)])
    markers = np.column_stack([genotypes(150, 5), genotypes(150, 20, 0.01)])
    assert_same(om.scan(markers, y, X), looped(markers, y, X))


@SINGLE_OUTPUT
def test_missing_values_are_dropped_marker_by_marker(model):
    X, y = simulate(model["family"], 200, 2)
    markers = np.where(genotypes(200, 20, 0.1)[::-1] == 2, np.nan, genotypes(200, 20))
    markers[:5, 3], X[7, 1] = np.nan, np.nan
    scan = om.scan(markers, y, X, missing="drop", **model)
    assert_same(scan, looped(markers, y, X, missing="drop", **model))


def test_a_marker_that_is_all_missing_has_no_estimate():
    X, y = simulate("binomial", 50, 2)
    X[:, 1] = np.nan
    assert np.isnan(om.scan(X, y, missing="drop").coef).tolist() == [False, True]


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_an_infinite_marker_is_not_a_gap(family, missing):
    X, y = simulate(family, 50, 3)
    X[43, 1] = -np.inf
    with pytest.raises(ValueError, match=r"column 1 of markers has an infinite value .* row 43"):
        om.scan(X, y, family=family, missing=missing)


def test_covariates_that_separate_every_row():
    x = np.linspace(-1, 1, 20)[:, None]
    markers, y = genotypes(20, 3), x[:, 0] > 0
    assert_same(om.scan(markers, y, x), looped(markers, y, x))


def test_bad_markers_are_named():
    X, y = simulate("binomial", 50, 3)
    with pytest.raises(ValueError, match=r"markers has 49"):
        om.scan(X[1:], y)
    with pytest.raises(ValueError, match="no columns"):
        om.scan(X[:, :0], y)
    with pytest.raises(ValueError, match="index"):
        om.scan(pd.DataFrame(X), pd.Series(y)[::-1])
    with pytest.raises((TypeError, ValueError), match="'allele'"):
        om.scan(pd.DataFrame({"allele": ["A", "C"] * 25}), y)
    X[11, 2] = np.nan
    with pytest.raises(ValueError, match=r"column 2 of markers.*row 11"):
        om.scan(X, y)


def test_the_result_prints_and_pickles():
    X, y = simulate("binomial", 200, 3)
    scan = pickle.loads(pickle.dumps(om.scan(pd.DataFrame(X, columns=["a", "<b>", "c"]), y)))
    assert repr(scan).splitlines()[3].startswith(scan.names[scan.p_value.argmin()])
    assert "&lt;b&gt;" in scan._repr_html_()
    assert not scan.coef.flags.writeable
