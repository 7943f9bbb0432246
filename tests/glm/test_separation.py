import warnings

import numpy as np
import pandas as pd
import pytest
from cases import logit_case, simulate
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import irls
from scipy.optimize import linprog, minimize
from scipy.special import log_ndtr, log_softmax

import oddsmith as om

STEP_X, STEP_Y = np.arange(1.0, 9)[:, None], np.arange(8) >= 4
CLASS_X, CLASS_Y = np.arange(12.0)[:, None], np.array([0, 0, 0, 0, 1, 2, 1, 2, 1, 2, 2, 1])


def separated_fit(*data, **options):
    with pytest.warns(om.SeparationWarning, match="firth=True"):
        return om.glm(*data, **options)


def with_dummy():
    X, y = logit_case()
    return np.column_stack([X, y & (y.cumsum() <= 5)]), y


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_complete_separation(link):
    fit = separated_fit(STEP_X, STEP_Y, link=link)
    assert fit.coef.tolist() == [-np.inf, np.inf]
    assert fit.separated == ("(Intercept)", "x0")
    assert fit.deviance == 0
    assert_array_equal(fit.predict(STEP_X), STEP_Y)
    assert [fit.predict_one({"x0": x}) for x in (4, 5)] == [0, 1]


@pytest.mark.parametrize("cov", ["model", None])
def test_one_dummy_separates(cov):
    X, y = with_dummy()
    fit = separated_fit(X, y, cov=cov)
    rest = irls.fit(X[X[:, 3] == 0, :3], y[X[:, 3] == 0])
    assert fit.separated == ("x3",)
    assert_allclose(fit.coef, [0.164876, 1.024391, -0.854323, 0.388797, np.inf], atol=1e-6)
    assert fit.deviance == pytest.approx(rest.deviance, rel=1e-12)
    assert_array_equal(fit.predict(X) == 1, X[:, 3] == 1)
    if cov:
        assert_allclose(fit.se, [*rest.se, np.inf], rtol=1e-7)


def test_a_tie_on_the_boundary_keeps_its_probability():
    x = np.array([1, 2, 3, 3, 3, 4, 5.0])[:, None]
    fit = separated_fit(x, [0, 0, 0, 1, 1, 1, 1])
    assert_allclose(fit.predict(x), [0, 0, 2 / 3, 2 / 3, 2 / 3, 1, 1], rtol=1e-9)


@pytest.mark.parametrize("n_rows", [300, 60_000])
def test_the_reference_level_separates(n_rows):
    X, y = simulate("binomial", n_rows, 1)
    group = np.where(np.arange(n_rows) < 4, "a", np.array(["b", "c"])[np.arange(n_rows) % 2])
    frame = pd.DataFrame({"x": X[:, 0], "g": group, "y": np.where(group == "a", 0, y)})
    fit, rest = separated_fit("y ~ x + g", frame), om.glm("y ~ x + g", frame[4:])
    assert_allclose(fit.coef, [-np.inf, rest.coef[1], np.inf, np.inf], rtol=1e-8)
    assert fit.se[1] == pytest.approx(rest.se[1], rel=1e-7)
    assert_allclose(fit.predict(frame), [0, 0, 0, 0, *rest.predict(frame[4:])], rtol=1e-8)


def test_a_poisson_level_with_no_events():
    frame = pd.DataFrame({"g": list("aabbcc"), "y": [1, 3, 0, 0, 4, 6]})
    fit = separated_fit("y ~ g", frame, family="poisson")
    assert_allclose(fit.coef, [np.log(2), -np.inf, np.log(2.5)])
    assert_allclose(fit.predict(frame), [2, 2, 0, 0, 5, 5])


def test_multinomial_separation():
    fit = separated_fit(CLASS_X, CLASS_Y, family="multinomial")
    rest = om.glm(CLASS_X[4:], CLASS_Y[4:])
    assert fit.coef.tolist() == [[-np.inf, -np.inf], [np.inf, np.inf]]
    assert fit.deviance == pytest.approx(rest.deviance, rel=1e-10)
    probabilities = fit.predict(CLASS_X)
    assert_array_equal(probabilities[:, 0], CLASS_Y == 0)
    assert_allclose(probabilities[4:, 2], rest.predict(CLASS_X[4:]), rtol=1e-8)


@pytest.mark.parametrize("outlier", [50, 1e4, 1e8, 1e12])
@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_outlier_raises_no_false_alarm(outlier, link):
    X, y = logit_case()
    wanted = irls.fit(X, y, link=link)
    fit = om.glm(np.vstack([X, [outlier, 0, 0]]), np.append(y, True), link=link)
    assert_allclose(fit.coef, wanted.coef, rtol=1e-8)
    assert_allclose(fit.se, wanted.se, rtol=1e-7)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    n_rows=st.integers(6, 30),
    n_columns=st.integers(1, 4),
    n_classes=st.integers(2, 3),
    seed=st.integers(0, 10**6),
)
@example(n_rows=6, n_columns=4, n_classes=2, seed=33191)
def test_separated_outcomes_are_those_of_a_linear_program(n_rows, n_columns, n_classes, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-1, 3, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.6)
    y = X @ rng.normal(size=(n_columns, n_classes)) * 2 + rng.gumbel(size=(n_rows, n_classes))
    y = np.concatenate([np.arange(n_classes), y.argmax(axis=1)[n_classes:]])
    A, unit = np.column_stack([np.ones(n_rows), X]), np.eye(n_classes)
    margins = np.array([np.kron(unit[c] - k, a) for a, c in zip(A, y, strict=True) for k in unit])
    count, width = margins.shape
    slack = linprog(
        [0] * width + [-1] * count,
        np.hstack([-margins, np.eye(count)]),
        np.zeros(count),
        bounds=[(None, None)] * width + [(0, 1)] * count,
    ).x[width:]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", om.SeparationWarning)
        fit = om.glm(X, y, family="binomial" if n_classes == 2 else "multinomial")
    link = fit.predict(X, "link")
    ruled_out = np.column_stack([link == np.inf, link == -np.inf])
    if n_classes > 2:
        ruled_out = fit.predict(X) == 0
    assert_array_equal(ruled_out.ravel(), slack > 0.5)
    assert bool(fit.separated) == (slack > 0.5).any()


def test_firth_is_finite_under_separation():
    assert_allclose(om.glm(STEP_X, STEP_Y, firth=True).coef, [-4.64735, 1.032744], atol=1e-5)
    assert om.glm(*with_dummy(), firth=True).coef[4] == pytest.approx(1.573666, abs=1e-6)


def test_firth_adds_a_half_to_each_cell_of_a_table():
    counts = np.array([[4, 0, 2], [1, 5, 0]])
    x, y = np.nonzero(counts)
    fit = om.glm(x[:, None], y, weights=counts[x, y], family="multinomial", firth=True)
    assert_allclose(fit.predict([[0], [1]]), (counts + 0.5) / 7.5, rtol=1e-7)
    rates = om.glm([[0], [0], [1], [1]], [3, 4, 0, 0], family="poisson", firth=True)
    assert_allclose(rates.predict([[0], [1]]), [7.5 / 2, 0.5 / 2], rtol=1e-7)


@pytest.mark.parametrize("model", [{"link": "probit"}, {"family": "multinomial"}])
def test_firth_maximises_the_penalised_likelihood(model):
    is_probit = "link" in model
    X, y = (STEP_X, STEP_Y) if is_probit else (CLASS_X, CLASS_Y)
    A = np.column_stack([np.ones(len(y)), X])

    def objective(coef):
        if is_probit:
            eta = A @ coef
            weights = np.exp(-(eta**2) - log_ndtr(eta) - log_ndtr(-eta))
            loglik, information = log_ndtr(np.where(y, eta, -eta)).sum(), A.T * weights @ A
        else:
            log_p = log_softmax(np.insert(A @ coef.reshape(2, 2), 0, 0, axis=1), axis=1)
            loglik, p = log_p[np.arange(len(y)), y].sum(), np.exp(log_p[:, 1:])
            information = sum(
                np.kron(np.diag(q) - np.outer(q, q), np.outer(a, a))
                for q, a in zip(p, A, strict=True)
            )
        return -loglik - np.linalg.slogdet(information)[1] / 2

    fit = om.glm(X, y, firth=True, **model)
    best = minimize(objective, np.zeros(fit.coef.size), jac="3-point", tol=1e-9)
    assert_allclose(fit.coef.ravel(), best.x, rtol=1e-5)
