import numpy as np
import pytest

from oddsmith._kernels.cholesky import factor_with_gaps


def positive_definite(size):
    root = np.random.default_rng(size).standard_normal((size, 2 * size))
    return root @ root.T


@pytest.mark.parametrize("size", [1, 5, 12, 13, 17, 47, 48, 49, 55, 97, 301])
def test_the_factor_matches_numpy_on_any_number_of_threads(size):
    matrix = positive_definite(size)
    factor = factor_with_gaps(matrix, 1e-9, 1)
    np.testing.assert_allclose(factor, np.linalg.cholesky(matrix), atol=1e-12)
    for n_threads in (2, 7):
        np.testing.assert_array_equal(factor_with_gaps(matrix, 1e-9, n_threads), factor)


def test_dependent_rows_are_left_out():
    rows = np.random.default_rng(0).standard_normal((200, 400))
    gaps = [3, 47, 48, 101, 199]
    rows[gaps] = rows[0] - rows[2]
    factor = factor_with_gaps(rows @ rows.T, 1e-9, 2)
    assert list(np.flatnonzero(factor.diagonal() == 0)) == gaps
    np.testing.assert_allclose(factor @ factor.T, rows @ rows.T, atol=1e-10)
