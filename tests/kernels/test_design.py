"""Every product, on every storage, against the dense matrix."""

import numpy as np
import pytest
from cases import STORAGES
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from oddsmith._input import to_dense
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.passes import correlate, moments, multiply
from oddsmith._matrix import Codes, Matrix

KINDS = [name for name in STORAGES if name != "csr"] + ["codes", "valued codes"]


def random_block(kind, n_rows, n_columns, rng):
    if "codes" in kind:
        codes = rng.integers(-1, n_columns, n_rows).astype(np.int32)
        return Codes(codes, n_columns, rng.normal(size=n_rows) if "valued" in kind else None)
    X = rng.normal(size=(n_rows, n_columns)) + rng.choice([0, 100], n_columns)
    if kind == "csc":
        X *= rng.random(X.shape) < rng.choice([0, 0.05, 0.9], n_columns)
    return STORAGES[kind](X)


def check_products(kinds, n_rows, n_columns, n_outputs, centre, seed):
    rng = np.random.default_rng(seed)
    blocks = tuple(random_block(kind, n_rows, n_columns, rng) for kind in kinds)
    matrix = Matrix(blocks, n_rows, n_columns * len(kinds))
    design = Design(matrix, True, 2, centre)
    whole = np.column_stack([np.ones(n_rows), to_dense(matrix)]) - design.shift
    weights = rng.normal(size=n_rows)
    some = rng.permutation(design.n_columns)[: rng.integers(design.n_columns) + 1]
    for columns, X in [(None, whole), (some, whole[:, some])]:
        coef = rng.normal(size=(n_outputs, X.shape[1])) * (rng.random(X.shape[1]) < 0.7)
        values = rng.normal(size=(n_outputs, n_rows))
        for got, wanted in [
            (multiply(design, coef, columns), coef @ X.T),
            (correlate(design, values, columns), values @ X),
            (moments(design, weights, columns), [weights @ X, weights @ X**2]),
            (moments(design, values, columns), [*values @ X, values[0] @ X**2]),
            (weighted_gram(design, weights, columns), X.T * weights @ X),
            (weighted_gram(design, None, columns), X.T @ X),
        ]:
            np.testing.assert_allclose(got, wanted, atol=1e-11 * (1 + np.abs(wanted).max()))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    kinds=st.lists(st.sampled_from(KINDS), min_size=1, max_size=3),
    n_rows=st.integers(1, 700),
    n_columns=st.integers(1, 20),
    n_outputs=st.sampled_from([1, 2, 5, 14]),
    centre=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_products_match_numpy(kinds, n_rows, n_columns, n_outputs, centre, seed):
    check_products(kinds, n_rows, n_columns, n_outputs, centre, seed)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "n_columns"), [(20_011, 13), (301, 530), (70, 1501)])
def test_products_split_across_threads(kind, n_rows, n_columns):
    kinds = ["codes", kind] if n_rows > 1000 else [kind]
    check_products(kinds, n_rows, n_columns, 1 + 4 * (n_columns > 1000), True, 1)


def test_a_constant_column_is_shifted_to_exactly_zero():
    design = Design(Matrix((np.full((50, 1), 0.1),), 50, 1), True, 1, True)
    assert moments(design, np.ones(50))[1, 1] == 0


@pytest.mark.parametrize(
    "block",
    [
        np.zeros((4, 3)),
        np.zeros((5, 2)),
        np.zeros((4, 2), int),
        sparse.csc_array((5, 2)),
        Codes(np.array([0, 1, 2, 0], np.int32), 2),
    ],
)
def test_a_block_that_does_not_fit_is_refused(block):
    with pytest.raises(ValueError, match=r"blocks do not add up|must be a 2-D|out of range"):
        Design(Matrix((block,), 4, 2), True, 1)


@pytest.mark.parametrize("size", [1, 5, 13, 61, 420])
def test_cholesky_leaves_out_dependent_rows(size):
    X = np.random.default_rng(size).normal(size=(2 * size + 5, size))
    kept = np.arange(size) % 7 != 4
    X[:, ~kept] = X[:, np.flatnonzero(~kept) - 1] - X[:, :1]
    factor = factor_with_gaps(X.T @ X, 1e-10, 2)
    np.testing.assert_array_equal(np.diagonal(factor) > 0, kept)
    np.testing.assert_allclose(factor @ factor.T, X.T @ X, atol=1e-9)


@pytest.mark.parametrize("n_outputs", [3, 4, 9, 14])
def test_many_outputs_on_many_columns(n_outputs):
    rng = np.random.default_rng(n_outputs)
    X = rng.normal(size=(53, 400))
    X[:, 70:] *= rng.random((53, 330)) < 0.05
    design = Design(Matrix((sparse.csc_array(X),), *X.shape), False, 2)
    values, coef = rng.normal(size=(n_outputs, 53)), rng.normal(size=(n_outputs, 400))
    coef[:4] = 0
    np.testing.assert_allclose(correlate(design, values), values @ X, atol=1e-12)
    np.testing.assert_allclose(multiply(design, coef), coef @ X.T, atol=1e-12)
