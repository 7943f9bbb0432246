from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import irls
from scipy import sparse
from streaming.batches import Batches, assert_same_fit, make_frame

import oddsmith as om

FRAME = make_frame()
FAMILIES = ["binomial", "gaussian", "poisson", "multinomial"]
X, Y = FRAME[["a", "b", "c"]].to_numpy(), (FRAME.binomial == "yes").to_numpy()


def compare(formula, frame=FRAME, size=700, tolerance=1e-8, **options):
    source = Batches(frame, size=size)
    fit = om.glm(formula, source, **options)
    assert_same_fit(fit, om.glm(formula, frame, **options), tolerance)
    return fit, source.passes


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"intercept": False}])
def test_families(family, options):
    terms = "a + b * g + C(k) + flag" + " + time" * ("intercept" not in options)
    assert compare(f"{family} ~ {terms}", family=family, **options)[1] <= 8


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_offsets(family):
    compare(f"{family} ~ a + g", family=family, offset="o", weights="w")
    compare(f"{family} ~ offset(o / 2)", family=family)


def test_probit_and_positive():
    compare("binomial ~ a + g", link="probit", positive="no")


def test_counts_and_proportions():
    compare("cbind(wins, k - wins) ~ a + g", weights="w")
    compare("share ~ a + g", FRAME.sort_values("share"), weights="k")


def test_against_the_numpy_reference():
    fit, expected = om.glm(Batches(X, Y)), irls.fit(X, Y * 1.0)
    assert_allclose(fit.coef, np.ravel(expected.coef), atol=1e-10)
    assert_allclose(fit.se, np.ravel(expected.se), rtol=1e-7)


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_array, pd.DataFrame, np.int8])
def test_pairs(convert):
    data = convert(X * (X > 0) * 3)
    assert_same_fit(om.glm(Batches(data, Y)), om.glm(data, Y))


@pytest.mark.parametrize("family", FAMILIES)
def test_rows_sorted_by_the_response(family):
    compare(f"{family} ~ a + g", FRAME.sort_values(family), family=family)


@pytest.mark.parametrize(
    "terms",
    [
        "poly(a, 4) + scale(b) + poly(time, 3)",
        "poly(k, 2):g + scale(c, center = FALSE) + scale(a, 1, TRUE)",
        "poly(exp(scale(a)), 2) + I(scale(b) > 1)",
        "C(g, ref = 'r') + I(g == 'p'):a + factor(k * 2)",
    ],
)
def test_constants_and_levels_come_from_all_batches(terms):
    formula, frame = f"binomial ~ {terms}", FRAME.sort_values("k")
    fit = compare(formula, frame)[0]
    assert_allclose(fit.predict(FRAME), om.glm(formula, frame).predict(FRAME), atol=1e-9)


def test_a_level_in_a_single_row():
    frame = FRAME.assign(g=FRAME.g.where(FRAME.index != 3333, "a"))
    assert "gp" in compare("gaussian ~ a + g", frame, family="gaussian")[0].names


def test_declared_order_and_unused_levels():
    frame = FRAME.astype({"g": pd.CategoricalDtype(list("szqrp"))})
    assert compare("binomial ~ g", frame)[0].names[1:] == ("gq", "gr", "gp")


def test_dot_and_column_order():
    frame = FRAME[["binomial", "a", "g", "k", "w"]]

    def source():
        yield frame[:1000]
        yield frame[1000:].iloc[:, ::-1]

    formula = "binomial ~ . - k"
    assert_same_fit(om.glm(formula, source, weights="w"), om.glm(formula, frame, weights="w"))


def test_truth_values_that_are_missing_in_the_first_batch_only():
    frame = FRAME.assign(t=(FRAME["a"] > 0).astype("boolean"))
    frame.loc[3, "t"] = None
    for formula in "binomial ~ t", "t ~ g":
        fit = om.glm(formula, Batches(frame), missing="drop")
        assert_same_fit(fit, om.glm(formula, frame, missing="drop"))


def test_batches_that_are_empty_missing_or_weightless():
    frame = FRAME.copy()
    frame.loc[:699, "a"] = frame.loc[2000, "g"] = None
    frame.loc[700:1399, ["w", "binomial"]] = 0, "unknown"

    def source():
        yield frame[:0]
        yield from Batches(frame)()

    options = {"weights": "w", "missing": "drop"}
    formula = "binomial ~ a + g"
    assert_same_fit(om.glm(formula, source, **options), om.glm(formula, frame, **options))


@pytest.mark.parametrize("family", FAMILIES)
def test_aliasing(family):
    frame = FRAME.assign(d=FRAME.a + FRAME.b, h=FRAME.g.isin(["p", "q"]), one=7.1, zero=0)
    frame = frame[(frame.g != "q") | (frame.k != 2)].assign(later=lambda f: f.time + 60)
    terms = "a + b + d + one + zero + g * C(k) + h + time + later"
    fit, passes = compare(f"{family} ~ {terms}", frame, family=family)
    assert fit.aliased == ("d", "one", "zero", "hTRUE", "later", "gq:C(k)2")
    assert passes <= 11


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_ill_conditioning(family):
    frame = FRAME.assign(near=FRAME.a + 1e-6 * FRAME.c, year=2000 + 5 * FRAME.b)
    compare(f"{family} ~ a + near + poly(year, 3, raw = TRUE)", frame, 700, 1e-6, family=family)


@pytest.mark.parametrize("family", ["binomial", "poisson", "multinomial"])
def test_a_separated_level(family):
    frame = FRAME.copy()
    frame.loc[frame.index[frame[family] == frame[family].min()][:5], "g"] = "t"
    formula = f"{family} ~ a + g"
    with pytest.warns(om.SeparationWarning, match="gt"):
        fit = compare(formula, frame, family=family)[0]
        assert_allclose(fit.predict(frame), om.glm(formula, frame, family=family).predict(frame))


def test_complete_separation():
    frame = FRAME[FRAME.a.abs() > 0.1].assign(y=lambda f: f.a > 0)
    with pytest.warns(om.SeparationWarning):
        fit = om.glm("y ~ a", Batches(frame))
    assert fit.separated == ("(Intercept)", "a")
    assert (fit.predict(frame) == frame.y).all()


def test_an_outlier_is_not_separation():
    frame = FRAME.assign(a=FRAME.a.where(FRAME.index != FRAME.binomial.eq("yes").idxmax(), 1e9))
    compare("binomial ~ a + b", frame)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("cov", ["model", "HC1", "HC3"])
@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_sandwiches(family, cov, kind):
    compare(
        f"{family} ~ a + time", size=1500, family=family, cov=cov, weights="w", weight_kind=kind
    )


def test_an_exact_gaussian_fit():
    fit = om.glm(Batches(X, 2 + X @ [1.0, 0, -3]), family="gaussian")
    assert_allclose(fit.coef, [2, 1, 0, -3], atol=1e-13)


def test_least_squares_need_one_pass_after_the_survey():
    assert compare("gaussian ~ a + b + g + time", family="gaussian")[1] == 2


def test_threads_do_not_matter():
    one, two = (om.glm(Batches(X, Y), n_threads=count) for count in (1, 2))
    assert (one.coef == two.coef).all() and (one.se == two.se).all()


@settings(max_examples=15)
@given(st.lists(st.integers(0, 300), max_size=6), st.integers(0, 9))
def test_any_cuts_give_the_same_fit(cuts, seed):
    frame, edges = make_frame(300, seed), [0, *sorted(cuts), 300]
    formula = "binomial ~ poly(a, 2) + g + time"
    fit = om.glm(formula, lambda: (frame[i:j] for i, j in pairwise(edges)))
    assert_same_fit(fit, om.glm(formula, frame))


@pytest.mark.parametrize("method", ["lr_test", "residuals", "leverage", "marginal_effects"])
def test_methods_that_read_the_rows_refuse_batches(method):
    frames, pairs = Batches(FRAME, size=700), lambda: iter([(X, Y)])
    for fit, source in (om.glm("binomial ~ a", frames), frames), (om.glm(pairs), pairs):
        with pytest.raises(TypeError, match="needs the rows in memory"):
            getattr(fit, method)(source)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"intercept": False},
        {"missing": "drop"},
    ],
)
def test_least_squares_on_plain_columns_takes_one_pass(options):
    assert compare("gaussian ~ a + b + c", tolerance=1e-10, family="gaussian", **options)[1] == 1


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(c=FRAME.a + 1e-4 * FRAME.c),
        FRAME.assign(c=FRAME.a),
        FRAME.assign(c=FRAME.c + 1e9),
        FRAME.assign(c=1.0),
        FRAME.assign(gaussian=FRAME.a + 1e-6 * FRAME.gaussian),
    ],
)
def test_least_squares_reads_again_for_lost_digits(frame):
    assert compare("gaussian ~ a + b + c", frame, family="gaussian")[1] > 1


def test_least_squares_on_batches_whose_columns_come_in_other_orders():
    frame = FRAME[["gaussian", "a", "b", "c"]]
    fit = om.glm(
        "gaussian ~ .", lambda: [frame[:900], frame[900:].iloc[:, ::-1]], family="gaussian"
    )
    assert_same_fit(fit, om.glm("gaussian ~ .", frame, family="gaussian"), 1e-8)


@pytest.mark.parametrize("fit", [om.glm, om.path])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_least_squares_refuses_what_is_not_finite(fit, value):
    spoilt, y = X.copy(), FRAME.gaussian.to_numpy()
    spoilt[905, 1] = value
    with pytest.raises(ValueError, match="row 5 of batch 1"):
        fit(lambda: [(spoilt[:900], y[:900]), (spoilt[900:], y[900:])], family="gaussian")


@pytest.mark.parametrize("fit", [om.glm, partial(om.elastic_net, lam=0.01)])
@pytest.mark.parametrize("first", [FRAME[:0], FRAME[:9].assign(w=0), FRAME[:1].assign(w=1)])
@pytest.mark.parametrize("terms", ["a + b", "a + time"])
def test_least_squares_after_a_first_batch_that_says_little(fit, first, terms):
    formula, options = f"gaussian ~ {terms}", {"family": "gaussian", "weights": "w"}
    found = fit(formula, lambda: [first, FRAME[:900], FRAME[900:]], **options)
    assert_allclose(found.coef, fit(formula, pd.concat([first, FRAME]), **options).coef, 1e-8)


def test_least_squares_refuses_a_batch_with_another_column():
    frame = FRAME[["gaussian", "a", "b"]]
    with pytest.raises(ValueError, match="only one of them has column 'c'"):
        om.glm("gaussian ~ .", lambda: [frame, frame.assign(c=FRAME.c)], family="gaussian")
