import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from oddsmith._input import prepare, refuse_non_finite, take_columns, take_rows, to_dense
from oddsmith._input.arrays import array_matrix

X = np.array([[1.0, 0, 2], [0, 0, 3], [4, 5, 0], [0, 6, 7]])
Y = np.array([0, 1, 0, 1])


def logit(X, y=Y, **options):
    return prepare(X, y, family="binomial", **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("view", [np.array, np.asfortranarray, lambda X: X[::-1, ::2]])
def test_floats_are_not_copied(dtype, view):
    array = view(X.astype(dtype))
    problem = logit(array)
    assert problem.matrix.blocks[0] is array
    assert problem.recipe.matrix(array)[0].blocks[0] is array


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), offset=1).reshape(X.shape)


@pytest.mark.parametrize(
    "array",
    [*(X.astype(t) for t in [*"bBiLegO", ">f8"]), X.tolist(), np.ma.array(X), unaligned(X)],
)
def test_other_arrays_are_converted(array):
    (block,) = logit(array).matrix.blocks
    assert block.dtype in (np.dtype("=f4"), np.dtype("=f8")) and block.flags.aligned
    assert_array_equal(block, X)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (X + 0j, "complex128"),
        (X.astype(int).astype("M8[D]"), "convert it to a number"),
        (X.astype(str), "column 0 of X must be numeric"),
        (X.astype(int) + 2**53, "row 0, column 0, which float64 cannot hold"),
        (X[None], r"shape \(1, 4, 3\)"),
        (X[:3], "y has 4 rows, but 3"),
        (X[:0], "no rows"),
        ([[1], [1, 2]], "different lengths"),
        (None, "not None"),
    ],
)
def test_bad_arrays(array, message):
    with pytest.raises((ValueError, TypeError), match=message):
        logit(array)


def test_a_vector_is_one_column():
    assert logit(X[:, 0]).recipe.names == ("(Intercept)", "x0")


@pytest.mark.parametrize("kind", [np.array, np.ma.masked_invalid, sparse.csr_array])
def test_non_finite_values(kind):
    clean = logit(kind(X))
    refuse_non_finite(clean.matrix, clean.recipe)
    holed = X.copy()
    holed[2, 1] = np.nan
    with pytest.raises(ValueError, match=r"column 1 of X .* missing value .* row 2"):
        refuse_non_finite(*logit(kind(holed))[:2])
    problem = logit(kind(holed), missing="drop", weights=[1, np.nan, 1, 3], offset=[5, 6, 7, 8])
    assert problem.rows.tolist() == [0, 3]
    assert (problem.weights.tolist(), problem.offset.tolist()) == ([1, 3], [5, 8])
    assert_array_equal(to_dense(problem.matrix), X[[0, 3]])


def test_errors_count_the_dropped_rows():
    problem = logit(np.array([np.nan, 1, 2, np.inf]), missing="drop")
    with pytest.raises(ValueError, match=r"infinite value .* row 3"):
        refuse_non_finite(problem.matrix, problem.recipe, problem.rows)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int8, np.bool_])
@pytest.mark.parametrize("kind", ["array", "matrix"])
@pytest.mark.parametrize("layout", ["csc", "csr", "coo", "bsr", "lil", "dok", "dia"])
def test_sparse_formats(layout, kind, dtype):
    (block,) = logit(getattr(sparse, f"{layout}_{kind}")(X.astype(dtype))).matrix.blocks
    assert (type(block), block.dtype) == (sparse.csc_array, np.float64)
    assert_array_equal(block.toarray(), X.astype(dtype))


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize("dtype", [np.int8, np.float64])
def test_unsorted_duplicates_are_summed_in_a_copy(index, dtype):
    parts = np.array([100, 1, 100], dtype), np.array([3, 0, 3], index), np.array([0, 3], index)
    messy = sparse.csc_array(parts, shape=(4, 1))
    messy.has_canonical_format = True
    before = pickle.dumps(messy)
    (block,) = logit(messy).matrix.blocks
    assert (block.indices.tolist(), block.data.tolist()) == ([0, 3], [1, 200])
    assert pickle.dumps(messy) == before


def test_canonical_csc_is_not_copied():
    array = sparse.csc_array(X)
    array.data.flags.writeable = array.indices.flags.writeable = False
    (block,) = logit(array).matrix.blocks
    assert np.shares_memory(block.data, array.data)
    assert np.shares_memory(block.indices, array.indices)


@pytest.mark.parametrize("value", [-1, 99])
@pytest.mark.parametrize(
    ("layout", "part"),
    [(layout, part) for layout in ("csc", "csr", "bsr") for part in ("indices", "indptr")]
    + [("coo", "row"), ("coo", "col")],
)
def test_corrupt_indices_are_refused(layout, part, value):
    array = sparse.csr_array(X).asformat(layout)
    getattr(array, part)[1] = value
    with pytest.raises(ValueError, match="corrupt sparse array"):
        logit(array)


def test_falling_indptr_is_refused():
    array = sparse.csc_array(X)
    array.indptr[1:3] = 4, 2
    with pytest.raises(ValueError, match="does not rise"):
        logit(array)


def test_subsets_of_every_storage(data):
    matrix = logit("y ~ x + poly(z.1, 2) * g + x:h + k", data).matrix
    dense = to_dense(matrix)
    for rows in [5, 0, 5], data["b"], slice(3, 20, 2), []:
        assert_array_equal(to_dense(take_rows(matrix, rows)), dense[rows])
    for columns in range(0, matrix.n_columns, 2), range(1, matrix.n_columns, 3), []:
        assert_array_equal(to_dense(take_columns(matrix, columns)), dense[:, columns])


@pytest.mark.parametrize("largest", [3, 2**24 - 1, 2**24 + 1, -(2**24) - 1, 2**32 + 1, 2**52 + 1])
@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (70, 9), (30_000, 7), (3, 70_000)])
def test_integers_are_converted_exactly(largest, shape):
    whole = np.random.default_rng(0).integers(-99, 99, shape)
    whole[-1, -1] = largest
    wider = np.tile(whole, (2, 2))
    views = wider[shape[0] :, shape[1] :], np.asfortranarray(wider)[shape[0] :, shape[1] :]
    for X in whole, np.asfortranarray(whole), whole[::-1], whole[:, ::-1], *views:
        (block,) = array_matrix(X, "X", n_threads=2).blocks
        assert_array_equal(block.astype(np.int64), X)
    assert array_matrix(whole, "X").blocks[0].itemsize == (4 if abs(largest) < 2**24 else 8)
