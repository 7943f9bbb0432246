import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import subsets as reference
from scipy import sparse

import oddsmith as om


def draw(n, p, family, seed, correlation=0.8):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    eta = X[:, :6] @ [1, -1, 0.8, 0, -0.6, 0.5][:p]
    noise = rng.standard_normal(n) if family == "gaussian" else rng.logistic(size=n)
    y = eta + noise if family == "gaussian" else 1.0 * (eta + noise > 0)
    return X * rng.uniform(0.1, 10, p) + rng.uniform(-9, 9, p), y


@pytest.mark.parametrize(
    ("family", "l2", "seed"),
    [("gaussian", 0, 0), ("gaussian", 0.1, 1), ("binomial", 0, 2), ("binomial", 0.02, 3)],
)
def test_equals_exhaustive_search_of_15_predictors(family, l2, seed):
    X, y = draw(100, 15, family, seed)
    path = om.subset_path(X, y, family=family, l2=l2)
    best = [reference.exhaustive(X, y, size, family, l2) for size in range(16)]
    np.testing.assert_allclose(path.objective, best, rtol=1e-9)
    assert path.proven.all() == (family == "gaussian")
    for size, row in enumerate(path.coef.toarray()):
        columns = np.flatnonzero(row[1:])
        assert len(columns) == size
        np.testing.assert_allclose(row[row != 0], reference.fit(X, y, columns, family, l2)[1], 1e-6)


@pytest.mark.parametrize(("family", "p"), [("gaussian", 150), ("binomial", 70)])
@pytest.mark.parametrize("l2", [0, 0.05])
def test_no_swap_improves_a_wide_problem(family, p, l2):
    X, y = draw(120, p, family, 4)
    chosen = set(np.flatnonzero(om.best_subset(X, y, size=5, family=family, l2=l2).coef[1:]))
    value = reference.fit(X, y, chosen, family, l2)[0]
    swaps = [chosen - {i} | {j} for i in chosen for j in range(p) if j not in chosen]
    assert min(reference.fit(X, y, swap, family, l2)[0] for swap in swaps) > value


def test_finds_a_pair_that_is_useless_one_at_a_time():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 60))
    X[:, 41] = X[:, 7] + 0.01 * X[:, 41]
    y = 100 * (X[:, 41] - X[:, 7]) + 0.1 * rng.standard_normal(200)
    assert om.subset_path(X, y, family="gaussian", max_size=2).selected[2] == ("x7", "x41")


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from(["gaussian", "binomial"]), st.integers(6, 200))
def test_weights_and_storage_change_nothing(seed, family, p):
    X, y = draw(150, p, family, seed, 0.3)
    X[np.abs(X) < 5] = 0
    counts, options = np.arange(150) % 3, {"family": family, "max_size": 4, "l2": 0.01}
    copies = om.subset_path(X.repeat(counts, axis=0), y.repeat(counts), **options)
    for stored in (np.asfortranarray(X), sparse.csr_array(X)):
        weighted = om.subset_path(stored, y, weights=counts, **options)
        np.testing.assert_allclose(weighted.coef.toarray(), copies.coef.toarray(), 1e-6, 1e-8)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_threads_change_nothing(family):
    X, y = draw(300, 3000, family, 5)
    one, two = (om.subset_path(X, y, family=family, max_size=8, n_threads=k) for k in (1, 2))
    np.testing.assert_array_equal(one.coef.toarray(), two.coef.toarray())


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("family", "link"), [("gaussian", None), ("binomial", "probit"), ("poisson", None)]
)
def test_each_model_is_the_glm_of_its_columns(family, link, intercept):
    X, y = draw(200, 8, "binomial", 6)
    options = {"family": family, "link": link, "intercept": intercept, "offset": X[:, 7] / 50}
    path = om.subset_path(X, y, **options)
    for size in (1, 3, 8):
        coef = path.at(size).coef
        fit = om.glm(X[:, coef[intercept:] != 0], y, **options)
        np.testing.assert_allclose(coef[coef != 0], fit.coef, rtol=1e-6)
        assert path.deviance[size] == pytest.approx(fit.deviance)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_the_path_ends_at_the_rank(family):
    X, y = draw(100, 4, family, 7)
    X = np.c_[X, X[:, 0] - X[:, 1], np.ones(100), X[:, 2]]
    assert om.subset_path(X, y, family=family).size[-1] == 4
    with pytest.raises(ValueError, match="only 4 predictors"):
        om.best_subset(X, y, size=5, family=family)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("lam", [0, 0.001, 0.01, 1])
def test_a_price_picks_the_cheapest_size(family, lam):
    X, y = draw(200, 12, family, 8)
    path = om.subset_path(X, y, family=family)
    expected = path.at(np.argmin(path.objective + lam * path.size))
    np.testing.assert_allclose(
        om.best_subset(X, y, lam=lam, family=family).coef, expected.coef, 1e-6
    )


def test_separation_is_reported():
    X = np.random.default_rng(9).standard_normal((80, 6))
    y = X[:, 1] + X[:, 4] > 0
    with pytest.warns(om.SeparationWarning, match="size 2"):
        assert om.subset_path(X, y).size[-1] == 1
    for option in ({"size": 3}, {"lam": 0.01}):
        with pytest.raises(om.ConvergenceError, match="l2"):
            om.best_subset(X, y, **option)
    assert om.subset_path(X, y, l2=1e-3).selected[2] == ("x1", "x4")


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.floats(0, 0.999))
def test_bounds_lose_no_subset(seed, correlation):
    X, y = draw(25, 10, "gaussian", seed, correlation)
    best = [reference.exhaustive(X, y, size, "gaussian") for size in range(8)]
    for columns in (X, np.c_[X, -2 * X[:, seed % 10]]):
        path = om.subset_path(columns, y, family="gaussian", max_size=7)
        np.testing.assert_allclose(path.objective, best, rtol=1e-7)
