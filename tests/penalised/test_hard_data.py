"""Duplicated, nearly equal and sparse columns, on which a solver may stop too soon unnoticed."""

import numpy as np
import pytest
from reference import descent
from scipy import sparse

import oddsmith as om

COLUMNS = {
    "binary": lambda rng, n, p: sparse.csc_array(1.0 * (rng.random((n, p)) < 0.03)),
    "duplicated": lambda rng, n, p: rng.normal(size=(n, 4))[:, rng.integers(4, size=p)],
    "skewed": lambda rng, n, p: np.exp(2 * rng.normal(size=(n, p))),
    "one-hot": lambda rng, n, p: sparse.csc_array(np.eye(p)[rng.integers(p, size=n)]),
    "nearly equal": lambda rng, n, p: rng.normal(size=(n, 1)) + 0.03 * rng.normal(size=(n, p)),
}
SPARSE_COLUMNS = {
    "three ones": lambda rng, n: sparse.csc_array(
        (np.ones(12 * n), (rng.integers(n, size=12 * n), rng.integers(4 * n, size=12 * n)))
    ),
    "overlapping runs": lambda rng, n: sparse.csc_array(np.tri(n, k=19) - np.tri(n, k=-1)),
}


def response(rng, X, family):
    eta = X @ (rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.1))
    eta = 1.5 * np.clip((eta - eta.mean()) / (eta.std() + 1e-9), -4, 4)
    if family == "gaussian":
        return eta + rng.normal(size=len(eta))
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    return np.digitize(eta + rng.logistic(size=len(eta)), [0] if family == "binomial" else [-1, 1])


def assert_path_meets_single_fits(X, y, places, **options):
    """A single fit comes by another route to a finer tolerance, which the KKT conditions check."""
    path = om.path(X, y, **options)
    for lam in path.lam[places]:
        single = om.elastic_net(X, y, lam=lam, **options).coef
        assert descent.kkt_residual(X, y, single, lam, **options) < 1e-4 * lam
        best = descent.objective(X, y, single, lam, **options)
        reached = descent.objective(X, y, path.at(lam).coef, lam, **options)
        assert reached == pytest.approx(best, rel=1e-7)
    return path


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "multinomial"])
@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_dependent_columns(family, kind, l1_ratio):
    rng = np.random.default_rng([len(family), len(kind), int(2 * l1_ratio)])
    X = COLUMNS[kind](rng, rng.choice([30, 120]), rng.choice([80, 400, 900]))
    y, place = response(rng, X, family), rng.integers(99)
    assert_path_meets_single_fits(X, y, [place, 99], family=family, l1_ratio=l1_ratio)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("kind", SPARSE_COLUMNS)
def test_a_lasso_with_no_gram_matrix(family, kind):
    rng = np.random.default_rng(1)
    X = SPARSE_COLUMNS[kind](rng, 1500)
    assert_path_meets_single_fits(X, response(rng, X, family), [79, 99], family=family)


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_bounds_weights_and_threads_with_no_gram_matrix(family):
    rng = np.random.default_rng(2)
    short = SPARSE_COLUMNS["three ones"](rng, 1500)
    X = sparse.hstack([short, COLUMNS["binary"](rng, short.shape[0], 60)], format="csc")
    y, weights = response(rng, X, family), rng.integers(3, size=X.shape[0])
    options = {"family": family, "weights": weights, "lower": -0.3, "upper": 0.5, "l1_ratio": 0.9}
    path = assert_path_meets_single_fits(X, y, [99], **options)
    assert path.n_nonzero[-1] > 600
    assert (om.path(X, y, n_threads=1, **options).coef != path.coef).nnz == 0


def test_sparse_columns_with_twins_that_differ_in_the_sixth_digit():
    rng = np.random.default_rng(1)
    A = sparse.random_array((700, 900), density=0.01, format="csc", rng=rng)
    B = A.copy()
    B.data *= 1 + 1e-6 * rng.normal(size=B.nnz)
    X = sparse.hstack([A, -3 * B], format="csc")
    y = response(rng, X, "gaussian")
    path = om.path(X, y, family="gaussian", n_lam=25, lam_min_ratio=0.01)
    coef, lam = path.at(path.lam[-1]).coef, path.lam[-1]
    # Between twins the objective is linear, so its excess is of the size of the KKT residual.
    assert descent.kkt_residual(X, y, coef, lam, family="gaussian") < 1e-7 * lam


@pytest.mark.parametrize("layout", ["csr", "csc"])
@pytest.mark.parametrize(
    "options",
    [
        {"family": "gaussian"},
        {"family": "gaussian", "l1_ratio": 0, "intercept": False},
        {"family": "binomial", "l1_ratio": 0, "lower": -0.05},
        {"family": "poisson", "l1_ratio": 0, "penalty_factor": [np.inf] + 89 * [2]},
        {"family": "binomial", "l1_ratio": 0, "penalty_factor": [0] + 89 * [1]},
        {"family": "multinomial", "l1_ratio": 0},
    ],
)
def test_tall_sparse_arrays_with_an_empty_and_a_constant_column(layout, options):
    rng = np.random.default_rng(3)
    X = COLUMNS["binary"](rng, 900, 90).toarray()
    X[:, 5], X[:, 9] = 0, 2
    y, options = response(rng, X, options["family"]), options | {"weights": np.arange(900) % 3}
    X = sparse.coo_array(X).asformat(layout)
    path = assert_path_meets_single_fits(X, y, [50, 99], **options)

    assert not path.at(path.lam[-1]).coef[path.names.index("x5")].any()


def test_one_fit_far_down_a_wide_path():
    rng = np.random.default_rng(4)
    X = sparse.random_array((700, 900), density=0.006, format="csc", rng=rng)
    y = response(rng, X, "binomial")
    lam = descent.lam_max(X, y) / 100

    assert descent.kkt_residual(X, y, om.elastic_net(X, y, lam=lam).coef, lam) < 1e-4 * lam


@pytest.mark.parametrize("seed", [1, 6])
def test_nested_factors_at_every_lambda(seed):
    """Dense, the same columns are solved on a Gram matrix, which gives the optimum outright."""
    rng = np.random.default_rng(seed)
    a, b, c = (rng.integers(count, size=1000) for count in (333, 200, 50))
    X = np.hstack([np.eye(codes.max() + 1)[codes] for codes in (a, b, c, a // 4, b // 2)])
    y = response(rng, X, "gaussian")
    paths = [om.path(each, y, family="gaussian") for each in (sparse.csc_array(X), X)]
    reached, best = (
        descent.objective(sparse.csc_array(X), y, path.coef, path.lam, family="gaussian")
        for path in paths
    )
    assert reached == pytest.approx(best, rel=1e-7)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "a missing value"), (1e200, "rescale it")])
def test_bad_values_are_named_in_an_array_that_is_read_by_rows(value, message):
    X = COLUMNS["binary"](np.random.default_rng(5), 900, 40).tocsr()
    X.data[7] = value
    with pytest.raises(ValueError, match=f"column {X.indices[7]} of X .*{message}"):
        om.elastic_net(X, np.arange(900), family="gaussian", lam=0.1)
