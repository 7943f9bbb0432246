import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith._kernels.arrow import read_vector
from oddsmith._kernels.labels import count_pairs, number_fixed_strings, number_objects

# Lengths on both sides of a word and of Arrow's inline limit, differing in any one place.
WORDS = st.lists(st.none() | st.text("aé\0", max_size=3) | st.text("ab", min_size=7, max_size=18))


def check(result, values, order=list):
    codes, distinct = result
    assert list(distinct) == order(value for value in dict.fromkeys(values) if value is not None)
    assert [None if code < 0 else distinct[code] for code in codes] == values


@pytest.mark.parametrize("kind", ["string", "large_string", "string_view", "binary", "polars"])
@given(WORDS, st.integers(0, 9), st.integers(0, 9))
def test_arrow_text_in_sliced_chunks(kind, words, skip, split):
    if kind == "binary":
        words = [word if word is None else word.encode() for word in words]
    if kind == "polars":
        whole = pl.Series(words * 2, dtype=pl.String)[skip:]
        column = pl.concat([whole[:split], whole[split:]], rechunk=False)
    else:
        whole = pa.array(words * 2, getattr(pa, kind)())[skip:]
        column = pa.chunked_array([whole[:split], whole[split:]])
    check(read_vector(column), (words * 2)[skip:], sorted)


def test_many_distinct_labels():
    words = [f"customer-{k:06}" for k in np.random.default_rng(0).integers(40_000, size=60_000)]
    check(read_vector(pl.Series(words)), words, sorted)
    check(number_objects(words), words)
    check(number_objects(np.array(words, object)[::-2]), words[::-2])
    fixed = np.array(words, "S")
    check(number_fixed_strings(fixed.view(np.uint8), 15, len(words)), fixed.tolist())


def test_objects_are_compared_by_value():
    codes, distinct = number_objects([1, (2, 3), 1.0, "1", (2, 3)])
    assert (codes.tolist(), distinct) == ([0, 1, 0, 2, 1], [1, (2, 3), "1"])


def test_offsets_outside_the_text_are_refused():
    buffers = [None, pa.py_buffer(np.array([0, 900, 3], np.int32)), pa.py_buffer(b"abc")]
    with pytest.raises(ValueError, match="outside its buffer"):
        read_vector(pa.chunked_array([pa.Array.from_buffers(pa.string(), 2, buffers)]))


@pytest.mark.parametrize("n", [0, 5, 20_001])
@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (3, 5)])
def test_pairs_are_counted(n, shape):
    rng = np.random.default_rng(0)
    pairs = tuple(rng.integers(size, size=n, dtype=np.int32) for size in shape)
    for weights in None, rng.random(n):
        np.add.at(expected := np.zeros(shape), pairs, 1 if weights is None else weights)
        np.testing.assert_array_equal(count_pairs(*pairs, weights, *shape), expected)
    with pytest.raises(ValueError, match="no level"):
        count_pairs(np.int32([-1]), np.int32([0]), None, 3, 5)
