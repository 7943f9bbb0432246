"""Factors get a column for every level, so their columns depend on each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import descent

import oddsmith as om
from oddsmith._input import to_dense


def sample(family, has_gaps=False, n=900):
    rng = np.random.default_rng(0)
    a, b, c = (rng.integers(count, size=n) for count in (2, 3, 4))
    if has_gaps:
        c[(b == 0) & (c < 2)], c[(b == 2) & (c == 3)] = 2, 1
    x = rng.normal(size=n)
    eta = rng.normal(size=(2, 3, 4))[a, b, c] / 2 + x * (b - 1) / 2 + a + rng.logistic(size=n)
    y = eta if family == "gaussian" else np.digitize(eta, [0] if family == "binomial" else [0, 1])
    return {"a": a.astype(str), "b": b.astype(str), "c": c.astype(str), "x": x, "y": y}


def rank_in_use(X, coef, intercept):
    used = coef.reshape(len(coef), -1) != 0
    used[:intercept], n_outputs = True, used.shape[1]
    X = np.c_[np.ones((len(X), int(intercept))), X]
    classes = np.diff(np.eye(n_outputs), axis=0) if n_outputs > 1 else 1
    return np.linalg.matrix_rank(np.kron(X, classes)[:, used.ravel()]) if used.any() else 0


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize(
    "terms", ["a*b*c", "b*c + x*b", "a:b + b:c", "b*c - 1", "poly(x, 2):c + poly(x, 2) + a"]
)
def test_df_is_the_rank_of_the_columns_in_use(family, has_gaps, terms):
    frame = sample(family, has_gaps, 400)
    path = om.path(f"y ~ {terms}", frame, family=family, l1_ratio=0.1, n_lam=8)
    X, intercept = to_dense(path.recipe.matrix(frame)[0]), path.recipe.intercept

    assert_array_equal(path.df, [rank_in_use(X, path.at(lam).coef, intercept) for lam in path.lam])


def test_criteria_of_a_saturated_path_are_those_of_glm():
    frame = sample("binomial", True)
    path = om.path("y ~ (a + b + c)^2", frame, l1_ratio=0.5, lam=[0.01, 1e-8])

    assert path.bic[-1] == pytest.approx(om.glm("y ~ (a + b + c)^2", frame).bic, abs=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_the_lasso_gives_a_two_level_effect_to_the_second_level(family):
    frame = sample(family)
    path = om.path("y ~ a + b + x", frame, family=family)
    X = to_dense(path.recipe.matrix(frame)[0])
    coef = np.array([path.at(lam).coef for lam in path.lam])

    assert path.names[1:3] == ("a0", "a1")
    assert not coef[:, 1].any()
    assert coef[-1, 2].any()
    best = descent.path(X, frame["y"], path.lam[::33], family=family)
    reached, least = (
        descent.objective(X, frame["y"], each, path.lam[::33], family=family)
        for each in (coef[::33], best)
    )
    assert_allclose(reached, least, rtol=1e-7)


@pytest.mark.parametrize(
    "options", [{"penalty_factor": [1, 2]}, {"upper": [1, 0.1]}, {"l1_ratio": 0.5}]
)
def test_the_first_of_two_levels_is_used_where_that_is_better(options):
    frame = sample("gaussian")
    model = om.elastic_net("y ~ a", frame, family="gaussian", lam=0.05, **options)
    X = to_dense(model.recipe.matrix(frame)[0])

    assert model.coef[1] < 0
    assert (
        descent.kkt_residual(X, frame["y"], model.coef, 0.05, family="gaussian", **options) < 1e-8
    )


TIED = {
    "mirrored": lambda rng, n: np.hstack([np.eye(2)[rng.integers(2, size=n)] for _ in range(5)]),
    "repeated": lambda rng, n: rng.normal(size=(n, 6))[:, rng.integers(6, size=12)],
    "one-hot": lambda rng, n: np.hstack([np.eye(k)[rng.integers(k, size=n)] for k in (4, 6, 8)]),
    "rare": lambda rng, n: 1.0 * (rng.random((n, 80)) < 1.5 / n),
}


@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
@pytest.mark.parametrize("kind", TIED)
def test_the_lasso_uses_independent_columns_of_an_array(family, kind):
    rng = np.random.default_rng(len(kind))
    X = TIED[kind](rng, 120)
    y = (X - X.mean(axis=0)) @ rng.normal(size=X.shape[1]) / 2 + rng.logistic(size=len(X))
    y = y if family == "gaussian" else np.digitize(y, [0] if family == "binomial" else [-1, 0, 1])
    options = {"family": family, "standardize": False}
    path = om.path(X, y, n_lam=20, lam_min_ratio=0.01, **options)
    coef = np.array([path.at(lam).coef for lam in path.lam])

    assert_array_equal(path.df, [rank_in_use(X, each, True) for each in coef])
    lams, coef = path.lam[3::8], coef[3::8]
    reached, least = (
        descent.objective(X, y, each, lams, **options)
        for each in (coef, descent.path(X, y, lams, **options))
    )
    assert_allclose(reached, least, rtol=1e-7)


def awkward_problem(seed):
    """Tied, rare and nearly equal columns, on rows that they nearly separate."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([25, 120, 500]))
    X = np.hstack([TIED[kind](rng, n) for kind in rng.choice(list(TIED), 2)])
    if rng.random() < 0.4:
        X = np.c_[X, X[:, :6] * (1 + 10 ** rng.uniform(-12, -3) * rng.normal(size=(n, 6)))]
    if rng.random() < 0.3:
        X = X * 10 ** rng.uniform(-2, 2, X.shape[1]) + rng.choice([0, 100])
    family = str(rng.choice(["gaussian", "binomial", "poisson", "multinomial"]))
    eta = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-6) @ rng.normal(size=X.shape[1])
    eta *= rng.choice([1, 3]) / eta.std()
    y = {
        "gaussian": eta + rng.choice([0.01, 1]) * rng.normal(size=n),
        "binomial": eta + rng.logistic(size=n) > 0,
        "poisson": rng.poisson(np.exp(np.clip(eta, -3, 3))),
        "multinomial": np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]),
    }[family]
    return X, y, {"family": family, "standardize": bool(rng.random() < 0.6)}


@pytest.mark.parametrize("seed", [135, 394, 2720, 3339])
def test_a_coarse_path_and_single_fits_agree_near_separation(seed):
    X, y, options = awkward_problem(seed)
    path = om.path(X, y, n_lam=8, **options)
    lams = path.lam[-3:]
    singles = [om.elastic_net(X, y, lam=lam, **options).coef for lam in lams]

    assert (descent.kkt_residual(X, y, singles, lams, **options) < 1e-3 * lams).all()
    reached = descent.objective(X, y, [path.at(lam).coef for lam in lams], lams, **options)
    assert_allclose(reached, descent.objective(X, y, singles, lams, **options), rtol=1e-7)
