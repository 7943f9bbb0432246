import numpy as np
from numpy.testing import assert_allclose

from oddsmith._kernels.curves import mean_and_se, one_se_choice


def test_folds_count_by_weight_and_those_without_do_not():
    scores, sizes = np.random.default_rng(0).random((23, 5)), np.arange(23.0)
    scores[0] = np.nan
    mean, se = mean_and_se(scores, sizes)
    assert_allclose(mean, np.average(scores[1:], 0, sizes[1:]))
    assert_allclose(se**2, np.average((scores[1:] - mean) ** 2, 0, sizes[1:]) / 21)


def test_choices_pass_over_missing_and_infinite_scores():
    mean, se = np.array([np.nan, np.inf, 3, 2.5, 2, 2]), np.full(6, 0.6)
    assert one_se_choice(mean, se) == (4, 3)
    assert one_se_choice(-mean, se, -1) == (4, 3)
    assert one_se_choice(mean, se * np.nan) == (4, 4)
    assert one_se_choice(mean, se * np.inf) == (4, 2)
