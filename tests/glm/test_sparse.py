"""Sparse predictors, which glm reads by rows."""

import numpy as np
import pytest
from reference import irls
from scipy import sparse

import oddsmith as om


def problem(n, p, per_row, family="binomial"):
    rng = np.random.default_rng(p)
    X = sparse.random_array((n, p), density=per_row / p, format="csr", rng=rng)
    eta = X @ rng.standard_normal(p) / np.sqrt(per_row)
    y = {
        "binomial": eta > rng.logistic(size=n),
        "gaussian": eta + rng.standard_normal(n),
        "poisson": rng.poisson(np.exp(eta)),
        "multinomial": np.digitize(eta + rng.logistic(size=n), [-0.7, 0.7]),
    }[family]
    return X, y * 1.0


@pytest.mark.parametrize(
    ("family", "n", "p", "per_row"),
    [
        ("binomial", 3_000, 40, 1),
        ("binomial", 25_000, 530, 15),
        ("gaussian", 4_000, 600, 40),
        ("poisson", 9_000, 200, 13),
        ("multinomial", 6_000, 50, 4),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_fits_match_the_reference(family, n, p, per_row, weighted):
    X, y = problem(n, p, per_row, family)
    options = {"family": family, "weights": np.arange(n) % 4.0 if weighted else None}
    fit, expected = om.glm(X, y, **options), irls.fit(X, y, **options)
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-8)
    np.testing.assert_allclose(fit.se, expected.se, rtol=1e-7)
    again = om.glm(X.tocsc(), y, n_threads=1, **options)
    np.testing.assert_array_equal(np.r_[again.coef, again.se], np.r_[fit.coef, fit.se])


@pytest.mark.parametrize(
    "options",
    [{"intercept": False}, {"firth": True}, {"link": "probit"}, {"cov": "HC3"}, {"cov": None}],
)
def test_options_give_what_dense_columns_give(options):
    X, y = problem(1_500, 30, 2)
    fit, dense = om.glm(X, y, **options), om.glm(X.toarray(), y, **options)
    np.testing.assert_allclose(fit.coef, dense.coef, atol=1e-7)
    assert fit.null_deviance == pytest.approx(dense.null_deviance)
    if fit.cov_type:
        np.testing.assert_allclose(fit.se, dense.se, rtol=1e-6)


def test_aliased_separated_and_nearly_constant_columns():
    X, y = problem(2_000, 40, 2)
    rare = np.zeros(len(y))
    rare[np.flatnonzero(y)[:5]] = 1
    extra = np.c_[X[:, [3]].toarray(), rare, 0 * rare, 1e6 + np.cos(np.arange(len(y)))]
    X = sparse.hstack([X, sparse.csr_array(extra)], format="csr")
    with pytest.warns(om.SeparationWarning):
        fit, dense = om.glm(X, y), om.glm(X.toarray(), y)
    assert (len(fit.aliased), len(fit.separated)) == (2, 1)
    np.testing.assert_allclose(fit.coef, dense.coef, rtol=1e-6, atol=1e-7)
    np.testing.assert_allclose(fit.se, dense.se, rtol=1e-6)


def test_a_bad_value_is_placed():
    X, y = problem(500, 40, 2)
    X = X.tolil()
    X[300, 2] = X[7, 31] = np.nan
    with pytest.raises(ValueError, match=r"column 31 .* row 7"):
        om.glm(X.tocsr(), y)
    assert om.glm(X.tocsr(), y, missing="drop", family="gaussian").n_dropped == 2
