from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from oddsmith._input.columns import read_column
from oddsmith._input.labels import encode_binary, encode_classes
from oddsmith._input.vectors import check_aligned, numeric_vector, weight_vector

VECTORS = [
    list,
    tuple,
    np.array,
    lambda values: np.array(values)[:, None],
    lambda values: np.array(values, object),
    pd.Series,
    pd.Categorical,
    lambda values: pd.DataFrame({"name": values}).convert_dtypes(),
    pl.Series,
    pa.array,
    lambda values: pa.array(values).dictionary_encode(),
    lambda values: pa.chunked_array([pa.array(values[::-1] + values)[len(values) :]]),
]


@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (1.0, 2.5), (False, True), ("no", "yes")])
def test_the_larger_label_is_positive(vector, labels):
    low, high = labels
    y = vector([high, low, low, high])
    mask, classes = encode_binary(y, None, "y")
    assert mask.tolist() == [True, False, False, True]
    assert repr(classes) == repr(labels)
    mask, classes = encode_binary(y, low, "y")
    assert mask.tolist() == [False, True, True, False]
    assert classes == (high, low)
    with pytest.raises(ValueError, match=r"y has a missing value .* in row 2"):
        encode_binary(vector([high, low, None]), None, "y")


@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQefdg", ">f8", ">i4"])
def test_labels_of_any_dtype_and_stride(dtype):
    y = np.array([3, 9, 7, 9, 7, 9, 3], dtype)
    mask, classes = encode_binary(y[::-2])
    assert (mask.tolist(), classes) == ([False, True, True, False], (3, 7))
    with pytest.raises(ValueError, match=r"a third label, 7(.0)?, first appears in row 2"):
        encode_binary(y)


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(["bad", "good"], ["good", "unused", "bad"]),
        pl.Series(["bad", "good"], dtype=pl.Enum(["good", "unused", "bad"])),
        pa.DictionaryArray.from_arrays([2, 0], ["good", "unused", "bad"], ordered=True),
    ],
)
def test_the_last_declared_level_is_positive(y):
    mask, classes = encode_binary(y)
    assert (mask.tolist(), classes) == ([True, False], ("good", "bad"))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([], "no rows"),
        ([1, 1], "only one class, 1"),
        ([True], "only one class, True"),
        ([np.nan, 0, 1], "missing value .* row 0"),
        ([0, np.inf], "infinite value .* row 1"),
        (["a", np.nan, "b"], "missing value .* row 1"),
        ([1, "1", 0], "1 in row 0 and '1' in row 1"),
        (np.ma.array([0, 1, 1], mask=[0, 0, 1]), "missing value .* row 2"),
        (np.eye(3), r"shape \(3, 3\)"),
        ([1j, 0], "complex"),
        ([date(2020, 1, 1), date(2021, 1, 1)], "convert it to a number"),
        ({0, 1}, "not a set"),
        (pd.Series([np.ones(2), np.zeros(2)]), "one number or label in each row"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        encode_binary(y)


def test_positive_must_be_a_label():
    with pytest.raises(ValueError, match="positive='1' is not a label of y: 0 or 1"):
        encode_binary([0, 1], "1")


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("abé", max_size=20), min_size=2, unique=True), st.randoms())
def test_text_is_numbered_in_sorted_order(levels, random):
    values = levels + random.choices(levels, k=30)
    for vector in np.array, pa.array, pd.Series, pl.Series, list:
        codes, classes = encode_classes(vector(values))
        assert list(classes) == sorted(levels)
        assert [classes[code] for code in codes] == values


@pytest.mark.parametrize(
    "vector", [np.array, pa.array, pl.Series, lambda v: pl.Series(v, dtype=pl.Categorical)]
)
def test_many_levels(vector):
    values = [f"id{i * i % 30_011}" for i in range(70_000)]
    levels, expected = np.unique(values, return_inverse=True)
    codes, classes = encode_classes(vector(values))
    assert list(classes) == levels.tolist()
    assert_array_equal(codes, expected)


def test_large_identifiers_stay_distinct_beside_nulls():
    ids = [2**60, None, 2**60 + 1]
    for vector in list, pl.Series, pa.array, lambda v: pd.array(v, "Int64"):
        codes, levels = read_column(vector(ids), "id")
        assert (levels[codes[0]], codes[1], levels[codes[2]]) == (ids[0], -1, ids[2])


@pytest.mark.parametrize("vector", [list, pd.Series, pl.Series, pa.array])
def test_decimal_identifiers_stay_distinct(vector):
    ids = [7, 2**60, 2**60 + 1]
    assert read_column(vector(list(map(Decimal, ids))), "id").tolist() == ids
    assert read_column(vector([Decimal("0.5"), Decimal(2**60)]), "x").tolist() == [0.5, 2.0**60]


def test_integers_beyond_int64_are_not_merged():
    ids = [1, 2**63 + 1, 2**63 + 2]
    assert read_column(ids, "id").tolist() == ids
    assert read_column([1, 2**70, 1e300], "x").tolist() == [1, 2.0**70, 1e300]
    with pytest.raises(ValueError, match="id holds integers of over 64 bits"):
        read_column([2**70, 2**70 + 1], "id")


def test_numeric_vectors():
    x = np.arange(4.0)
    assert numeric_vector(x, "x") is x
    assert numeric_vector(x[::2], "x").flags.c_contiguous
    for vector in list, pl.Series, pa.array:
        assert numeric_vector(vector([Decimal("1.5")]), "x").tolist() == [1.5]
    with pytest.raises(TypeError, match="x must be numeric, but holds '2' in row 0"):
        numeric_vector(["2", "1"], "x")
    with pytest.raises(ValueError, match="9007199254740993 in row 1, which float64 cannot hold"):
        numeric_vector(np.array([2**60, 2**53 + 1]), "x")


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative, but holds -1.0 in row 1"),
        ([1, np.nan], "missing value .* row 1"),
        ([-np.inf, 1], "infinite value .* row 0"),
        ([0, 0], "all zero"),
        ([1], "1 rows, but 2"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        weight_vector(weights, 2)


def test_indexes_must_agree():
    y = pd.Series([0, 1, 1])
    check_aligned(y=y, score=y.set_axis([0, 1, 2]), weights=np.ones(3), other=None)
    with pytest.raises(
        ValueError, match="y and score have different pandas indexes, first in row 1"
    ):
        check_aligned(y=y, score=y.iloc[[0, 2, 1]])
