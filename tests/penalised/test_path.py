"""What a path offers beyond the solver: ridge, relaxing, criteria, predictions and plots."""

import numpy as np
import pandas as pd
import pytest
from cases import MODELS, STORAGES, lasso_case, logit_case, model_id, simulate
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reference import descent

import oddsmith as om


@pytest.mark.parametrize("model", MODELS, ids=model_id)
@pytest.mark.parametrize("storage", ["C", "csc"])
@pytest.mark.parametrize("variant", ["plain", "free", "origin"])
def test_wide_ridge(model, storage, variant):
    X, y = simulate(model["family"], 30, 70)
    X[:, :2] += 100 * (variant != "origin")
    options = {"l1_ratio": 0, "weights": np.arange(30) % 7, "intercept": variant != "origin"}
    options |= {"penalty_factor": np.r_[variant != "free", np.inf, np.arange(68) % 3 + 1], **model}
    path = om.path(STORAGES[storage](X), y, lam=[10, 1, 0.01], **options)
    best = descent.path(X, y, path.lam, **options)
    values = [descent.objective(X, y, c, path.lam, **options) for c in (path.coef.toarray(), best)]
    assert_allclose(*values, rtol=1e-7)


def test_ridge_with_columns_on_scales_too_far_apart_for_one_decomposition():
    X, y = lasso_case()
    X *= [1e9, 1, 1, 1, 1e-3, 1]
    path = om.path(X, y, family="gaussian", l1_ratio=0, standardize=False, lam=[1e12, 1, 0])
    assert_allclose(path.at(0).coef, om.glm(X, y, family="gaussian").coef, rtol=1e-6)


def test_the_ridge_grid_and_degrees_of_freedom():
    X, y = lasso_case()
    path = om.path(X, y, family="gaussian", l1_ratio=0)
    assert_allclose(om.path(X, 1e6 * y, family="gaussian", l1_ratio=0).lam, path.lam)
    squares = np.linalg.eigvalsh(np.corrcoef(X.T))
    assert_allclose(path.df, 1 + (squares / (squares + path.lam[:, None])).sum(axis=1))
    assert_allclose(path.deviance, ((path.predict(X) - y[:, None]) ** 2).sum(axis=0))


@pytest.mark.filterwarnings("ignore:the best lambda")
@pytest.mark.parametrize("shape", [(25, 4), (25, 60)])
@pytest.mark.parametrize("weights", [None, np.arange(25) % 4])
def test_leave_one_out_in_closed_form_equals_refitting(shape, weights):
    X, y = simulate("gaussian", *shape)
    options = {"family": "gaussian", "l1_ratio": 0, "lam": [3, 0.3, 1e-3], "keep": True}
    options |= {"weights": weights, "offset": X[:, 1], "standardize": False}
    quick, slow = (om.cv_path(X, y, folds=folds, **options) for folds in ("loo", np.arange(25)))
    assert_allclose([quick.mean, quick.se], [slow.mean, slow.se], rtol=1e-8)
    assert_allclose(quick.predictions, slow.predictions, atol=1e-8)


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_relaxing_moves_towards_the_unpenalised_fit(model):
    X, y = simulate(model["family"], 200, 12)
    plain, half, full = (om.path(X, y, lam=[5, 0.08], relax=r, **model) for r in (0, 0.5, True))
    used = plain.at(0.08).coef[1:].reshape(12, -1).any(axis=1)
    assert 0 < used.sum() < 12
    fit = om.glm(X[:, used], y, **model)
    assert_allclose(full.at(0.08).predict(X), fit.predict(X[:, used]), atol=1e-7)
    assert_allclose(full.deviance, [fit.null_deviance, fit.deviance])
    assert_allclose(2 * half.coef.toarray(), (plain.coef + full.coef).toarray(), atol=1e-12)
    if model["family"] != "multinomial":
        wanted = [fit.aic, fit.aicc, fit.bic]
        assert_allclose([full.aic[1], full.aicc[1], full.bic[1]], wanted)


def test_relaxing_keeps_bounds_and_stops_at_separation():
    X, y = lasso_case()
    assert om.elastic_net(X, y, family="gaussian", lam=0.5, upper=1.8, relax=1).coef[1] == 1.8
    X, y = simulate("binomial", 40, 60)
    path = om.path(X, y, relax=True)
    assert 1 < len(path.lam) < 100
    with pytest.raises(ValueError, match="separate"):
        om.path(X, y, lam=path.lam[-1] * np.array([1, 0.1]), relax=True)


def test_the_cap_and_the_criteria():
    X, y = lasso_case()
    path, capped = (om.path(X, y, family="gaussian", max_nonzero=cap) for cap in (None, 2))
    assert_array_equal(path.n_nonzero, (path.coef.toarray()[:, 1:] != 0).sum(axis=1))
    assert_array_equal(capped.lam, path.lam[: (path.n_nonzero > 2).argmax()])
    assert path.deviance_explained[[0, -1]] == pytest.approx(
        [0, 1 - path.deviance[-1] / y.var() / 60]
    )
    assert_array_equal(path.model("bic").coef, path.at(path.lam[path.bic.argmin()]).coef)


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_predictions_at_every_lambda(model):
    X, y = simulate(model["family"], 90, 6)
    offset = X[:, :3] if model["family"] == "multinomial" else X[:, 0]
    path = om.path(X, y, n_lam=4, offset=offset, **model)
    for kind in ["response", "link", "class"][: 2 + ("nomial" in model["family"])]:
        each = [path.at(lam).predict(X, kind, offset=offset) for lam in path.lam]
        assert_allclose(path.predict(X, kind, offset=offset), np.stack(each, axis=1), atol=1e-12)


@pytest.mark.parametrize(
    "options",
    [
        {"lam": [0.1, np.nan]},
        {"lam": []},
        {"lam": ["a"]},
        {"n_lam": 0},
        {"n_lam": 10**9},
        {"lam_min_ratio": 1},
        {"max_nonzero": 1.5},
        {"relax": 2},
        {"penalty_factor": [1, -1, 1]},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        om.path(*logit_case(), **options)


def test_plots_and_printing_keep_names_literal():
    X, y = logit_case()
    cv = om.cv_path(pd.DataFrame(X, columns=["$a^$", "_b", "<c>"]), y)
    left, right = Figure().subplots(1, 2)
    assert cv.path.plot(left) is left
    assert len(left.get_legend().texts) == 3
    assert_array_equal(left.lines[1].get_ydata(), cv.path.coef.toarray()[:, 1])
    assert_array_equal(cv.plot(right).lines[0].get_ydata(), cv.mean)
    left.figure.draw_without_rendering()
    assert "Deviance explained" in repr(cv.path)
    assert "<table>" in cv._repr_html_()


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_factor_has_one_degree_of_freedom_fewer_than_levels(family, l1_ratio):
    X, y = simulate(family, 600, 3)
    frame = {"x": X[:, 0], "a": X[:, 1] > 0, "b": X[:, 2] > 0, "y": y}
    path, fit = (
        om.path("y ~ .", frame, family=family, l1_ratio=l1_ratio),
        om.glm("y ~ .", frame, family=family),
    )
    assert path.df[-1] == path.df.max() == fit.rank
    assert path.aic[-1] == pytest.approx(fit.aic, abs=0.01)


def test_wide_ridge_on_columns_that_are_large_before_centring():
    rng = np.random.default_rng(0)
    for _ in range(6):
        X, y = 2.5 + rng.normal(size=(150, 3000)), rng.integers(2, size=150)
        coef = om.elastic_net(X, y, lam=0.5, l1_ratio=0).coef
        assert descent.kkt_residual(X, y, coef, 0.5, l1_ratio=0) < 1e-7
