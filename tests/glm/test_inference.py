"""Inference against its definitions, for every family and storage."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import MODELS, STORAGES, logit_case, model_id, simulate
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats

import oddsmith as om

each_model = pytest.mark.parametrize("model", MODELS, ids=model_id)
RESIDUALS = ("deviance", "pearson", "response", "working")
COVARIANCES = [{"cov": f"HC{k}"} for k in range(4)] + [
    {"cov": kind, "cluster": "id"} for kind in ("HC0", "HC1")
]


def mixed(model, n_rows=240):
    X, y = simulate(model["family"], n_rows, 2, filled=1)
    rows = np.arange(n_rows)
    columns = {"a": X[:, 0], "b": np.exp(X[:, 1] / 3), "g": np.array(list("pqr"))[rows % 3]}
    return pd.DataFrame(columns | {"y": y, "w": 1 + rows % 4, "id": rows % 23})


def separated(*args, **options):
    with pytest.warns(om.SeparationWarning):
        return om.glm(*args, **options)


def with_separating_dummy():
    X, y = logit_case()
    return np.column_stack([X, y & (y.cumsum() <= 5)]), y


@pytest.mark.parametrize(
    ("cov", "se"), [("model", 0.171098), ("HC0", 0.169019), ("HC1", 0.170735), ("HC3", 0.172650)]
)
def test_the_intercepts_standard_error(cov, se):
    assert om.glm(*logit_case(), cov=cov).se[0] == pytest.approx(se, abs=5e-7)


@each_model
def test_frequency_weights_are_copies_in_every_sandwich(model):
    data = mixed(model).assign(w=lambda d: d.w - 1)
    copies = data.loc[data.index.repeat(data.w)]
    for options in COVARIANCES:
        weighted = om.glm("y ~ a * g", data, weights="w", **model, **options)
        assert_allclose(
            weighted.cov, om.glm("y ~ a * g", copies, **model, **options).cov, atol=1e-8
        )


@each_model
def test_the_scale_of_sampling_weights_changes_nothing(model):
    data = mixed(model)
    one, other = (
        om.glm("y ~ a + g", data, weights=data.w * scale, weight_kind="sampling", **model)
        for scale in (1e-6, 1e9)
    )
    assert_allclose(one.table().p_value, other.table().p_value, rtol=1e-6)
    assert (one.n_obs, one.aic) == (240, pytest.approx(other.aic))
    assert_allclose(one.residuals(data, weights=data.w), other.residuals(data, weights=data.w))


@pytest.mark.parametrize("storage", STORAGES)
def test_every_storage_gives_the_same_inference(storage):
    X, y = simulate("binomial", 400, 6, filled=0.1)
    X[:, 0] = np.round(X[:, 0] * 64) + 2**20
    stored, cluster = STORAGES[storage](X), np.arange(400) % 30
    for options in {"cov": "HC3"}, {"cluster": cluster}:
        expected = om.glm(X - np.eye(6)[0] * 2**20, y, **options).se[1:]
        assert_allclose(om.glm(stored, y, **options).se[1:], expected, rtol=1e-7)
    fit = om.glm(X, y)
    assert_allclose(fit.cooks_distance(stored, y), fit.cooks_distance(X, y), rtol=1e-6)
    assert_allclose(fit.marginal_effects(stored).se, fit.marginal_effects(X).se, rtol=1e-7)


@pytest.mark.parametrize("options", COVARIANCES, ids=str)
def test_multinomial_sandwiches(options):
    data = mixed({"family": "multinomial"})
    fit = om.glm("y ~ a + b", data, family="multinomial", **options)
    p = fit.predict(data)[:, 1:]
    rows = [np.kron(np.eye(2), x) for x in np.column_stack([np.ones(240), data.a, data.b])]
    curvatures = [np.diag(q) - np.outer(q, q) for q in p]
    bread = np.linalg.inv(sum(x.T @ w @ x for x, w in zip(rows, curvatures, strict=True)))
    scores, traces = [], []
    for x, w, r in zip(rows, curvatures, np.eye(3)[data.y][:, 1:] - p, strict=True):
        values, axes = np.linalg.eig(np.eye(2) - w @ x @ bread @ x.T)
        power = {"HC2": 0.5, "HC3": 1}.get(options["cov"], 0)
        scores.append(x.T @ axes @ (np.linalg.solve(axes, r) / values**power))
        traces.append(2 - values.sum())
    scores, scale = np.array(scores), 240 / 234 if options["cov"] == "HC1" else 1
    if "cluster" in options:
        scores = pd.DataFrame(scores).groupby(data.id).sum().to_numpy()
        scale = 23 / 22 * (239 / 234 if options["cov"] == "HC1" else 1)
    assert_allclose(fit.cov, scale * bread @ scores.T @ scores @ bread, rtol=1e-6)
    assert_allclose(fit.leverage(data), traces, rtol=1e-6)


def test_two_classes_equal_the_binomial():
    X, y = logit_case()
    one, two = om.glm(X, y), om.glm(X, y, family="multinomial")
    assert_allclose(two.cooks_distance(X, y), one.cooks_distance(X, y), rtol=1e-6)
    assert_allclose(two.residuals(X, y), abs(one.residuals(X, y)))
    assert_allclose(two.residuals(X, y, type="working")[:, 0], one.residuals(X, y, type="working"))
    assert_allclose(two.predict_interval(X).low[:, 1], one.predict_interval(X).low, rtol=1e-6)
    profiles = [fit.table(X, y, interval="profile") for fit in (one, two)]
    assert_allclose(profiles[0].low, profiles[1].low, rtol=1e-7)


@each_model
def test_residuals_add_up(model):
    data = mixed(model)
    fit = om.glm("y ~ a * g", data, weights="w", **model)
    assert (fit.residuals(data) ** 2).sum() == pytest.approx(fit.deviance)
    assert fit.leverage(data).sum() == pytest.approx(fit.rank)
    for kind in RESIDUALS:
        backwards = fit.residuals(pl.from_pandas(data[::-1].iloc[:, ::-1]), type=kind)
        assert_allclose(backwards[::-1], fit.residuals(data, type=kind))


def test_an_ill_conditioned_fit_keeps_its_digits():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, 400)
    data = {"x": x, "y": np.sin(3 * x) + rng.logistic(size=400) > 0, "id": np.arange(400) % 40}
    formulas = "y ~ poly(x, 9, raw=TRUE)", "y ~ poly(x, 9)"
    for options in {"cov": "HC3"}, {"cluster": "id"}, {}:
        raw, tidy = fits = [om.glm(formula, data, **options) for formula in formulas]
        assert_allclose(*(fit.wald_test().statistic for fit in fits), rtol=1e-5)
        assert_allclose(*(fit.predict_interval(data).se for fit in fits), rtol=1e-5)
    assert_allclose(raw.leverage(data), tidy.leverage(data), rtol=1e-5)
    assert_allclose(raw.residuals(data), tidy.residuals(data), rtol=1e-5)
    tables = [fit.table(data, interval="profile") for fit in fits]
    assert_allclose(*(table.high[-1] / table.se[-1] for table in tables), rtol=1e-5)


def test_an_aliased_column_changes_nothing_else():
    X, y = logit_case()
    wide = np.column_stack([X, X[:, 0] + X[:, 1]])
    fit, plain = om.glm(wide, y), om.glm(X, y)
    assert_allclose(om.glm(wide, y, cov="HC1").se, [*om.glm(X, y, cov="HC1").se, np.nan])
    low = plain.table(X, y, interval="profile").low
    assert_allclose(fit.table(wide, y, interval="profile").low, [*low, np.nan])
    assert_allclose(fit.marginal_effects(wide).se, [*plain.marginal_effects(X).se, np.nan])
    assert list(fit.lr_test(wide, y).df) == [0, 0, 1, 0]
    assert list(fit.wald_test().df) == [1, 1, 1, 0]
    assert "Aliased" in repr(fit.summary())


def test_inference_under_separation():
    X, y = with_separating_dummy()
    fit, rest = separated(X, y), X[:, 3] == 0
    plain = om.glm(X[rest, :3], y[rest])
    robust = om.glm(X[rest, :3], y[rest], cov="HC3").se
    assert_allclose(separated(X, y, cov="HC3").se, [*robust, np.inf], rtol=1e-6)
    assert_allclose(fit.leverage(X, y)[rest], plain.leverage(X[rest, :3], y[rest]), rtol=1e-6)
    assert not fit.residuals(X, y)[~rest].any()
    assert np.isnan(fit.predict_interval(X).low).tolist() == (~rest).tolist()
    assert np.isnan(fit.wald_test("x3").p_value[0])
    table = fit.table(X, y, interval="profile")
    assert_allclose(table.low[:4], plain.table(X[rest, :3], y[rest], interval="profile").low)
    at_limit = om.glm(X[:, :3], y, offset=table.low[4] * X[:, 3])
    assert at_limit.deviance - fit.deviance == pytest.approx(stats.chi2.ppf(0.95, 1))
    assert table.high[4] == np.inf
    assert table.p_value[4] == pytest.approx(fit.lr_test(X, y, terms="x3").p_value[0])
    assert "Separated" in repr(fit.summary())


def test_limits_under_complete_separation():
    x, y = np.arange(1.0, 9), np.arange(8) // 4
    table = separated(x, y).table(x, y, interval="profile")
    assert (table.low[0], table.high[1]) == (-np.inf, np.inf)
    deviances = [
        om.glm(x, y, intercept=False, offset=np.full(8, table.high[0])).deviance,
        om.glm("y ~ offset(o)", {"y": y, "o": table.low[1] * x}).deviance,
    ]
    assert_allclose(deviances, stats.chi2.ppf(0.95, 1), rtol=1e-7)
    # Either of two separating columns can take any value while the other does the work.
    X = np.column_stack([x, y])
    table = separated(X, y).table(X, y, interval="profile", terms="x0")
    assert (table.low[0], table.high[0]) == (-np.inf, np.inf)


def test_a_multinomial_profile():
    X, y = simulate("multinomial", 80, 2)
    fit = om.glm(X, y, family="multinomial")
    design = np.column_stack([np.ones(80), X])

    def deviance(free, held):
        eta = design @ np.r_[0, 0, 0, np.insert(free, 4, held)].reshape(3, 3).T
        return -2 * special.log_softmax(eta, axis=1)[np.arange(80), y].sum()

    row = fit.table(X, y, interval="profile").row("2:x0")
    for limit in row["low"], row["high"]:
        least = optimize.minimize(deviance, np.zeros(5), (limit,)).fun
        assert least - fit.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-6)


@each_model
def test_tests_of_terms_and_of_nested_fits(model):
    data = mixed(model)
    large, small = om.glm("y ~ a + b + g", data, **model), om.glm("y ~ a", data, **model)
    assert_allclose(large.lr_test(data, terms=["g", "b"]).p_value, small.compare(large).p_value)
    chosen = np.arange(large.coef.size) % 5 >= 3
    coef = large.coef.T.ravel()[chosen]
    statistic = coef @ np.linalg.solve(large.cov[np.ix_(chosen, chosen)], coef)
    statistic /= 2 if model["family"] == "gaussian" else 1
    assert large.wald_test().row("g")["statistic"] == pytest.approx(statistic)
    assert large.lr_test(data, terms=large.names).df == large.rank


def test_tests_that_would_mislead_are_refused():
    data = mixed(MODELS[0])
    fit = om.glm("y ~ a + g", data)
    for other, message in [
        (om.glm("y ~ b", data), "nested"),
        (om.glm("y ~ a", data[1:]), "different data"),
        (om.glm("y ~ a", data, link="probit"), "link"),
        (om.glm("y ~ a", data, cov="HC0"), "wald_test"),
        (om.glm("y ~ a", data, firth=True), "penalties"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.compare(other)
    with pytest.raises(ValueError, match="trusts the likelihood"):
        om.glm("y ~ a", data, cluster="id").table(data, interval="profile")
    few = om.glm("y ~ a + g", data, cluster=data.id % 2)
    assert np.isnan(few.wald_test().p_value).tolist() == [False, True]


@each_model
@pytest.mark.parametrize(
    "formula", ["y ~ a + b + g", "y ~ poly(a, 2):g + g + log(b):a + I(abs(a + 9) / b)"]
)
def test_marginal_effects_equal_differences_of_predictions(model, formula):
    data = mixed(model)
    formula += " + offset(sqrt(b))" * (model["family"] == "poisson")
    fit = om.glm(formula, data, weights="w", **model)

    def effects(coef):
        moved = om.Model(coef.reshape(fit.coef.T.shape).T, fit.recipe, fit._family)

        def mean(**changes):
            return np.average(moved.predict(columns | changes), axis=0, weights=data.w)

        slopes = [(mean(**{v: columns[v] + 1e-4}) - mean(**{v: columns[v] - 1e-4})) for v in "ab"]
        contrasts = [mean(g=level) - mean(g="p") for level in "qr"]
        return np.array([*np.divide(slopes, 2e-4), *contrasts]).T.ravel()

    columns = {name: data[name].to_numpy() for name in "abg"}
    coef, table = fit.coef.T.ravel(), fit.marginal_effects(data, variables=list("abg"))
    assert_allclose(table.estimate, effects(coef), rtol=1e-5, atol=1e-8)
    steps = 1e-4 * np.eye(len(coef))
    jacobian = np.array([effects(coef + step) - effects(coef - step) for step in steps]).T / 2e-4
    assert_allclose(table.se, np.sqrt(np.diag(jacobian @ fit.cov @ jacobian.T)), rtol=1e-4)


@each_model
def test_levels_in_batches_equal_levels_one_at_a_time(model):
    X, y = simulate(model["family"], 9001, 2)
    data = {"a": X[:, 0], "b": X[:, 1], "g": np.arange(9001) % 31, "y": y, "one": np.ones(9001)}
    # An interaction with a constant is the same model, but is not seen to move every row alike.
    plain, crossed = (
        om.glm(f"y ~ 0 + {term} + a + b", data, **model).marginal_effects(data, variables="g")
        for term in ("factor(g)", "factor(g):one")
    )
    assert_allclose([plain.estimate, plain.se], [crossed.estimate, crossed.se], atol=1e-9)


@pytest.mark.parametrize("storage", STORAGES)
def test_intervals_and_leverage_of_many_rows(storage):
    X, y = simulate("poisson", 5003, 29, filled=0.05)
    X[:, 7] = np.arange(5003) % 5
    stored = STORAGES[storage](X)
    fit = om.glm(stored, y, family="poisson")
    design = np.column_stack([np.ones(5003), X.astype(stored.dtype)])
    variance = np.vecdot(design @ fit.cov, design)
    found = fit.predict_interval(stored, "link", n_threads=3)
    assert_allclose(found.se**2, variance, rtol=1e-11)
    assert (found.se == fit.predict_interval(stored, "link", n_threads=1).se).all()
    assert_allclose(fit.leverage(stored, y), variance * fit.predict(stored), rtol=1e-10)


def test_marginal_effects_that_are_limits_or_undefined():
    X, y = with_separating_dummy()
    data = {"a": X[:, 0], "b": X[:, 1], "flag": X[:, 3] > 0, "y": y}
    fit = separated("y ~ a + I(b > 0) + flag", data)
    table = fit.marginal_effects(data)
    assert np.isnan(table.se).tolist() == [False, True, True]
    assert table.estimate[2] == pytest.approx(1 - fit.predict(data | {"flag": False}).mean())
    data["a"] = np.r_[0, abs(X[1:, 0])]
    with pytest.raises(ValueError, match=r"derivative of sqrt\(a\) is inf in row 0"):
        om.glm("y ~ sqrt(a)", data).marginal_effects(data)


def test_r_squared():
    X, y = logit_case()
    fit, null = om.glm(X, y), om.glm("y ~ 1", {"y": y})
    assert fit.r_squared == pytest.approx(1 - fit.loglik / null.loglik)
    assert fit.pseudo_r_squared() == pytest.approx(fit.r_squared)
    cox_snell = 1 - np.exp((null.loglik - fit.loglik) / 100)
    assert fit.pseudo_r_squared("cox_snell") == pytest.approx(cox_snell)
    ceiling = 1 - np.exp(null.loglik / 100)
    assert fit.pseudo_r_squared("nagelkerke") == pytest.approx(cox_snell / ceiling)


@pytest.mark.parametrize("method", ["residuals", "leverage", "lr_test"])
def test_other_data_is_noticed(method):
    X, y = logit_case()
    call = getattr(om.glm(X, y), method)
    for other in (X[1:], y[1:]), (X, ~y), (X[:, ::-1], y), (2 * X, y), (X, np.roll(y, 1)):
        with pytest.raises(ValueError, match="not the data that was fitted"):
            call(*other)
    with pytest.raises(ValueError, match="pass y too"):
        call(X)
    with pytest.raises(ValueError, match="pass weights= too"):
        getattr(om.glm(X, y, weights=1 + y), method)(X, y)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_dropped_rows_keep_their_places(store):
    X, y = logit_case()
    X[3, 1] = np.nan
    fit = om.glm(store(X), y, missing="drop")
    complete = fit.residuals(store(np.delete(X, 3, 0)), np.delete(y, 3))
    assert_array_equal(fit.residuals(store(X), y), np.insert(complete, 3, np.nan))
    assert np.isfinite(fit.marginal_effects(store(X)).se).all()
    assert "missing values: 1." in repr(fit.summary())


def test_proportions_with_trials_equal_counts():
    data = pd.DataFrame({"x": [0, 1, 2, 3, 4.0], "k": [0, 3, 4, 8, 9], "n": [9, 10, 8, 11, 9]})
    one = om.glm("cbind(k, n - k) ~ x", data, cov="HC3")
    other = om.glm("I(k / n) ~ x", data, weights="n", cov="HC3")
    assert_allclose(one.se, other.se)
    assert_allclose(one.cooks_distance(data), other.cooks_distance(data))
    assert_allclose(one.residuals(data), other.residuals(data))


def test_gaussian_weights_that_leave_no_degrees_of_freedom():
    X, y = simulate("gaussian", 50, 2)
    fit = om.glm(X, y, family="gaussian", weights=np.full(50, 0.02))
    assert_allclose(fit.coef, om.glm(X, y, family="gaussian").coef)
    for use in lambda: fit.se, fit.summary, fit.table:
        with pytest.raises(ValueError, match="weight_kind='sampling'"):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cov": "robust"}, "cov must be"),
        ({"weight_kind": "survey"}, "weight_kind must be"),
        ({"cluster": np.zeros(200)}, "only one cluster"),
        ({"cluster": np.arange(199)}, "cluster has 199 rows"),
        ({"cluster": [*range(199), None]}, "cluster has a missing value .* row 199"),
        ({"cluster": np.arange(200), "cov": "HC3"}, "with cluster"),
        ({"weights": np.r_[1, -1, np.ones(198)]}, "weights must not be negative.* row 1"),
        ({"weights": np.r_[1, 1, np.nan, np.ones(197)]}, "weights has a missing value.* row 2"),
        ({"y": np.ones(200)}, "only one class"),
        ({"X": np.empty((0, 3)), "y": []}, "no rows"),
        ({"X": pd.DataFrame(logit_case()[0])[::-1], "y": pd.Series(logit_case()[1])}, "indexes"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        om.glm(**dict(zip("Xy", logit_case(), strict=True)) | options)


def test_a_row_of_leverage_one():
    X, y = simulate("gaussian", 30, 2)
    X[:, 1] = np.arange(30) == 7
    with pytest.raises(ValueError, match="row 7 has leverage 1"):
        om.glm(X, y, family="gaussian", cov="HC3")
    distances = om.glm(X, y, family="gaussian").cooks_distance(X, y)
    assert np.flatnonzero(np.isnan(distances)).tolist() == [7]


@each_model
def test_tables_print_convert_and_pickle(model):
    data = mixed(model).rename(columns={"a": "<a>"})
    fit = om.glm(data[["<a>", "g"]], data.y, cluster=data.id.astype(str), **model)
    assert "23 clusters" in repr(fit.summary())
    assert "<a>" not in fit.summary()._repr_html_() + fit.table()._repr_html_()
    for table in (
        fit.table(),
        fit.wald_test(),
        fit.predict_interval(data),
        fit.marginal_effects(data),
    ):
        copy = pickle.loads(pickle.dumps(table))
        assert repr(copy) == repr(table)
        assert not copy[copy.columns[0]].flags.writeable
        assert {len(table.to_frame(kind)) for kind in ("pandas", "polars", "pyarrow")} == {
            len(table)
        }
