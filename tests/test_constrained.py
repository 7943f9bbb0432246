import pickle

import numpy as np
import pytest
from scipy.optimize import linprog, minimize

import oddsmith as om

RNG = np.random.default_rng(0)
X = RNG.standard_normal((80, 6)) * [1, 2, 3, 0.5, 1, 10] + 3
Y = X @ [2, -1, 0.2, 0, 0, 0] + 2 * RNG.standard_normal(80)
RESPONSES = {"gaussian": Y, "binomial": 1.0 * (np.median(Y) < Y)}


def deviance(coef, family):
    eta, y = coef[0] + X @ coef[1:], RESPONSES[family]
    return np.sum((y - eta) ** 2 if family == "gaussian" else 2 * (np.logaddexp(0, eta) - y * eta))


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("standardize", [True, False])
def test_both_forms_match_a_general_solver(family, norm, standardize):
    scale, y = X.std(axis=0) if standardize else 1, RESPONSES[family]
    options = {"family": family, "standardize": standardize}

    def coef_of(parts):
        return np.r_[parts[0], (parts[1:7] - parts[7:]) / scale]

    expected = minimize(
        lambda parts: deviance(coef_of(parts), family) / 80,
        np.full(13, 0.01),
        method="SLSQP",
        bounds=[(None, None)] + [(0, None)] * 12,
        constraints={"type": "ineq", "fun": lambda parts: 0.8**norm - np.sum(parts[1:] ** norm)},
        options={"ftol": 1e-14, "maxiter": 999},
    )
    model = om.ivanov(X, y, budget=0.8, norm=norm, **options)
    np.testing.assert_allclose(model.coef, coef_of(expected.x), atol=1e-4)
    assert np.linalg.norm(model.coef[1:] * scale, norm) == pytest.approx(0.8, rel=1e-8)
    assert model.deviance == pytest.approx(deviance(model.coef, family))
    twin = om.morozov(X, y, deviance=model.deviance, norm=norm, **options)
    penalised = om.elastic_net(X, y, lam=model.lam, l1_ratio=2 - norm, **options)
    np.testing.assert_allclose([twin.coef, penalised.coef], [model.coef] * 2, atol=1e-6)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("norm", [1, 2])
def test_the_ends_of_the_path(family, norm):
    y, options = RESPONSES[family], {"family": family, "norm": norm}
    fit, loose = om.glm(X, y, family=family), om.ivanov(X, y, budget=1e3, **options)
    np.testing.assert_allclose(loose.coef, fit.coef, rtol=1e-6)
    assert loose.lam == 0
    for null in (om.ivanov(X, y, budget=0, **options), om.morozov(X, y, deviance=1e9, **options)):
        assert not null.coef[1:].any()
        np.testing.assert_allclose(null.predict(X), y.mean())
    assert om.ivanov(X, y, budget=1e-6, **options).norm == pytest.approx(1e-6, rel=1e-6)
    with pytest.raises(ValueError, match="no fit gets below"):
        om.morozov(X, y, deviance=0.99 * fit.deviance, **options)


def test_no_residual_gives_the_interpolant_of_least_norm():
    rng = np.random.default_rng(1)
    A, y = rng.standard_normal((20, 50)), rng.standard_normal(20)
    options = {"family": "gaussian", "deviance": 0, "intercept": False, "standardize": False}
    pursuit = linprog(np.ones(100), A_eq=np.c_[A, -A], b_eq=y).x
    np.testing.assert_allclose(
        om.morozov(A, y, **options).coef, pursuit[:50] - pursuit[50:], atol=1e-6
    )
    np.testing.assert_allclose(
        om.morozov(A, y, norm=2, **options).coef, np.linalg.pinv(A) @ y, atol=1e-6
    )


def test_a_budget_tames_separated_data():
    x, y = np.arange(8.0), np.arange(8) > 3
    model = pickle.loads(pickle.dumps(om.ivanov(x, y, budget=3, standardize=False)))
    np.testing.assert_allclose(model.coef, [-10.5, 3], rtol=1e-7)
    with pytest.raises(om.ConvergenceError):
        om.ivanov(x, y, budget=1e6)


def test_a_saved_fit_predicts_the_same(tmp_path):
    model = om.ivanov(X, Y, budget=1, family="gaussian")
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(om.load(tmp_path / "model.json").predict(X), model.predict(X))


def test_multinomial():
    model = om.ivanov(X, np.digitize(Y, [2, 5]), budget=1.5, family="multinomial")
    assert np.abs(model.coef[1:].T * X.std(axis=0)).sum() == pytest.approx(1.5)


@pytest.mark.parametrize("options", [{"budget": -1}, {"budget": np.nan}, {"norm": 3}])
def test_bad_input(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        om.ivanov(X, Y, family="gaussian", **{"budget": 1} | options)
