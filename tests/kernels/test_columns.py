import math

import numpy as np
import pytest

from oddsmith._kernels.columns import are_complete, exact_floats, joined, weighted_sum
from oddsmith._kernels.hashes import hash_rows

VIEWS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "single": lambda X: X.astype(np.float32),
}


def values():
    return np.random.default_rng(0).integers(-99, 99, (20_000, 5)) / 4


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_any_value_that_is_not_finite_is_found(view, bad):
    X = VIEWS[view](values())
    assert are_complete([X], 2) and are_complete(list(X.T))
    for place in (0, 0), (8192, 3), (-1, -1):
        X[place] = bad
        assert not are_complete([X], 2) and not are_complete(list(X.T))
        X[place] = 0


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(("order", "n_blocks"), [([0, 1, 2], 1), ([4, 2, 0], 1), ([0, 1, 3], 2)])
def test_evenly_spaced_columns_are_joined_in_place(view, order, n_blocks):
    X = VIEWS[view](values())
    blocks = joined([X[:, j] for j in order])
    assert len(blocks) == n_blocks and all(np.shares_memory(block, X) for block in blocks)
    np.testing.assert_array_equal(np.hstack(blocks), X[:, order])


def test_integers_convert_exactly_or_not_at_all():
    whole = np.array([[-(2**51), 2**51 - 1], [0, -3]])
    for given in whole, whole.T:
        assert exact_floats(given).tolist() == given.tolist()
    for large in 2**51, -(2**51) - 1, 2**63 - 1, -(2**63):
        assert exact_floats(np.array([1, large])) is None


def test_weighted_sum():
    x, weights = np.random.default_rng(0).random((2, 100_003))
    assert weighted_sum(x, None) == pytest.approx(math.fsum(x), rel=1e-14)
    assert weighted_sum(x, weights) == pytest.approx(math.fsum(x * weights), rel=1e-14)


@pytest.mark.parametrize("view", VIEWS)
def test_the_hash_sees_values_but_not_their_storage_or_the_order_of_rows(view):
    X, keys = values(), np.random.default_rng(1).integers(2**64, size=5, dtype=np.uint64)
    expected, other = hash_rows([X], keys, 1), VIEWS[view](X[::-1].copy())
    assert hash_rows([other[:, :2], other[:, 2:]], keys, 2) == expected
    other[[5, 15_000], 1] = other[[15_000, 5], 1]
    assert hash_rows([other], keys, 2) != expected
