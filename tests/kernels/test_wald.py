import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr, stdtr

from oddsmith._glm.table import two_sided, wald_columns

T = np.r_[0, -np.geomspace(1e-9, 1e4, 700), np.linspace(0.01, 37, 500), np.inf, np.nan]


@pytest.mark.parametrize("df", [0.5, 3, 29.9, 30, 31.5, 162, 1400, 1e5, 1e12, np.inf, np.nan, 0])
def test_students_tails_keep_their_digits(df):
    expected = 2 * stdtr(df, -abs(T))
    assert_allclose(two_sided(T, df), expected, rtol=1e-12, atol=1e-300)
    assert_allclose(two_sided(T[T * T < 36], df), expected[T * T < 36], rtol=3e-14)


def test_each_statistic_may_have_its_own_degrees_of_freedom():
    df = np.resize([2.0, 40, 900, np.nan, 31], len(T))
    assert_allclose(two_sided(T, df), 2 * stdtr(df, -abs(T)), rtol=1e-12, atol=1e-300)


def test_normal_tails():
    assert_allclose(two_sided(T, None), 2 * ndtr(-abs(T)), rtol=1e-12, atol=1e-300)
    assert two_sided(T, None)[0] == two_sided(T, 50)[0] == 1


def test_limits_of_estimates_that_are_not_finite():
    columns = wald_columns(np.array([2, np.inf, np.nan]), np.array([0, np.inf, np.nan]), 0.9, None)
    assert_array_equal(columns["statistic"], [np.inf, np.nan, np.nan])
    assert_array_equal(
        [columns["low"], columns["high"]], [[2, -np.inf, np.nan], [2, np.inf, np.nan]]
    )
