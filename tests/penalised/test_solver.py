"""Optimality, against the NumPy reference and the KKT conditions."""

import numpy as np
import pytest
from cases import MODELS, STORAGES, lasso_case, logit_case, model_id, simulate
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import descent
from scipy import sparse

import oddsmith as om

L = [1.911395, 2.078852, -1.111797, 0.537513, 0, 0, 0.037814]
RAW_GAUSSIAN = {"family": "gaussian", "standardize": False}


def assert_optimal(X, y, path, **options):
    """Compare objectives with the reference's. It and the check share no code with the solver."""
    coef = path.coef.toarray()
    best = descent.objective(X, y, descent.path(X, y, path.lam, **options), path.lam, **options)
    assert_allclose(descent.objective(X, y, coef, path.lam, **options), best, rtol=1e-7)
    assert np.isfinite(descent.kkt_residual(X, y, coef, path.lam, **options)).all()
    assert path.optimality.max() <= 1e-7


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    model=st.sampled_from(MODELS),
    storage=st.sampled_from(list(STORAGES)),
    shape=st.sampled_from([(80, 1), (120, 7), (40, 30), (30, 70)]),
    l1_ratio=st.sampled_from([1, 1, 0.5, 0.05, 0]),
    extras=st.sets(
        st.sampled_from(["weights", "offset", "bounds", "factors", "units", "raw", "origin"])
    ),
    seed=st.integers(0, 1000),
)
def test_any_small_problem(model, storage, shape, l1_ratio, extras, seed):
    X, y = simulate(model["family"], *shape, seed)
    (n_rows, n_columns), rng = shape, np.random.default_rng(seed)
    options = {**model, "l1_ratio": l1_ratio}
    options |= {"standardize": "raw" not in extras, "intercept": "origin" not in extras}
    if "units" in extras and "raw" not in extras:
        X *= 2.0 ** rng.integers(-30, 30, n_columns)
    if "weights" in extras:
        options["weights"] = rng.integers(1, 4, n_rows) * (np.arange(n_rows) != 3) * 1e3
    if "offset" in extras:
        options["offset"] = rng.normal(size=(n_rows, 3) if "multi" in model["family"] else n_rows)
    if "bounds" in extras:
        options["lower"] = rng.choice([-np.inf, -0.1, 0], n_columns)
        options["upper"] = rng.choice([np.inf, 0.2, 0], n_columns)
    if "factors" in extras:
        options["penalty_factor"] = rng.choice([0.5, 1, 3, np.inf], n_columns)
        options["penalty_factor"][0] = 0 if n_columns > 1 else 2
    stored = STORAGES[storage](X)
    path = om.path(stored, y, n_lam=12, lam_min_ratio=0.02, **options)
    assert_optimal(X, y, path, **options)
    single = om.elastic_net(stored, y, lam=path.lam[-1], **options)
    assert descent.kkt_residual(X, y, single.coef, path.lam[-1], **options) < 1e-6


@pytest.mark.parametrize("model", MODELS, ids=model_id)
@pytest.mark.parametrize(("storage", "shape"), [("C", (260, 400)), ("F", (1500, 80))])
def test_a_path_that_screens_its_columns(model, storage, shape):
    X, y = simulate(model["family"], *shape, filled=1)
    X[:, ::7] += 32
    options = {"n_lam": 30, "lam_min_ratio": 0.1, **model}
    path = om.path(STORAGES[storage](X), y, **options)
    assert_optimal(X, y, path, **model)
    assert path.lam[0] == pytest.approx(descent.lam_max(X, y, **model))
    assert (om.path(STORAGES[storage](X), y, n_threads=1, **options).coef != path.coef).nnz == 0
    single = om.elastic_net(X, y, lam=path.lam[-1], **model)
    assert descent.kkt_residual(X, y, single.coef, path.lam[-1], **model) < 1e-7


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_a_working_set_too_large_for_its_gram_matrix(model):
    X, y = simulate(model["family"], 700, 400, filled=0.02)
    X = sparse.csc_array(np.abs(X) if model["family"] == "gaussian" else X)
    options = {"l1_ratio": 0.7, **model}
    path = om.path(X, y, n_lam=12, lam_min_ratio=0.02, **options)
    assert path.coef[[-1]].nnz > 220
    assert_optimal(X.toarray(), y, path, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_duplicated_and_dependent_columns(family):
    X, y = simulate(family, 60, 10)
    X = np.column_stack([X, X[:, :3], -X[:, 0], X[:, 1] + X[:, 2], X[:, 4] + 1e-7 * X[:, 5]])
    assert_optimal(X, y, om.path(X, y, n_lam=25, family=family), family=family)


def test_more_nonzeros_wanted_than_there_are_rows():
    X, y = simulate("gaussian", 15, 200, filled=1)
    path = om.path(X, y, n_lam=20, lam_min_ratio=1e-5, family="gaussian")
    assert descent.kkt_residual(X, y, path.coef, path.lam, family="gaussian").max() < 1e-11


def test_the_logit_lasso_ignores_a_shifted_column():
    X, y = logit_case()
    wanted = [0.171071, 0.893012, -0.669967, 0.232650]
    assert_allclose(om.elastic_net(X, y, lam=0.02, standardize=False).coef, wanted, atol=1e-6)
    shifted = om.elastic_net(X + np.array([50, 0, 0]), y, lam=0.02, standardize=False)
    assert_allclose(shifted.coef[1:], wanted[1:], atol=1e-6)


def test_nearly_equal_columns():
    X, y = lasso_case()
    y = y + 3 * X[:, 1]
    X[:, 1] = X[:, 0] + 0.01 * X[:, 1]
    coef = om.elastic_net(X, y, lam=1e-3, **RAW_GAUSSIAN).coef
    assert_allclose(coef[1:3], [-154.1389, 156.3048], atol=1e-4)
    assert descent.objective(X, y, coef, 1e-3, **RAW_GAUSSIAN) == pytest.approx(0.9463649, abs=1e-7)


def test_the_ridge_term_is_not_rescaled_by_the_response():
    X, y = lasso_case()
    coef = om.elastic_net(X, 10 * y, lam=1, l1_ratio=0.5, **RAW_GAUSSIAN).coef
    assert coef[1] == pytest.approx(14.29729, abs=1e-5)


def test_a_constant_response_a_constant_column_and_one_column():
    X, y = lasso_case()
    assert om.elastic_net(X, 0 * y + 0.1, lam=0.1, **RAW_GAUSSIAN).coef.tolist() == [0.1] + [0] * 6
    assert om.path(X, 0 * y + 0.1, family="gaussian").coef.nnz == 100
    padded = om.elastic_net(np.column_stack([X, 0 * y + 0.7]), y, lam=0.1, **RAW_GAUSSIAN)
    assert_allclose(padded.coef, [*L, 0], atol=1e-6)
    x = X[:, 0] - X[:, 0].mean()
    alone = om.elastic_net(X[:, :1], y, lam=0.1, **RAW_GAUSSIAN)
    assert alone.coef[1] == pytest.approx((np.mean(x * y) - 0.1) / np.var(x), rel=1e-12)


def test_sparse_input_with_long_indices_and_read_only_buffers():
    X, y = lasso_case()
    X = sparse.csc_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    for array in (X.data, X.indices, X.indptr):
        array.flags.writeable = False
    assert_allclose(om.elastic_net(X, y, lam=0.1, **RAW_GAUSSIAN).coef, L, atol=1e-6)


@pytest.mark.parametrize("model", MODELS[:4], ids=model_id)
def test_no_penalty_is_maximum_likelihood(model):
    X, y = simulate(model["family"], 2000, 70)
    path, fit = om.path(X, y, lam=[0.1, 0], **model), om.glm(X, y, **model)
    assert path.deviance[-1] == pytest.approx(fit.deviance, rel=1e-7)
    assert path.null_deviance == pytest.approx(fit.null_deviance, rel=1e-12)
    assert_allclose(om.elastic_net(X, y, lam=0, **model).coef, fit.coef, atol=1e-6)


def test_separated_data_with_no_penalty_is_an_error():
    with pytest.raises(om.ConvergenceError, match="separated"):
        om.elastic_net(np.arange(8.0)[:, None], np.arange(8) > 3, lam=0)


@pytest.mark.parametrize("noise", [1, 1e-4])
def test_a_gram_matrix_in_single_precision_is_checked_against_the_data(noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(52_000, 140))
    y = X @ rng.normal(size=140) / 12 + noise * rng.normal(size=len(X))
    path = om.path(X, y, n_lam=15, lam_min_ratio=1e-6, family="gaussian")
    assert_optimal(X, y, path, family="gaussian")
    residuals = y - path.at(path.lam[-1]).predict(X)
    assert path.deviance[-1] == pytest.approx(residuals @ residuals, rel=1e-6)


def test_a_crowd_of_columns_that_enter_together():
    X, y = sparse.eye_array(600, format="csc"), np.arange(600) % 2
    path = om.path(X, y, n_lam=10)
    assert path.coef[[1]].nnz >= 600
    assert descent.kkt_residual(X, y, path.coef, path.lam).max() < 1e-3 * path.lam[-1]


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("seed", range(4))
def test_many_nearly_equal_columns(family, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 1)) + 0.03 * rng.normal(size=(30, 400))
    y = np.digitize(1.5 * X[:, 0] + rng.logistic(size=30), [0] if family == "binomial" else [-1, 1])
    path = om.path(X, y, family=family)
    lam = path.lam[-1]
    single = om.elastic_net(X, y, lam=lam, family=family).coef
    assert descent.kkt_residual(X, y, single, lam, family=family) < 1e-5 * lam
    best, reached = (
        descent.objective(X, y, coef, lam, family=family) for coef in (single, path.at(lam).coef)
    )
    assert reached == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize("seed", range(4))
def test_a_cold_start_that_passes_through_more_nonzeros_than_rows(seed):
    X, y = simulate("gaussian", 200, 2000, seed, filled=1)
    lam = 0.005 * descent.lam_max(X, y, family="gaussian")
    coef = om.elastic_net(X, y, lam=lam, family="gaussian").coef
    assert descent.kkt_residual(X, y, coef, lam, family="gaussian") < 1e-7 * lam


@pytest.mark.parametrize(("n_rows", "n_columns"), [(30, 400), (30, 1500), (200, 2000)])
def test_an_elastic_net_that_spreads_over_nearly_equal_columns(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 1)) + 0.03 * rng.normal(size=(n_rows, n_columns))
    y, options = 1.5 * X[:, 0] + rng.normal(size=n_rows), {"family": "gaussian", "l1_ratio": 0.5}
    path = om.path(X, y, **options)
    for lam in path.lam[19::40]:
        single = om.elastic_net(X, y, lam=lam, **options).coef
        assert descent.kkt_residual(X, y, single, lam, **options) < 1e-6 * lam
        best = descent.objective(X, y, single, lam, **options)
        assert descent.objective(X, y, path.at(lam).coef, lam, **options) == pytest.approx(
            best, 1e-7
        )
