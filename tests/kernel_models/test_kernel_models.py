import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from reference import kernels as reference
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge

import oddsmith as om
from oddsmith._kernels.kernel_algebra import independent_rows, packed_product
from oddsmith._kernels.kernel_values import kernel_values


def draw(n, p, family, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = 2 * np.sin(2 * X[:, 0]) + X[:, -1] ** 2 - 1 + rng.logistic(size=n)
    return X, y if family == "gaussian" else 1.0 * (y > 0)


@settings(max_examples=30)
@given(st.integers(1, 900), st.integers(1, 300), st.integers(1, 40), st.integers(0, 5))
def test_kernel_matrices(n, m, p, degree):
    rng = np.random.default_rng(n)
    A, B, x = rng.standard_normal((n, p)), rng.standard_normal((m, p)), rng.standard_normal(n)
    expected = reference.kernel_matrix(B, A, 1 / p, degree or None, 0.5)
    np.testing.assert_allclose(
        kernel_values(B, A, degree, 1 / p, 0.5, None, 2), expected, 1e-9, 1e-12
    )
    np.testing.assert_allclose(
        kernel_values(B, A, degree, 1 / p, 0.5, np.array([x, 1 - x]), 2),
        [expected @ x, expected @ (1 - x)],
        1e-8,
    )
    packed = kernel_values(A, None, degree, 1 / p, 0.5, None, 2)
    own = reference.kernel_matrix(A, A, 1 / p, degree or None, 0.5)
    np.testing.assert_allclose(packed_product(packed, x, 2), own @ x, 1e-8)


def test_pivoting_finds_a_basis():
    A = np.random.default_rng(0).standard_normal((50, 9))
    kept, _ = independent_rows(A @ A.T, 1e-12)
    assert len(kept) == np.linalg.matrix_rank(A[kept]) == 9


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(
    ("n", "p", "lam", "landmarks", "kernel"),
    [
        (60, 3, 1e-2, None, {"gamma": 0.5}),
        (200, 2, 1e-7, None, {"gamma": 0.2}),
        (700, 3, 1e-3, None, {"gamma": 0.3}),
        (700, 5, 1e-7, None, {"gamma": 0.1}),
        (700, 4, 1e-4, None, {"gamma": 0.3, "degree": 3}),
        (3000, 8, 1e-4, 60, {"gamma": 0.2}),
        (3000, 2, 1e-6, 150, {"gamma": 0.5}),
        (500, 2, 1e-3, 40, {"gamma": 1.0, "degree": 2}),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_matches_ridge_on_explicit_features(family, n, p, lam, landmarks, kernel, intercept):
    X, y = draw(n, p, family)
    options = {"kernel": "polynomial"} if "degree" in kernel else {}
    options |= {"lam": lam, "family": family, "intercept": intercept, **kernel}
    model = om.kernel_regression(X, y, n_landmarks=landmarks, standardize=False, **options)
    centres = X if landmarks is None else model.centres + model.shift
    expected, new = (
        reference.fit(X, y, centres, **{k: options[k] for k in options if k != "kernel"}),
        X[:40] / 2,
    )
    assert model.exact == (landmarks is None)
    np.testing.assert_allclose(model.predict(new, "link"), expected(new), rtol=2e-5, atol=2e-5)


def test_matches_scikit_learn():
    X, y = draw(900, 4, "gaussian")
    model = om.kernel_regression(
        X, y, lam=1e-3, gamma=0.3, family="gaussian", intercept=False, standardize=False
    )
    expected = KernelRidge(alpha=0.9, kernel="rbf", gamma=0.3).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)
    assert model.deviance == pytest.approx(np.sum((y - expected) ** 2))


@pytest.mark.parametrize(("family", "link"), [("binomial", "probit"), ("poisson", None)])
def test_a_linear_kernel_is_ridge(family, link):
    X, y = draw(150, 3, "binomial")
    offset = X[:, 1] / 3
    options = {"lam": 0.01, "family": family, "link": link, "offset": offset}
    linear = om.kernel_regression(X, y, kernel="polynomial", degree=1, gamma=1, **options)
    expected = om.elastic_net(X, y, l1_ratio=0, **options).predict(X, offset=offset)
    np.testing.assert_allclose(linear.predict(X, offset=offset), expected, rtol=1e-6)


def test_weights_units_storage_and_threads_change_nothing():
    X, y = draw(900, 3, "binomial")
    counts, moved = np.arange(900) % 3, X * [1e-6, 1, 3600] + [0, 5, 1.7e9]
    expected = om.kernel_regression(X.repeat(counts, axis=0), y.repeat(counts), lam=1e-3).predict(X)
    for stored in (moved, sparse.csr_array(X), np.c_[X, np.full(900, 0.1)]):
        one, two = (
            om.kernel_regression(stored, y, weights=counts, lam=1e-3, n_threads=k) for k in (1, 2)
        )
        np.testing.assert_allclose(one.predict(stored), expected, atol=1e-7)
        np.testing.assert_array_equal(one.coef, two.coef)


@pytest.mark.parametrize("landmarks", [None, 30])
def test_concentric_circles(landmarks):
    rng = np.random.default_rng(0)
    angle, outer = rng.uniform(0, 7, 400), np.arange(400) % 2
    radius = 1 + outer + 0.1 * rng.standard_normal(400)
    frame = pd.DataFrame({"a": radius * np.cos(angle), "b": radius * np.sin(angle)})
    frame["ring"] = np.array(["inner", "outer"])[outer]
    for options in ({}, {"kernel": "polynomial", "degree": 2}):
        model = om.kernel_regression(
            "ring ~ .", frame[:200], lam=1e-8, n_landmarks=landmarks, **options
        )
        model = pickle.loads(pickle.dumps(model))
        assert (model.predict(frame[["b", "a"]], "class") == frame["ring"]).all()
    assert "ring = 'outer'" in repr(model)
    assert not model.coef.flags.writeable


def test_a_constant_response_is_its_own_fit():
    X, _ = draw(30, 2, "gaussian")
    model = om.kernel_regression(X, np.full(30, 0.1), lam=1e-3, family="gaussian")
    np.testing.assert_array_equal(model.predict(X), 0.1)


def test_what_rounding_swamps_raises():
    X, y = draw(300, 1, "gaussian")
    with pytest.raises(om.ConvergenceError):
        om.kernel_regression(X, y, lam=1e-18, family="gaussian")


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_cross_validation_by_hand(family):
    (X, y), ids = draw(150, 2, family), np.arange(150) % 3
    curve = om.cv_kernel_regression(X, y, family=family, folds=ids, gamma=[0.01, 1], metric="mse")
    errors = []
    for fold in range(3):
        model = om.kernel_regression(
            X[ids != fold], y[ids != fold], lam=1e-3, gamma=1, family=family
        )
        errors.append(np.mean((model.predict(X[ids == fold]) - y[ids == fold]) ** 2))
    assert curve.mean[1, 6] == pytest.approx(np.mean(errors))
    assert curve.gamma_min == 1
    assert curve.lam_1se >= curve.lam_min == curve.lam[curve.mean[1].argmin()]
    refit = om.kernel_regression(X, y, lam=curve.lam_1se, gamma=1, family=family)
    np.testing.assert_allclose(curve.model().predict(X), refit.predict(X), atol=1e-7)
    assert "1se" in repr(curve)
    assert curve.plot(Figure().subplots()).get_ylabel() == "Mean squared error"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lam": 0}, "lam must"),
        ({"gamma": -1}, "gamma must"),
        ({"kernel": "rbf"}, "kernel must"),
        ({"degree": 2}, "only to kernel='polynomial'"),
        ({"kernel": "polynomial", "degree": 90, "gamma": 1e9}, "overflows"),
        ({"n_landmarks": 0}, "n_landmarks"),
        ({"family": "multinomial"}, "family must"),
        ({"X": np.where(np.eye(20, 2, -3), np.inf, 1)}, "column 0 .* row 3"),
        ({"X": np.arange(10**6), "y": np.arange(10**6) % 2, "n_landmarks": 10**6}, "GB"),
    ],
)
def test_bad_input(options, message):
    X, y = draw(20, 2, "binomial")
    with pytest.raises(ValueError, match=message):
        om.kernel_regression(**{"X": X, "y": y, "lam": 1} | options)


def test_one_row_is_scored_as_in_a_table():
    rng = np.random.default_rng(0)
    data = {"a": rng.normal(size=60), "g": rng.choice(["u", "v"], 60), "t": rng.normal(size=60)}
    data["y"] = np.where(data["a"] ** 2 > rng.exponential(size=60), "far", "near")
    model = om.kernel_regression("y ~ a + g + offset(t)", data, lam=1e-3)
    assert (model.link, model.positive, len(model.names)) == ("logit", "near", 3)
    row = {name: column[7].item() for name, column in data.items()}
    assert model.predict_one(row) == pytest.approx(model.predict(data)[7])
    assert model.predict_one(row, "class") == model.predict(data, "class")[7]
    with pytest.raises(TypeError, match=r"kernel_regression.*'weight'"):
        om.kernel_regression("y ~ a", data, lam=1, weight="t")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("kernel", ["gaussian", "polynomial"])
def test_a_ridge_grid_scores_as_single_fits_do(intercept, kernel):
    rng = np.random.default_rng(0)
    X, weights, ids = rng.normal(size=(60, 3)), rng.integers(0, 4, 60), np.arange(60) % 3
    y = 5 + np.sin(X[:, 0]) + rng.normal(0, 0.2, 60)
    options = {"family": "gaussian", "intercept": intercept, "kernel": kernel, "gamma": 0.3}
    curve = om.cv_kernel_regression(X, y, folds=ids, weights=weights, **options)
    for at in (0, 8, 16):
        total = 0
        for held in ids == np.arange(3)[:, None]:
            fit = om.kernel_regression(X, y, lam=curve.lam[at], weights=weights * ~held, **options)
            total += (weights * held) @ (fit.predict(X) - y) ** 2
        assert curve.mean[0, at] == pytest.approx(total / weights.sum(), rel=1e-5)
    fit = om.kernel_regression(X, y, lam=curve.lam_min, weights=weights, **options)
    assert curve.model("min").deviance == pytest.approx(fit.deviance, rel=1e-6)


def test_a_grid_is_tabulated():
    curve = om.cv_kernel_regression(*draw(90, 2, "binomial"), folds=3, gamma=[2, 0.1, 1])
    table = curve.table()
    assert table.columns == ("gamma", "lam", "mean", "se")
    best = table.mean.argmin()
    assert (len(table), table.gamma[best], table.lam[best]) == (51, curve.gamma_min, curve.lam_min)
    assert table.se[best] == curve.se.flat[curve.mean.argmin()]
