import numpy as np
import pytest
from scipy import sparse

from oddsmith._input import to_dense
from oddsmith._kernels.scores import add_coded, labels_by_sign, multiply_unchecked
from oddsmith._matrix import Codes, Matrix


@pytest.mark.parametrize("n_rows", [0, 1, 70_001])
@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("has_values", [False, True])
def test_it_equals_the_product_with_the_dummy_matrix(n_rows, n_outputs, has_values):
    rng = np.random.default_rng(0)
    values = rng.normal(size=n_rows) if has_values else None
    block = Codes(rng.integers(-1, 5, n_rows, np.int32), 5, values)
    coef, eta = rng.normal(size=(n_outputs, 5)), rng.normal(size=(n_outputs, n_rows))
    expected = eta + coef @ to_dense(Matrix((block,), n_rows, 5)).T
    add_coded(eta, block, coef, 2)
    np.testing.assert_allclose(eta, expected, atol=1e-14)


def scattered(layout, n_rows=70_000, n_columns=12, dtype=np.float64, index=np.int32):
    rng = np.random.default_rng(0)
    dense = rng.integers(1, 9, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.3)
    X = layout(dense.astype(dtype))
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    return X, dense, rng.standard_normal((3, n_columns + 1))


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("n_rows", [0, 5, 70_000])
@pytest.mark.parametrize(("dtype", "index"), [("f8", "i4"), ("f4", "i8")])
def test_compressed_products(layout, n_rows, dtype, index):
    X, dense, coef = scattered(layout, n_rows, dtype=dtype, index=index)
    one, two = (multiply_unchecked(X, X.data, coef, count) for count in (1, 2))
    np.testing.assert_allclose(one, coef[:, :1] + coef[:, 1:] @ dense.T, atol=1e-12)
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("part", ["indices", "indptr"])
@pytest.mark.parametrize("place", [0, 7, -1])
@pytest.mark.parametrize("value", [-1, 2**31 - 1])
def test_a_corrupt_array_is_declined(layout, part, place, value):
    X, _, coef = scattered(layout)
    getattr(X, part)[place] = value
    assert multiply_unchecked(X, X.data, coef, 2) is None


def test_unsorted_columns_are_declined():
    X, _, coef = scattered(sparse.csc_array)
    X.indices[[3, X.indptr[1] - 3]] = X.indices[[X.indptr[1] - 3, 3]]
    assert multiply_unchecked(X, X.data, coef, 2) is None


@pytest.mark.parametrize("labels", [[3, -7], [0.5, 2.0], ["no", "yes"], [False, True]])
def test_labels_by_sign(labels):
    chosen = labels_by_sign(np.array([-1, 0, -0.0, np.inf, -np.inf, 2]), np.array(labels))
    np.testing.assert_array_equal(chosen, np.array(labels)[[0, 1, 1, 1, 0, 1]], strict=True)
