import gc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oddsmith._kernels.arrow import joined_field_names, joined_text, read_frame, read_vector


def as_list(parts):
    if not isinstance(parts, tuple):
        return parts.tolist()
    if isinstance(parts[1], tuple):
        return [None if code < 0 else parts[1][code] for code in parts[0]]
    assert not parts[0][parts[1]].any()
    return np.ma.array(*parts[:1], mask=parts[1]).tolist()


@pytest.mark.parametrize("dtype", "?bBhHiIlLefd")
@given(st.lists(st.none() | st.integers(0, 99)), st.integers(0, 11), st.integers(0, 11))
def test_numbers_in_sliced_chunks(dtype, values, skip, split):
    numbers = np.array([7 if value is None else value for value in values * 2], dtype)
    whole = pa.array(numbers, mask=np.array([v is None for v in values * 2], bool))[skip:]
    for column in whole, pa.chunked_array([whole[:split], whole[split:]]), pl.Series(whole):
        # polars 1 may widen float16.
        held = column.to_arrow() if isinstance(column, pl.Series) else column
        parts = read_vector(column)
        assert as_list(parts) == whole.to_pylist()
        assert (
            parts[0] if isinstance(parts, tuple) else parts
        ).dtype == held.type.to_pandas_dtype()


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 20))
def test_frames_with_uneven_chunks(start, first, second):
    numbers = pa.array([None if i % 7 == 3 else i for i in range(20)])
    words = pa.array([f"é{i % 3}" for i in range(20)])
    table = pa.table(
        {
            "n": pa.chunked_array([numbers[:first], numbers[first:]]),
            "é": pa.chunked_array([words[:second], words[second:]]),
            "b": np.arange(20) % 3 == 0,
        }
    ).slice(start)
    expected = list(table.to_pydict().values())
    records = pa.chunked_array([pa.StructArray.from_arrays([numbers, words], "ab")[start:]])
    assert [as_list(parts) for parts in read_frame(records)] == expected[:2]
    for frame in table, pl.from_arrow(table, rechunk=False):
        assert [as_list(parts) for parts in read_frame(frame)] == expected
    assert joined_field_names(table.schema).decode() == "n\0é\0b\0"


def test_other_types_are_left_alone():
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2020-01", periods=2, freq="M"),
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"]),
            "code": pd.Categorical([3, 4]),
            "list": [[1], [2]],
            "null": [None, None],
        }
    )
    assert read_frame(pa.table(frame)) == [None] * 5
    noted = pa.schema([pa.field("x", pa.int8(), metadata={"unit": "ARROW:extension:name"})])
    assert read_frame(pa.table({"x": [1]}, schema=noted))[0].tolist() == [1]
    with pytest.raises(TypeError, match="not a frame"):
        read_frame(pa.chunked_array([[1]]))
    with pytest.raises(ValueError, match="not a frame"):
        read_frame(pa.chunked_array([[{"a": 1}, None]]))


def test_a_column_holds_its_own_memory_and_no_other():
    gc.collect()
    before = pa.total_allocated_bytes()
    column = read_frame(pa.table({name: list(range(8_000)) for name in "abc"}))[1]
    assert not column.flags.writeable
    assert pa.total_allocated_bytes() - before in range(64_000, 128_000)
    assert column.tolist() == list(range(8_000))
    del column
    assert pa.total_allocated_bytes() == before


def test_names_are_joined_only_where_they_can_be_split_again():
    def joined(*chunks):
        return joined_text(pa.chunked_array(chunks, pa.large_string()))

    assert joined(pa.array(["skip", "a", "", "é"], pa.large_string())[1:]).decode() == "a\0\0é\0"
    assert joined(["a", None]) is joined(["a\0b"]) is None
    assert joined(["a"], ["b"]) == b"a\0b\0"
