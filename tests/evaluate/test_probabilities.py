"""Losses, multiclass confusion matrices and the tools for imbalance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight

import oddsmith as om

rng = np.random.default_rng(0)
PROBABILITIES, WEIGHTS = rng.dirichlet([1, 2, 3], 400), rng.exponential(size=400)
CLASSES = np.array([rng.choice(list("abc"), p=row) for row in PROBABILITIES])
Y, P = CLASSES == "c", PROBABILITIES[:, 2]
LOSSES = [(om.log_loss, metrics.log_loss), (om.brier_score, metrics.brier_score_loss)]


@pytest.mark.parametrize(("ours", "theirs"), LOSSES)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_losses_match_scikit_learn(ours, theirs, weights):
    for y, p in (Y, P), (Y, np.c_[1 - P, P]), (CLASSES, PROBABILITIES):
        assert_allclose(ours(y, p, weights), theirs(y, p, sample_weight=weights), rtol=1e-12)
    assert_allclose(ours(Y, 1 - P, weights, positive=False), ours(Y, P, weights), rtol=1e-12)
    named = pd.DataFrame(PROBABILITIES[:, ::-1], columns=list("cba"))
    assert_allclose(ours(CLASSES, named), ours(CLASSES, PROBABILITIES), rtol=1e-14)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
def test_losses_of_many_rows_in_any_layout(dtype, order):
    rng = np.random.default_rng(1)
    p = rng.dirichlet([0.3, 1, 3], 50_003).astype(dtype, order=order)
    y, weights, exact = rng.integers(3, size=len(p)), rng.random(len(p)), p.astype(float)
    observed = y[:, None] == np.arange(3)
    for loss, labels, given, each in [
        (om.log_loss, y, p, -np.log(exact[observed])),
        (om.brier_score, y, p, ((exact - observed) ** 2).sum(axis=1)),
        (om.log_loss, y == 0, p[:, 0], -np.log(np.where(y, 1 - exact[:, 0], exact[:, 0]))),
        (om.brier_score, y == 0, p[:, 0], (exact[:, 0] - (y == 0)) ** 2),
    ]:
        found = loss(labels, given, weights, n_threads=3)
        assert_allclose(found, np.average(each, weights=weights), rtol=1e-14)
        assert found == loss(labels, given, weights, n_threads=1)


def test_log_loss_is_not_clipped():
    assert om.log_loss([0, 1], [0, 1]) == 0
    assert om.log_loss([0, 1], [1e-20, 1]) == 5e-21
    assert om.log_loss([0, 1], [0, 5e-324]) == -np.log(5e-324) / 2
    assert om.log_loss([0, 1, 1], [0, 1, 0]) == np.inf
    assert om.log_loss([0, 1, 1], [0, 1, 0], [1, 1, 0]) == 0


@pytest.mark.parametrize(
    ("probability", "message"),
    [
        ([0.1, 1.2], "between 0 and 1, but holds 1.2 in row 1"),
        ([np.nan, 0.2], "missing value .* row 0"),
        ([0.5], "has 1 rows"),
        ([[0.5, 0.5], [0.5, 0.6]], "row 1 sums to 1.1"),
    ],
)
def test_bad_probabilities_are_refused(probability, message):
    for loss in om.log_loss, om.brier_score:
        with pytest.raises(ValueError, match=message):
            loss([0, 1], probability)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_confusion_matrix_matches_scikit_learn(weights):
    predicted = np.array(list("abc"))[PROBABILITIES.argmax(axis=1)]
    ours, given = om.confusion(CLASSES, predicted, weights), {"sample_weight": weights}
    assert_allclose(ours.matrix, metrics.confusion_matrix(CLASSES, predicted, **given), rtol=1e-12)
    by_class = metrics.precision_recall_fscore_support(CLASSES, predicted, **given)[:3]
    assert_allclose([ours.precision, ours.recall, ours.f1], by_class, rtol=1e-12)
    overall = metrics.accuracy_score, metrics.balanced_accuracy_score, metrics.matthews_corrcoef
    expected = [score(CLASSES, predicted, **given) for score in overall]
    assert_allclose([ours.accuracy, ours.balanced_accuracy, ours.mcc], expected, rtol=1e-12)
    assert_allclose(ours.specificity[2], om.roc(Y, predicted == "c", weights).at(1).specificity)


def test_predictions_are_matched_by_label():
    y = pd.Categorical(["low", "high", "low"], ["low", "high"])
    ours = om.confusion(y, ["high", "high", "other"])
    assert ours.classes == ("low", "high", "other")
    assert_array_equal(ours.matrix, [[0, 1, 1], [0, 1, 0], [0, 0, 0]])
    assert om.confusion([0, 1], [True, True]).accuracy == 0.5
    with pytest.raises(ValueError, match="shares no label"):
        om.confusion(["no", "yes"], [0, 1])
    with pytest.raises(ValueError, match="must hold class labels"):
        om.confusion(Y, P)


def test_balanced_weights():
    assert_allclose(om.balanced_weights(CLASSES), compute_sample_weight("balanced", CLASSES))
    balanced = om.balanced_weights(Y, WEIGHTS)
    assert_allclose([balanced[Y].sum(), balanced[~Y].sum()], WEIGHTS.sum() / 2)
    assert_allclose(balanced[Y] / WEIGHTS[Y], WEIGHTS.sum() / 2 / WEIGHTS[Y].sum())


def test_the_prevalence_correction_undoes_rebalancing():
    weights, bins = om.balanced_weights(Y), (4 * P).astype(int)
    rebalanced = np.bincount(bins, weights * Y) / np.bincount(bins, weights)
    corrected = om.correct_prevalence(rebalanced, trained=0.5, actual=Y.mean())
    assert_allclose(corrected, np.bincount(bins, Y) / np.bincount(bins), rtol=1e-13)
    assert_allclose(om.correct_prevalence([0, 0.3, 1], trained=0.3, actual=0.01), [0, 0.01, 1])
    assert om.correct_prevalence(0.5, trained=0.5, actual=0.25) == 0.25
    with pytest.raises(ValueError, match="actual must be above 0 and below 1"):
        om.correct_prevalence(P, trained=0.5, actual=3)


@pytest.mark.parametrize("bad", [1 + 2**-52, -5e-324, np.nan, np.inf])
@pytest.mark.parametrize("row", [0, 20_000, 40_002])
def test_the_prevalence_correction_finds_any_value_that_is_no_probability(bad, row):
    given = np.random.default_rng(0).random(80_006)[::2]
    odds = given / (1 - given) / 9
    assert_allclose(om.correct_prevalence(given, trained=0.5, actual=0.1), odds / (1 + odds))
    given[row] = bad
    with pytest.raises(ValueError, match=f"probability .* row {row}"):
        om.correct_prevalence(given, trained=0.5, actual=0.1)
