import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from streaming.batches import Batches, make_frame

import oddsmith as om
from oddsmith._penalised import api

FRAME = make_frame(3000)
FAMILIES = ["binomial", "gaussian", "poisson", "multinomial"]
TERMS = "a + b + c + g + time + flag"


@pytest.fixture(autouse=True)
def exact_paths_in_memory(monkeypatch):
    monkeypatch.setattr(api, "PATH_TOLERANCE", 1e-17)


def compare(family, frame=FRAME, terms=TERMS, **options):
    source, formula = Batches(frame, size=1100), f"{family} ~ {terms}"
    options = {"family": family} | ({} if "lam" in options else {"n_lam": 30}) | options
    found, expected = om.path(formula, source, **options), om.path(formula, frame, **options)
    assert found.names == expected.names
    assert_allclose(found.lam, expected.lam, rtol=1e-8)
    assert_allclose(found.deviance, expected.deviance, rtol=1e-8)
    assert_allclose(found.null_deviance, expected.null_deviance, rtol=1e-10)
    assert found.n_obs == expected.n_obs
    # Every level has a column, so the lasso's coefficients need not be unique. Its fit is.
    assert_allclose(found.predict(frame[::50]), expected.predict(frame[::50]), 1e-8, 1e-8)
    return found, expected, source.passes


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"l1_ratio": 0.5, "weights": "w", "penalty_factor": {"b": 0, "c": np.inf}},
        {"l1_ratio": 0, "lower": {"b": -0.1}},
        {"intercept": False, "standardize": False, "terms": "a + b + g", "l1_ratio": 0.9},
    ],
)
def test_paths(family, options):
    passes = compare(family, **options)[2]
    # An unpenalised column needs a fit of its own, to find where the grid starts.
    assert passes <= (2 if family == "gaussian" else 14 + 4 * ("penalty_factor" in options))


@pytest.mark.parametrize("options", [{}, {"weights": "w", "l1_ratio": 0.5}, {"intercept": False}])
def test_a_gaussian_path_on_plain_columns_takes_one_pass(options):
    assert compare("gaussian", terms="a + b + c", **options)[2] == 1


def test_a_nearly_exact_gaussian_path_reads_again():
    frame = FRAME.assign(gaussian=FRAME.a + 1e-5 * FRAME.gaussian)
    assert compare("gaussian", frame, "a + b + c", lam=[1e-3, 1e-9])[2] > 2


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_offsets_and_criteria(family):
    found, expected, _ = compare(family, terms="a + b + c", offset="o")
    assert_allclose(found.bic, expected.bic, rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_given_grid_and_max_nonzero(family):
    compare(family, lam=[10, 0.01, 0.1, 0], terms="a + b + c")
    assert len(compare(family, max_nonzero=2)[0].lam) < 30


@pytest.mark.parametrize("family", FAMILIES)
def test_elastic_net(family):
    formula, options = f"{family} ~ {TERMS}", {"family": family, "lam": 0.004, "l1_ratio": 0.7}
    found, expected = (om.elastic_net(formula, data, **options) for data in (Batches(FRAME), FRAME))
    assert_allclose(found.coef, expected.coef, 1e-8, 1e-8)
    assert ((found.coef == 0) == (expected.coef == 0)).all()


def violation(coef, lams, l1_ratio, X, y, scale):
    """How far a logit path is from its optimality conditions."""
    residuals = y[:, None] - expit(coef[:, 0] + X @ coef[:, 1:].T)
    slopes, l1 = coef[:, 1:] * scale, lams[:, None] * l1_ratio
    pull = residuals.T @ X / len(y) / scale - (lams[:, None] - l1) * slopes
    excess = np.where(slopes != 0, np.abs(pull - l1 * np.sign(slopes)), np.abs(pull) - l1)
    return max(excess.max(), np.abs(residuals.mean(axis=0)).max())


def test_optimality_conditions():
    rng = np.random.default_rng(1)
    X = rng.standard_normal((5000, 30)) + rng.standard_normal((5000, 1))
    y = rng.random(5000) < expit(X[:, :4] @ [2, -2, 1, -1])
    found = om.path(Batches(X, y, size=2000), standardize=False)
    assert violation(found.coef.toarray(), found.lam, 1, X, y, 1) < 1e-8


def test_constant_and_duplicate_columns_and_a_separated_level():
    frame = FRAME.assign(one=0.1, again=FRAME.a)
    frame.loc[frame.index[frame.binomial == "no"][:3], "g"] = "t"
    formula = "binomial ~ a + one + again + g"
    found = om.path(formula, Batches(frame, size=1100), l1_ratio=0.9, n_lam=30)
    X = np.column_stack([frame.a, frame.again, pd.get_dummies(frame.g)])
    coef = found.coef.toarray()
    assert not coef[:, 2].any()
    y = (frame.binomial == "yes").to_numpy()
    assert violation(np.delete(coef, 2, axis=1), found.lam, 0.9, X, y, X.std(axis=0)) < 1e-8


def test_an_exact_gaussian_fit():
    frame = FRAME.assign(gaussian=FRAME.a - 2 * FRAME.b)
    compare("gaussian", frame, "a + b + c", lam=[1e-2, 1e-5])


def test_refusals():
    with pytest.raises(ValueError, match="relax needs the data in memory"):
        om.path("binomial ~ a", Batches(FRAME), relax=True)
    with pytest.raises(ValueError, match="limited to 5,000 coefficients"):
        om.path(Batches(np.eye(10, 6000), np.arange(10) % 2))
    with pytest.raises(ValueError, match="even the largest lambda"):
        om.path("binomial ~ a + b", Batches(FRAME), lam=[1e-3], max_nonzero=1)
