"""The sweep against counting pairs, the NumPy reference and scikit-learn."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import roc as reference
from scipy.stats import rankdata
from sklearn import metrics

import oddsmith as om

ROW = st.tuples(
    st.booleans(),
    st.one_of(st.floats(allow_nan=False), st.sampled_from([-0.0, 0.0, 1.0, 1 + 2**-52, 5e-324])),
    st.integers(0, 3),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(ROW, min_size=2, max_size=60), st.floats(allow_nan=False))
def test_the_sweep_equals_counting_all_pairs(rows, cutoff):
    y, score, weights = map(np.array, zip(*rows, strict=True))
    assume(weights[y].any() and weights[~y].any())
    above, below = score[y, None], score[~y]
    wins = (above > below) + (above == below) / 2
    expected = weights[y] @ wins @ weights[~y] / (weights[y].sum() * weights[~y].sum())
    curve = om.roc(y, score, weights)
    assert om.auc(y, score, weights) == curve.auc == expected
    assert om.auc(y, score) == wins.mean()
    assert_array_equal(curve.thresholds[1:], np.unique(score[weights > 0])[::-1])
    for value in [cutoff, *score[:5]]:
        flagged, counts = score >= value, curve.at(value)
        assert (counts.tp, counts.fp) == (weights[flagged & y].sum(), weights[flagged & ~y].sum())
    least = min(weights @ ((score >= value) != y) for value in [np.inf, *score])
    best = curve.at(curve.best_cutoff(cost_fp=1, cost_fn=1))
    assert best.fp + best.fn == least


def swapped(score, i, j):
    score[[i, j]] = score[[j, i]]
    return score


SCORES = {
    "normal": lambda r, n: r.normal(size=n),
    "float32": lambda r, n: r.random(n, np.float32),
    "probabilities": lambda r, n: 1 / (1 + np.exp(15 * r.normal(size=n))),
    "every magnitude": lambda r, n: r.choice([-1, 1], n) * 10.0 ** r.uniform(-323, 308, n),
    "one ulp apart": lambda r, n: 1 + 2.0**-52 * r.integers(0, n, n),
    "nested clusters": lambda r, n: r.integers(-1, 2, (n, 5)) @ 1e-3 ** np.arange(5),
    "outliers": lambda r, n: np.append(r.random(n - 4), [1e308, -1e308, np.inf, -np.inf]),
    "few values": lambda r, n: r.normal(size=n).round(),
    "as many values as a tally holds": lambda r, n: np.sort(r.random(511))[np.arange(n) // 3 % 511],
    "one value more": lambda r, n: r.random(512)[np.arange(n) // 3 % 512],
    "many ties": lambda r, n: r.normal(size=n).round(3),
    "half zero": lambda r, n: np.maximum(r.normal(size=n), 0),
    "skewed, with zeros": lambda r, n: r.random(n) ** 40 * (r.random(n) < 0.9),
    "zeros and the extremes": lambda r, n: r.choice([0, 0, 5e-324, 1e-323, np.inf], n),
    "zeros and infinities": lambda r, n: r.choice([0, np.inf], n),
    "crowded below one": lambda r, n: 1 - r.random(n) ** 20,
    "mostly infinite": lambda r, n: r.choice([-np.inf, 0.5, np.inf], n) * r.random(n),
    "few values, then many": lambda r, n: np.where(
        np.arange(n) % 65, r.random(n), r.integers(3, size=n)
    ),
    "constant": lambda r, n: np.full(n, -2.5),
    "ascending": lambda r, n: np.sort(r.normal(size=n)),
    "descending ties": lambda r, n: np.sort(r.normal(size=n).round(1))[::-1],
    "almost sorted": lambda r, n: swapped(np.arange(n, dtype=float), n // 2 + 1, n // 2 + 2),
    "strided": lambda r, n: r.normal(size=(n, 3))[::-1, 1],
}


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("n", [17, 700, 20_011, 140_001])
def test_any_spread_of_scores_matches_the_reference(kind, n):
    rng = np.random.default_rng(n)
    score, y = SCORES[kind](rng, n), rng.permutation(n) < n // 3
    for weights in None, rng.random(n) * (rng.random(n) < 0.9):
        curve = om.roc(y, score, weights, n_threads=3)
        thresholds, fpr, tpr = reference.roc(y, score, weights)
        assert_array_equal(curve.thresholds, thresholds)
        tolerance = 0 if weights is None else 1e-12
        assert_allclose([curve.fpr, curve.tpr], [fpr, tpr], rtol=0, atol=tolerance)
        assert abs(curve.auc - reference.auc(y, score, weights)) <= tolerance
        assert om.auc(y, score, weights, n_threads=1) == curve.auc


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("n", [700, 60_001])
def test_results_by_row_match_ranking_the_rows(kind, n):
    rng = np.random.default_rng(n)
    score, y, rival = SCORES[kind](rng, n), rng.permutation(n) < n // 3, rng.random(n).round(2)
    weights, cost = rng.integers(0, 3, n), rng.integers(0, 9, n)
    profit = om.profit_curve(y, score, weights, gain_tp=2, cost_fn=cost, cost_fp=cost[::-1])
    assert_array_equal(profit.thresholds[1:], np.unique(score[weights > 0])[::-1])
    for cutoff in score[:5]:
        earned = np.where(score >= cutoff, np.where(y, 2, -cost[::-1]), -cost * y)
        assert profit.at(cutoff) == earned @ weights

    copies = y.repeat(weights)
    pooled = [rankdata(values.repeat(weights)) for values in (score, rival)]
    variance = 0
    for own in copies, ~copies:
        a, b = ((ranks[own] - rankdata(ranks[own])) / (~own).sum() for ranks in pooled)
        variance += np.var(a - b, ddof=1) / own.sum()
    compared = om.compare_auc(y, score, rival, weights)
    assert compared.auc_a == om.auc(y, score, weights)
    assert_allclose(compared.se, np.sqrt(variance), rtol=1e-12)


@pytest.mark.parametrize("place", [16_383, 16_384, 32_767, 49_999])
def test_one_row_out_of_order_is_noticed_at_any_seam(place):
    score = swapped(-np.arange(50_001.0), place, place + 1)
    y = np.arange(len(score)) % 2 == 0
    assert_array_equal(om.roc(y, score).tpr, reference.roc(y, score)[2])


@pytest.mark.parametrize("kind", ["normal", "ascending", "constant", "few values"])
@pytest.mark.parametrize("row", [0, 65, 16_384, 31_234, 49_999])
def test_nan_is_found_anywhere(kind, row):
    score = SCORES[kind](np.random.default_rng(0), 50_000)
    score[row] = np.nan
    for function in om.auc, om.roc:
        with pytest.raises(ValueError, match=f"score has a missing value .* row {row}$"):
            function(np.arange(len(score)) % 2, score)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("digits", [1, 12])
def test_values_match_scikit_learn(weighted, digits):
    rng = np.random.default_rng(1)
    y = rng.random(3000) < 0.2
    score = (rng.normal(size=3000) + y).round(digits)
    weights = rng.exponential(size=3000) if weighted else None
    curve, given = om.roc(y, score, weights), {"sample_weight": weights}

    def same(ours, theirs):
        assert_allclose(ours, theirs, rtol=0, atol=1e-12)

    same(
        [curve.fpr, curve.tpr, curve.thresholds],
        metrics.roc_curve(y, score, drop_intermediate=False, **given),
    )
    same(
        [curve.precision[::-1], curve.recall[::-1]],
        metrics.precision_recall_curve(y, score, **given)[:2],
    )
    same(curve.auc, metrics.roc_auc_score(y, score, **given))
    same(curve.average_precision, metrics.average_precision_score(y, score, **given))
    for limit in 0.013, 0.5, 1:
        same(
            curve.partial_auc(limit, standardize=True),
            metrics.roc_auc_score(y, score, max_fpr=limit, **given),
        )
    counts, predicted = curve.at(0.7), score >= 0.7
    assert_allclose(counts.matrix, metrics.confusion_matrix(y, predicted, **given), rtol=1e-12)
    for name in "accuracy", "balanced_accuracy", "precision", "recall", "f1":
        same(getattr(counts, name), getattr(metrics, f"{name}_score")(y, predicted, **given))
    same(counts.f_beta(2), metrics.fbeta_score(y, predicted, beta=2, **given))
    same(counts.mcc, metrics.matthews_corrcoef(y, predicted, **given))
    same(counts.specificity, metrics.recall_score(~y, ~predicted, **given))
    same(counts.npv, metrics.precision_score(~y, ~predicted, **given))
