"""Gaussian ridge's closed forms, against the normal equations."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import oddsmith as om

LAMS = np.geomspace(300, 1e-3, 60)


def sample(n_rows, n_columns, distance):
    rng = np.random.default_rng(n_columns)
    X = (rng.normal(size=(n_rows, n_columns)) + distance) * rng.choice([0.01, 1, 50], n_columns)
    X[1] = X[0]
    y = 1000 + X[:, 0] / X[:, 0].std() + rng.normal(size=n_rows)
    return X, y, rng.integers(4, size=n_rows), rng.normal(size=n_rows)


def exact(X, y, weights, intercept=True):
    shares = weights / weights.sum()
    centre, level, sd = shares @ X, shares @ y * intercept, np.sqrt(shares @ (X - shares @ X) ** 2)
    roots = np.sqrt(shares)
    left, values, right = np.linalg.svd((X - centre * intercept) / sd * roots[:, None], False)
    slopes = ((y - level) * roots @ left * values / (values**2 + LAMS[:, None])) @ right / sd
    return np.c_[level - slopes @ centre, slopes] if intercept else slopes


@pytest.mark.parametrize("n_columns", [7, 200])
@pytest.mark.parametrize(("distance", "intercept"), [(4, True), (1e4, True), (1, False)])
def test_every_coefficient_of_a_path(n_columns, distance, intercept):
    X, y, weights, offset = sample(70, n_columns, distance)
    options = {"weights": weights, "offset": offset, "intercept": intercept}
    path = om.path(X, y, family="gaussian", l1_ratio=0, lam=LAMS, **options)

    expected = exact(X, y - offset, weights, intercept)
    assert_allclose(path.coef.toarray(), expected, rtol=1e-6)
    fitted = expected[:, intercept:] @ X.T + expected[:, :1] * intercept + offset
    assert_allclose(path.deviance, (y - fitted) ** 2 @ weights, rtol=1e-7)


@pytest.mark.filterwarnings("ignore:the best lambda")
@pytest.mark.parametrize("n_columns", [7, 200])
@pytest.mark.parametrize("distance", [4, 1e4])
def test_held_out_rows_are_predicted_from_their_folds_own_scales(n_columns, distance):
    X, y, weights, offset = sample(70, n_columns, distance)
    folds, expected = np.arange(70) % 4, np.empty((70, len(LAMS)))
    options = {"weights": weights, "offset": offset, "folds": folds, "keep": True}
    curve = om.cv_path(X, y, family="gaussian", l1_ratio=0, lam=LAMS, **options)

    for fold in range(4):
        coef, held = exact(X, y - offset, weights * (folds != fold)), folds == fold
        expected[held] = X[held] @ coef[:, 1:].T + coef[:, 0] + offset[held, None]
    assert_allclose(curve.predictions, expected, rtol=1e-10)
    assert_allclose(curve.mean, weights @ (y[:, None] - expected) ** 2 / weights.sum(), rtol=1e-8)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_columns", [45, 1300])
def test_sparse_columns_beside_filled_ones(n_columns, intercept):
    X, y, weights, _ = sample(90, n_columns, 2)
    X[:, 600 % n_columns :] *= np.random.default_rng(0).random(X[:, 600 % n_columns :].shape) < 0.1
    X[weights.argmax()] += 1  # No column is empty.
    options = {"family": "gaussian", "l1_ratio": 0, "weights": weights, "intercept": intercept}
    one, three = (
        om.path(sparse.csr_array(X), y, lam=LAMS, n_threads=n, **options).coef.toarray()
        for n in (1, 3)
    )
    assert_allclose(one, exact(X, y, weights, intercept), rtol=1e-6, atol=1e-9)
    assert (one == three).all()
