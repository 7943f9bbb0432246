"""Cross-validation, against folds that are cut, fitted and scored by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import MODELS, STORAGES, lasso_case, logit_case, model_id, simulate
from numpy.testing import assert_allclose, assert_array_equal
from reference import descent
from sklearn import metrics, model_selection

import oddsmith as om

pytestmark = pytest.mark.filterwarnings("ignore:the best lambda")
LAMS = [0.2, 0.05, 0.01]


def by_hand(X, y, ids, lam, **options):
    """Out-of-fold predictions from the reference solver."""
    eta = np.empty((len(y), len(lam)))
    for fold in np.unique(ids):
        coef = descent.path(X[ids != fold], y[ids != fold], lam, **options)
        coef = coef if options.get("intercept", True) else np.insert(coef, 0, 0, axis=1)
        eta[ids == fold] = coef[:, 0] + X[ids == fold] @ coef[:, 1:].T
    return eta


@pytest.mark.parametrize("shape", [(600, 8), (40, 60)], ids=["by moments", "by rows"])
@pytest.mark.parametrize("storage", ["C", "F-float32", "csr"])
@pytest.mark.parametrize(
    "options", [{}, {"l1_ratio": 0}, {"intercept": False, "lower": 0}, {"standardize": False}]
)
def test_gaussian_folds(shape, storage, options):
    X, y = simulate("gaussian", *shape)
    ids, options = np.arange(len(y)) % 4, {"family": "gaussian", **options}
    X[ids != 0, 1] = 0  # Constant in one fold's training rows.
    X[:, 2] += 64
    X = X.astype(np.float32).astype(float)
    errors = (by_hand(X, y, ids, LAMS, **options) - y[:, None]) ** 2
    cv = om.cv_path(STORAGES[storage](X), y, folds=ids, lam=LAMS, **options)
    assert_allclose(cv.mean, errors.mean(axis=0), rtol=1e-5)
    means = [errors[ids == fold].mean(axis=0) for fold in range(4)]
    assert_allclose(cv.se, np.std(means, axis=0, ddof=1) / 2, rtol=1e-4)
    assert_allclose(cv.path.coef.toarray(), descent.path(X, y, LAMS, **options), atol=1e-4)


def test_moments_keep_the_digits_of_a_timestamp_and_of_an_exact_fit():
    X, y = simulate("gaussian", 600, 4)
    options = {"family": "gaussian", "lam": LAMS}
    stamped = om.cv_path(X * [3600, 1, 1, 1] + [1.7e9, 0, 0, 0], y + 1e6, **options)
    assert_allclose(stamped.mean, om.cv_path(X, y, **options).mean, rtol=1e-8)
    exact = om.cv_path(X, X.sum(axis=1) + 1e-9 * y, family="gaussian", lam=[0.1, 0])
    assert exact.mean[-1] == pytest.approx(1e-18 * om.cv_path(X, y, **options).mean[-1], rel=0.05)


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("deviance", lambda y, p: 2 * metrics.log_loss(y, p)),
        ("mse", metrics.brier_score_loss),
        ("mae", metrics.mean_absolute_error),
        ("error_rate", lambda y, p: np.mean((p >= 0.5) != y)),
        ("auc", metrics.roc_auc_score),
    ],
)
def test_each_metric(metric, score):
    (X, y), ids = logit_case(), np.arange(200) % 5
    chance = 1 / (1 + np.exp(-by_hand(X, y, ids, LAMS[1:], family="binomial")))
    cv = om.cv_path(X, y, folds=ids, lam=LAMS[1:], metric=metric, keep=True)
    wanted = [np.mean([score(y[ids == k], p[ids == k]) for k in range(5)]) for p in chance.T]
    assert_allclose(cv.predictions, chance, atol=2e-4)
    assert_allclose(cv.mean, wanted, rtol=2e-4)
    assert cv.lam_min == cv.lam[np.argmax(wanted) if metric == "auc" else np.argmin(wanted)]


@pytest.mark.parametrize("model", MODELS, ids=model_id)
def test_weights_are_counts_and_threads_change_nothing(model):
    X, y = simulate(model["family"], 300, 5)
    rows = np.arange(300)
    counts, ids, offset = rows % 4, rows % 3, np.sin(rows)
    if model["family"] == "multinomial":
        offset = np.outer(offset, [0, 1, 2])
    options, copies = {"lam": LAMS, **model}, rows.repeat(counts)
    cv = om.cv_path(X, y, folds=ids, weights=counts, offset=offset, **options)
    copied = om.cv_path(X[copies], y[copies], folds=ids[copies], offset=offset[copies], **options)
    assert_allclose([cv.mean, cv.se], [copied.mean, copied.se], atol=1e-4)
    masked = om.cv_path(X, y, weights=counts > 0, **options)
    assert_allclose(masked.mean, om.cv_path(X[counts > 0], y[counts > 0], **options).mean, 1e-4)
    assert_array_equal(
        masked.mean, om.cv_path(X, y, weights=counts > 0, n_threads=1, **options).mean
    )


@pytest.mark.parametrize("metric", ["deviance", "mse", "error_rate", "auc"])
def test_binomial_counts_score_as_their_trials(metric):
    (X, _), rows = logit_case(), np.arange(200)
    wins = np.random.default_rng(0).binomial(3, 1 / (1 + np.exp(-X[:, 0])))
    options = {"lam": LAMS, "metric": metric}
    grouped = om.cv_path(X, np.c_[wins, 3 - wins], folds=rows % 4, **options)
    y = (np.arange(3) < wins[:, None]).ravel()
    single = om.cv_path(X.repeat(3, axis=0), y, folds=rows.repeat(3) % 4, **options)
    assert_allclose(grouped.mean, single.mean, rtol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ a + b", "y ~ poly(a, 3) + scale(a):b"])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_held_out_row_cannot_move_its_neighbours_predictions(formula, family):
    X, y = simulate(family, 400, 2)
    data, ids = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": y}), np.arange(400) % 4
    options = {"family": family, "folds": ids, "lam": LAMS, "keep": True}
    before = om.cv_path(formula, data, **options).predictions
    data.loc[0] = [40, -30, 1 - y[0]]
    after = om.cv_path(formula, data, **options).predictions
    assert_allclose(after[4::4], before[4::4], atol=1e-9)
    assert np.abs(after[1::4] - before[1::4]).max() > 1e-2


def test_the_default_grid_is_extended_and_the_users_grid_warns():
    X, y = lasso_case()
    y = X @ np.arange(1, 7) + 1e-6 * y**2
    cv = om.cv_path(X, y, family="gaussian")
    assert cv.lam_min < 1e-5 * cv.lam[0]
    assert len(cv.lam) == len(cv.mean) == cv.path.coef.shape[0] > 100
    assert_allclose(cv.model("min").coef[1:], np.arange(1, 7), atol=1e-4)
    with pytest.warns(UserWarning, match="last of the grid"):
        assert len(om.cv_path(X, y, family="gaussian", lam=LAMS).lam) == 3


def test_a_rare_class_is_spread_over_the_folds_or_refused():
    X, y = logit_case()[0], np.arange(200) < 10
    ids = om.cv_path(X, y, lam=LAMS, keep=True).fold_ids
    assert sorted(ids[y]) == list(range(10))
    assert set(np.bincount(ids)) == {20}
    assert_array_equal(ids, om.cv_path(X, np.where(y, "a", "b"), lam=LAMS, keep=True).fold_ids)
    assert (ids != om.cv_path(X, y, lam=LAMS, keep=True, seed=1).fold_ids).any()
    with pytest.raises(ValueError, match="too few rows for 11 stratified folds: only 10"):
        om.cv_path(X, y, folds=11)
    with pytest.raises(ValueError, match="leaves no rows with y = True"):
        om.cv_path(X, y, folds=np.arange(200) // 50)


def test_groups_splitters_and_dropped_rows():
    X, y = logit_case()
    data = pd.DataFrame(X, columns=list("abc")).assign(y=y, g=[f"g{i % 23}" for i in range(200)])
    data.loc[7, "a"] = np.nan
    options = {"lam": LAMS, "keep": True}
    cv = om.cv_path("y ~ .", data, groups="g", folds=4, missing="drop", **options)
    assert cv.path.names == ("(Intercept)", "a", "b", "c")
    assert data.iloc[cv.rows].assign(fold=cv.fold_ids).groupby("g").fold.nunique().max() == 1
    splitter = model_selection.StratifiedKFold(4)
    split = om.cv_path(X, y, folds=splitter, **options)
    assert_array_equal(split.mean, om.cv_path(X, y, folds=split.fold_ids, **options).mean)
    assert_array_equal(split.mean, om.cv_path(X, y, folds=splitter.split(X, y), **options).mean)
    ahead = om.cv_path(X, y, folds=model_selection.TimeSeriesSplit(3), **options).predictions
    assert np.isnan(ahead[:50]).all()
    assert_allclose(ahead[50:100], om.path(X[:50], y[:50], lam=LAMS).predict(X[50:100]), atol=1e-4)


def test_the_rules_and_a_grid_of_penalties(capsys):
    X, y = simulate("gaussian", 80, 30)
    cv = om.cv_path(X, y, family="gaussian", l1_ratio=[0, 1], relax=[0, 1], n_lam=20, progress=True)
    assert "Cross-validating" in capsys.readouterr().err
    assert [(c.l1_ratio, c.relax) for c in cv.candidates] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert cv.mean.min() == min(c.mean.min() for c in cv.candidates)
    assert_array_equal(cv.candidates[2].mean, om.cv_path(X, y, family="gaussian", n_lam=20).mean)
    best = cv.mean.argmin()
    assert cv.lam_1se == cv.lam[cv.mean <= cv.mean[best] + cv.se[best]].max()
    assert_array_equal(cv.model().coef, cv.path.at(cv.lam_1se).coef)
    copy = pickle.loads(pickle.dumps(cv))
    assert repr(copy) == repr(cv)
    assert not copy.mean.flags.writeable
    assert om.cv_path(X, y, family="gaussian", max_nonzero=3).path.n_nonzero.max() <= 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "folds must be from 2"),
        ({"folds": 2.5}, "folds must be a whole number"),
        ({"folds": [0, 1]}, "folds has 2 rows"),
        ({"folds": np.zeros(200)}, "at least 2"),
        ({"folds": [([0, 1], [1, 2])]}, "row 1 in both"),
        ({"folds": "loo", "metric": "auc", "lam": 0.1}, "every class"),
        ({"metric": "r3"}, "metric must be"),
        ({"metric": "auc", "family": "gaussian"}, "needs classes"),
        ({"l1_ratio": [0.5, 2]}, r"l1_ratio\[1\]"),
        ({"seed": -1}, "seed"),
        ({"keep": "yes"}, "keep"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        om.cv_path(*logit_case(), **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_missing_value_is_named_by_its_own_row(family):
    X, y = simulate(family, 400, 3)
    X[123, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 of X.*row 123"):
        om.cv_path(X, y, family=family)


@pytest.mark.parametrize("dtype", [">i2", "f4", "U3", "S3", "T", "O", "M8[D]"])
def test_fold_labels_of_any_type_are_numbered_as_they_appear(dtype):
    X = np.random.default_rng(0).normal(size=(30, 3))
    labels = np.tile([7, 0, 120], 10).astype(dtype)
    if dtype == "f4":
        labels[4] = -0.0
    curve = om.cv_path(X[:, 1:], X[:, 0], family="gaussian", folds=labels, keep=True)
    assert curve.fold_ids.tolist() == [0, 1, 2] * 10
