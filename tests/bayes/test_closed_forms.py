"""The conjugate linear model and model evidence."""

import pickle

import mpmath
import numpy as np
import pytest
from scipy import sparse, stats
from scipy.optimize import brentq
from scipy.special import betaln, expit, logsumexp, ndtr

import oddsmith as om

# Radelet (1981): the defendant's and the victim's race, and whether the sentence was death.
CASES = {
    "m": [0, 0, 0, 0, 1, 1, 1, 1],
    "v": [0, 0, 1, 1, 0, 0, 1, 1],
    "d": [0, 1, 0, 1, 0, 1, 0, 1],
    "n": [132, 19, 9, 0, 52, 11, 97, 6],
}
rng = np.random.default_rng(0)
X, Y, NEW = rng.standard_normal((7, 3)), rng.standard_normal(7), rng.standard_normal((2, 3))
MEAN, COV = rng.standard_normal(4), np.cov(rng.standard_normal((4, 9)))


def test_two_points():
    options = {"sigma": 1, "intercept": False}
    found = om.bayes_linear([[1], [2]], [1, 2], prior_cov=1, **options)
    np.testing.assert_allclose([found.coef[0], found.cov[0, 0]], [5 / 6, 1 / 6], rtol=1e-14)
    wider = om.bayes_linear([[1], [2]], [1, 2], prior_cov=4, **options)
    assert wider.coef[0] == pytest.approx(20 / 21)


@pytest.mark.parametrize("n", [7, 2])
@pytest.mark.parametrize("cov", [COV, np.diag([2.0, 0, 1, 3]), np.outer(MEAN, MEAN)])
def test_known_noise_against_conditioning_the_joint_normal(n, cov):
    design, new = np.c_[np.ones(n), X[:n]], np.c_[np.ones(2), NEW]
    marginal = design @ cov @ design.T + 0.49 * np.eye(n)
    gain = np.linalg.solve(marginal, design @ cov).T
    mean, spread = MEAN + gain @ (Y[:n] - design @ MEAN), cov - gain @ design @ cov
    found = om.bayes_linear(X[:n], Y[:n], prior_mean=MEAN, prior_cov=cov, sigma=0.7)
    np.testing.assert_allclose(found.coef, mean, atol=1e-7)
    np.testing.assert_allclose(found.cov, spread, atol=1e-12)
    density = stats.multivariate_normal(design @ MEAN, marginal)
    assert found.log_evidence == pytest.approx(density.logpdf(Y[:n]))
    outcome = stats.norm(new @ mean, np.sqrt(np.diag(new @ spread @ new.T) + 0.49))
    np.testing.assert_allclose(found.predictive(NEW).interval(0.9).T, outcome.interval(0.9))


def test_unknown_noise_against_the_multivariate_t():
    options = {"prior_mean": MEAN, "prior_cov": COV, "noise_prior": (3, 2)}
    design, found = np.c_[np.ones(7), X], om.bayes_linear(X, Y, **options)
    shape = 2 / 3 * (design @ COV @ design.T + np.eye(7))
    density = stats.multivariate_t(design @ MEAN, shape, df=6)
    assert found.log_evidence == pytest.approx(density.logpdf(Y))
    earlier = om.bayes_linear(X[:6], Y[:6], **options)
    mean, scale, df = earlier.predictive(X[6:])
    step = stats.t(df, mean, scale).logpdf(Y[6])
    assert found.log_evidence == pytest.approx(earlier.log_evidence + step[0])
    mean, scale, df = found.predictive(np.zeros((1, 3)), "response")
    assert found.sd[0] == pytest.approx(stats.t(df, mean, scale).std()[0])


def test_weights_are_copies_across_blocks_of_rows():
    weights, options = 1500 * (np.arange(7) % 3), {"prior_cov": [1, 2, 3, 4], "noise_prior": (1, 1)}
    weighted = om.bayes_linear(
        sparse.csr_array(X), Y + 1, weights=weights, offset=np.ones(7), **options
    )
    copies = om.bayes_linear(X.repeat(weights, axis=0), Y.repeat(weights), **options)
    np.testing.assert_allclose(weighted.interval(), copies.interval(), atol=1e-9)
    assert weighted.log_evidence == pytest.approx(copies.log_evidence)
    assert repr(pickle.loads(pickle.dumps(copies))) == repr(copies)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": None}, "either sigma"),
        ({"prior_cov": np.eye(3)}, "4 coefficients"),
        ({"prior_cov": [1, 1, -1, 1]}, "negative variance in place 2"),
        ({"prior_cov": 2 - np.eye(4)}, "positive semi-definite"),
        ({"prior_cov": np.tri(4)}, "symmetric"),
        ({"prior_mean": np.nan}, "prior_mean must be finite"),
        ({"X": np.where(X[5, 1] == X, np.inf, X)}, "row 5"),
    ],
)
def test_bad_conjugate_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        om.bayes_linear(**{"X": X, "y": Y, "prior_cov": 1, "sigma": 1} | options)


def test_death_penalty_models():
    terms = ["1", "v", "m", "m + v"]
    models = {each: om.beta_binomial_evidence(f"d ~ {each}", CASES, weights="n") for each in terms}
    evidence = np.array([each.evidence for each in models.values()])
    assert [float(f"{each * 1e51:.2g}") for each in evidence] == [2.8, 4.7, 0.27, 0.18]
    found = om.model_probabilities(models)
    np.testing.assert_allclose(found.probability, evidence / evidence.sum())
    assert found.best == "v" and found["m"] == found.probability[2]
    tilted = om.model_probabilities(models, prior={"m": 0, "m + v": 0, "v": 1, "1": 3})
    assert tilted["1"] == pytest.approx(3 * evidence[0] / (3 * evidence[0] + evidence[1]))
    labelled = CASES | {"m": ["ab"[each] for each in CASES["m"]]}
    same = om.beta_binomial_evidence("d ~ m * v", labelled, weights="n")
    assert same.log_evidence == pytest.approx(models["m + v"].log_evidence)


def test_grouped_counts_follow_the_beta_binomial_distribution():
    table = {"g": ["a", "b", "c"], "yes": [3, 0, 7], "no": [5, 4, 1]}
    found = om.beta_binomial_evidence("cbind(yes, no) ~ g", table, prior=(2, 0.5))
    exact = stats.betabinom([8, 4, 8], 2, 0.5).logpmf([3, 0, 7]).sum()
    assert found.log_evidence == pytest.approx(exact)


@pytest.mark.parametrize("link", ["logit", "probit", "log"])
@pytest.mark.parametrize("intercept", [True, False])
def test_laplace_approaches_the_integral(link, intercept):
    rng, x = np.random.default_rng(1), np.tile([3.0, 5.0, 9.0], 200)
    mean = {"logit": expit, "probit": ndtr, "log": np.exp}[link]
    law, family = (stats.poisson, "poisson") if link == "log" else (stats.bernoulli, "binomial")
    y = law.rvs(mean(0.1 * x), random_state=rng)
    z = (x - intercept * x.mean()) / x.std()
    levels = np.linspace(-1, 2, 301) if intercept else np.zeros(1)
    level, slope = np.meshgrid(levels, np.linspace(-0.5, 1, 601))
    density = stats.norm(0, 0.8).logpdf(slope) + np.log(0.0025)
    density += intercept * (stats.norm(0, 10).logpdf(level) + np.log(0.01))
    for (column, value), count in zip(
        *np.unique(np.c_[z, y], axis=0, return_counts=True), strict=True
    ):
        density += count * law.logpmf(value, mean(level + slope * column))
    options = {"family": family, "link": link, "prior_sd": 0.8, "intercept": intercept}
    found = om.laplace_evidence(x[:, None], y, **options)
    assert found.log_evidence == pytest.approx(logsumexp(density), abs=0.01)


def test_bad_comparisons_are_refused():
    whole, part = (om.laplace_evidence(X[:n], np.arange(n) % 2) for n in (7, 6))
    with pytest.raises(ValueError, match="same rows"):
        om.model_probabilities([whole, part])
    with pytest.raises(ValueError, match=r"models\[1\] must be finite"):
        om.model_probabilities([-3, np.nan])
    with pytest.raises(ValueError, match="bayes_linear"):
        om.laplace_evidence(X, Y, family="gaussian")
    assert om.model_probabilities([-1e6, -1e6 - np.log(3)])[0] == pytest.approx(0.75)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, np.float32])
def test_cells_are_the_distinct_rows(store):
    rng = np.random.default_rng(1)
    table, y = np.round(rng.normal(0, 0.4, (12_000, 6))), rng.random(12_000) < 0.3
    cells = np.unique(table + 0.0, axis=0, return_inverse=True)[1]
    successes, failures = np.bincount(cells, y), np.bincount(cells, ~y)
    found = om.beta_binomial_evidence(store(table), y)
    assert found.n_parameters == len(successes)
    assert found.log_evidence == pytest.approx(betaln(1 + successes, 1 + failures).sum())


def test_columns_far_from_zero_keep_their_digits():
    x = np.arange(50.0)
    y = 2 * x + np.cos(x)
    found = om.bayes_linear(1e7 + x[:, None], y, prior_cov=1e40, sigma=1)
    assert found.coef[1] == pytest.approx(np.polyfit(x, y, 1)[0], rel=1e-8)
    assert found.sd[1] == pytest.approx((50 * x.var()) ** -0.5, rel=1e-8)


def test_evidences_of_different_responses_are_refused(tmp_path):
    rows = np.arange(40)
    data = {"x": np.sin(rows), "a": rows % 2, "b": rows // 20, "c": (rows < 9) * 1}
    column = data["x"][:, None]

    def linear(*given):
        return om.bayes_linear(*given, prior_cov=1, sigma=1)

    def counts(*given):
        return om.laplace_evidence(*given, family="poisson")

    for fit in om.laplace_evidence, om.beta_binomial_evidence, linear, counts:
        first = fit("a ~ x", data)
        with pytest.raises(ValueError, match="the response is a for 0, but b for 1"):
            om.model_probabilities([first, fit("b ~ x", data)])
        with pytest.raises(ValueError, match="different data"):
            om.model_probabilities([first, fit(column, data["c"])])
        reversed_rows = fit(column[::-1], data["a"][::-1])
        assert om.model_probabilities([first, reversed_rows])[0] == pytest.approx(0.5)
    flipped = [om.laplace_evidence("c ~ x", data, positive=label) for label in (0, 1)]
    assert om.model_probabilities(flipped)[0] == pytest.approx(0.5)
    linear("c ~ x", data).save(tmp_path / "c.json")
    with pytest.raises(ValueError, match="the family is binomial"):
        om.model_probabilities([flipped[0], om.load(tmp_path / "c.json")])
    with pytest.raises(ValueError, match=r"the sum of \|y\| is 20.0 for 0, but 9.0 for 1"):
        om.model_probabilities([linear(column, data["a"]), om.load(tmp_path / "c.json")])


@pytest.mark.parametrize("noise", [{"sigma": 0.7}, {"noise_prior": (3, 2)}])
def test_intervals_and_draws_follow_the_posterior(noise):
    found, rows = om.bayes_linear(X, Y, prior_cov=COV, **noise), np.c_[np.ones(2), NEW]
    variance = np.einsum("ij,jk,ik->i", rows, found.cov, rows)
    table, draws = found.predict_interval(NEW, level=0.8), found.predict_draws(NEW, draws=200_000)
    np.testing.assert_allclose([table.estimate, table.se**2], [rows @ found.coef, variance])
    np.testing.assert_allclose(
        [table.low, table.high], np.quantile(draws, [0.1, 0.9], 0), atol=0.02
    )
    np.testing.assert_allclose(draws, found.sample(200_000) @ rows.T, atol=1e-12)
    np.testing.assert_array_equal(found.predict_interval(NEW, "link").se, table.se)
    noise_variance = found.sigma**2 / (1 - 2 / found.df)
    outcome = found.predict_interval(NEW, "outcome")
    np.testing.assert_allclose(outcome.se**2, variance + noise_variance)


def test_the_prior_alone(tmp_path):
    prior = om.bayes_linear(X, Y, prior_mean=MEAN, prior_cov=COV, sigma=2, prior_only=True)
    np.testing.assert_array_equal(prior.coef, MEAN)
    np.testing.assert_allclose(prior.cov, COV)
    np.testing.assert_allclose(np.cov(prior.sample(200_000, seed=1).T), COV, atol=0.03)
    assert "Conjugate prior" in repr(prior)
    prior.save(tmp_path / "prior.json")
    np.testing.assert_array_equal(om.load(tmp_path / "prior.json").sample(3), prior.sample(3))
    cauchy = om.bayes_linear(X, Y, prior_cov=[0, 1, 4, 9], noise_prior=(0.5, 2), prior_only=True)
    assert stats.kstest(cauchy.sample(5000)[:, 2], stats.cauchy(0, 4).cdf).pvalue > 0.01
    np.testing.assert_array_equal(cauchy.cov, np.diag([0, np.inf, np.inf, np.inf]))
    np.testing.assert_array_equal(cauchy.sd, cauchy.cov.diagonal())


@pytest.mark.parametrize("prior", [(1e-9, 2), (700, 0.3), (1e15, 3e15), (1e100, 1)])
@pytest.mark.parametrize("counts", [(3, 5), (0.5, 900), (1e13, 2)])
def test_a_cell_keeps_its_digits_at_any_prior_and_count(prior, counts):
    with mpmath.workdps(150):
        after = (mpmath.mpf(a) + count for a, count in zip(prior, counts, strict=True))
        expected = float(mpmath.log(mpmath.beta(*after) / mpmath.beta(*prior)))
    found = om.beta_binomial_evidence(np.ones((2, 1)), [1, 0], weights=counts, prior=prior)
    assert found.log_evidence == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("store", [np.asarray, sparse.csc_array])
def test_many_cells_and_a_bad_one(store):
    table, y = np.arange(30_000.0)[:, None] % 10_000, np.arange(30_000) < 10_000
    found = om.beta_binomial_evidence(store(table), y)
    assert found.n_parameters == 10_000
    assert found.log_evidence == pytest.approx(-10_000 * np.log(12))
    table[20_001] = np.inf
    with pytest.raises(ValueError, match=r"infinite value .* row 20001"):
        om.beta_binomial_evidence(store(table), y)


@pytest.mark.parametrize("prior_sd", [2.5, 1e9])
def test_laplace_reaches_the_mode_of_separated_data(prior_sd):
    """The rows are -1 and 1, so the loss is 2 log(1 + exp(-b))."""
    mode = brentq(lambda b: 2 * expit(-b) * prior_sd**2 - b, 0, 100, xtol=1e-14)
    value = 2 * np.log1p(np.exp(-mode)) + (mode / prior_sd) ** 2 / 2
    expected = -value - np.log1p(2 * expit(mode) * expit(-mode) * prior_sd**2) / 2
    found = om.laplace_evidence([[-1], [1]], [0, 1], prior_sd=prior_sd, intercept=False)
    assert found.log_evidence == pytest.approx(expected, abs=1e-7)
