"""The examples of Polson and Sokolov's chapter on logistic regression, as R computes them."""

import numpy as np
import pytest
from cases import textbook_example, textbook_frame
from numpy.testing import assert_allclose
from scipy import special, stats

import oddsmith as om


def tennis_fit():
    data = textbook_frame("tennis.csv")
    return om.glm("Result ~ BPW.1 + BPW.2 - 1", data, missing="drop"), data


def check(fit, example, others):
    """Compare the fit's table and statistics, and `others`, with all that R has for them."""
    checks, table = textbook_example(example)["checks"], fit.table()
    keys = {"estimate": "estimate", "se": "se", "z": "statistic", "t": "statistic", "p": "p_value"}
    ours = {f"{name} {key}": table.row(name)[keys[key]] for name in table.names for key in keys}
    ours |= {"null deviance": fit.null_deviance, "residual deviance": fit.deviance}
    ours |= {"null df": fit.df_null, "residual df": fit.df_residual, "AIC": fit.aic}
    required = [f"{name} {key}" for name in table.names for key in ("estimate", "se")]
    for key in {*required, *others, *(ours.keys() & checks.keys())}:
        expected = checks[key].get("converged", checks[key]["value"])
        # A p-value of 1e-190 magnifies an error in z by z squared.
        tolerance = 1e-7 * (max(-2 * np.log(expected), 1) if key.endswith(" p") else 1)
        assert_allclose((ours | others)[key], expected, rtol=tolerance, err_msg=key)


def test_nba():
    fit = om.glm("favwin ~ spread - 1", textbook_frame("nba_spread.csv"))
    check(fit, "nba", {f"P(favwin | spread={x})": fit.predict_one({"spread": x}) for x in (4, 8)})


def test_tennis():
    fit, _ = tennis_fit()
    gain = fit.what_if({"BPW.1": 0, "BPW.2": 0}, {"BPW.1": 3}).difference
    ratio = fit.table().odds_ratio[0]
    check(fit, "tennis", {"odds ratio of BPW.1": ratio, "gain from three break points": gain})


def test_tennis_working_residuals():
    fit, data = tennis_fit()
    sizes = abs(fit.residuals(data, type="working"))
    men, women = (sizes[(sizes < 2) & (data.gender == gender)] for gender in "MW")
    expected = textbook_example("tennis_t_test")["checks"]["t"]["value"]
    assert_allclose(stats.ttest_ind(men, women, equal_var=False).statistic, expected, rtol=1e-7)


def test_default():
    data = textbook_frame("default.csv")
    fit = om.glm("default ~ balance", data)
    chance = fit.predict_one({"balance": 1000})
    check(fit, "default_balance", {"P(default | balance=1000)": chance})
    check(om.glm("default ~ balance + income + student", data), "default_full", {})


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_mortality(size):
    data = textbook_frame("la_mortality.csv")
    temp = data.tempr - data.tempr.mean()
    data = data.assign(trend=data.time, temp=temp, temp2=temp**2)
    fit = om.glm(data[["trend", "temp", "temp2", "part"][:size]], data.cmort, family="gaussian")
    others = {"SSE": fit.deviance, "MSE": fit.dispersion, "R2": fit.r_squared}
    others["AIC"] = np.log(fit.deviance / 508) + (508 + 2 * fit.rank) / 508
    check(fit, f"mortality_{size}", others)
    extra = textbook_example(f"mortality_{size}")["extra"]
    expected = [extra[key] for key in ("log_likelihood", "AIC_R", "BIC_R")]
    assert_allclose([fit.loglik, fit.aic, fit.bic], expected, rtol=1e-10)
    assert_allclose(fit.aicc / 508 - np.log(2 * np.pi), extra["AICc_textbook_scale"], rtol=1e-10)


@pytest.mark.parametrize("degree", range(1, 13))
def test_boston_leave_one_out_error(degree):
    data = textbook_frame("boston.csv")
    fit = om.glm(f"medv ~ poly(lstat, {degree}, raw=TRUE)", data, family="gaussian")
    error = np.mean((fit.residuals(data) / (1 - fit.leverage(data))) ** 2)
    assert_allclose(
        error, textbook_example("boston")["extra"]["leave_one_out_mse"][degree - 1], 1e-7
    )


def test_linkedin_trade_offs():
    model = om.Model.from_coefficients({"functions": 0.26, "years": 0.09, "(Intercept)": -3.6})
    years = textbook_example("linkedin")["checks"]["years worth one job function, 0.26/0.09"]
    row = {"functions": 2, "years": 15}
    gains = model.what_if(row, {"functions": 3, "years": 15 + years["value"]}).each
    assert_allclose(list(gains.values()), special.expit(-1.47) - special.expit(-1.73))
