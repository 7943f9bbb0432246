"""DeLong's figures against pROC 1.19.1, and the bootstrap against resampling rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, ks_2samp

import oddsmith as om

r = np.random.RandomState(0)
Y = r.rand(300) < 0.3
A = (Y + r.randn(300)).round(1)
B = 0.5 * A + 0.2 * Y + r.randn(300)
WEIGHTS = np.arange(300) % 4


def test_delong_matches_proc():
    a, b = om.roc(Y, A), om.roc(Y, B)
    ours = [a.auc_variance, b.auc_variance, *a.auc_interval(), *b.auc_interval(0.9)]
    variances = [0.00079730756255488324, 0.00122176973373074168]
    ends = [0.74947543150834139, 0.86016100724398248, 0.6255777570696982, 0.74056560174046504]
    assert_allclose(ours, variances + ends, rtol=1e-12)


def test_the_paired_test_matches_proc():
    test = om.compare_auc(Y, A, B)
    expected = [
        3.6961674440644754,
        0.00021887864240381841,
        0.05718809201199995,
        0.186304987930160676,
    ]
    assert_allclose([test.statistic, test.p_value, test.low, test.high], expected, rtol=1e-12)
    assert_allclose([test.auc_a, test.auc_b], om.auc(Y, np.c_[A, B]), rtol=1e-14)


def test_partial_areas_match_proc():
    curve = om.roc(Y, A)
    ours = [
        curve.partial_auc(0.2),
        curve.partial_auc(min_tpr=0.9),
        curve.partial_auc(min_tpr=0.9, standardize=True),
    ]
    assert_allclose(ours, [0.099070956413964031, 0.022536665978103689, 0.59229824199001946], 1e-12)


def test_the_paired_test_reads_weights_as_counts():
    weighted = om.compare_auc(Y, A, B, WEIGHTS)
    copied = om.compare_auc(*(each.repeat(WEIGHTS) for each in (Y, A, B)))
    assert_allclose([weighted.difference, weighted.se], [copied.difference, copied.se], rtol=1e-12)


@pytest.mark.parametrize("digits", [1, 12])
def test_against_a_constant_the_paired_variance_is_the_curves(digits):
    rng = np.random.default_rng(0)
    y = rng.random(60_000) < 0.4
    score, weights = (y + rng.normal(size=len(y))).round(digits), rng.integers(3, size=len(y))
    test = om.compare_auc(y, score, np.zeros(len(y)), weights)
    assert_allclose(test.se**2, om.roc(y, score, weights).auc_variance, rtol=1e-12)


def test_the_same_ranking_does_not_differ_from_itself():
    test = om.compare_auc(Y, A, np.exp(A))
    assert (test.difference, test.se, test.p_value) == (0, 0, 1)


def test_intervals_refuse_too_few_rows_and_bad_options():
    for curve in om.roc([0, 0, 1], [1, 2, 3]), om.roc(Y, A, np.full(300, 1 / 300)):
        for method in curve.auc_interval, curve.bootstrap:
            with pytest.raises(ValueError, match="rows of each class"):
                method()
    with pytest.raises(ValueError, match="level must be above 0 and below 1"):
        om.roc(Y, A).auc_interval(95)
    with pytest.raises(ValueError, match="replicates must be at most 10,000,000"):
        om.roc(Y, A).bootstrap(replicates=10**12)
    with pytest.raises(ValueError, match=r"score_b has a missing value .* row 3"):
        om.compare_auc(Y, A, np.where(np.arange(300) == 3, np.nan, B))


@pytest.mark.parametrize("statistic", ["auc", "average_precision", "ks"])
def test_replicates_are_distributed_as_when_rows_are_resampled(statistic):
    rng, classes = np.random.default_rng(0), [np.flatnonzero(Y), np.flatnonzero(~Y)]
    draws = (np.concatenate([rng.choice(c, len(c)) for c in classes]) for _ in range(1000))
    expected = [getattr(om.roc(Y[rows], A[rows]), statistic) for rows in draws]
    interval = om.roc(Y, A).bootstrap(statistic, replicates=1000, level=0.9)
    assert ks_2samp(interval.replicates, expected).pvalue > 0.01
    assert_allclose(list(interval), np.quantile(interval.replicates, [0.05, 0.95]))


@pytest.mark.parametrize("weight", [1, 2.5, 10**10])
def test_a_resampled_count_is_binomial_and_classes_keep_their_size(weight):
    curve = om.roc(Y, A, np.full(300, weight))
    interval = curve.bootstrap(lambda c: [c.at(1).tp, c.n_positive, c.n_negative], replicates=1000)
    found, positives, negatives = interval.replicates.T
    assert set(positives) == {curve.n_positive}
    assert set(negatives) == {curve.n_negative}
    law = binom(int(curve.n_positive), curve.at(1).sensitivity)
    assert abs(found.mean() - law.mean()) < 4 * law.std() / np.sqrt(1000)
    assert_allclose(interval.se[0], law.std(), rtol=0.1)


def test_replicates_depend_on_the_seed_and_the_counts_alone():
    y, score = np.tile(Y, 5), np.arange(1500.0)

    def replicates(*statistic, **options):
        return om.roc(y, score).bootstrap(*statistic, replicates=50, **options).replicates

    assert_array_equal(replicates(n_threads=1), replicates(n_threads=3))
    assert_array_equal(replicates(), replicates(lambda curve: curve.auc))
    assert not np.array_equal(replicates(), replicates(seed=1))
    weighted, copied = om.roc(Y, A, WEIGHTS), om.roc(Y.repeat(WEIGHTS), A.repeat(WEIGHTS))
    assert tuple(weighted.bootstrap()) == tuple(copied.bootstrap())
