import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from streaming.batches import Batches, assert_same_fit, make_frame

import oddsmith as om
from oddsmith._streaming import detect, sources

FRAME = make_frame(3000)
FORMULA = "binomial ~ a + g + flag"
X, Y = FRAME[["a", "b", "c"]].to_numpy(), (FRAME.binomial == "yes").to_numpy()


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, dict])
def test_frame_libraries(convert):
    fit = om.glm(FORMULA, lambda: map(convert, Batches(FRAME)()))
    assert_same_fit(fit, om.glm(FORMULA, FRAME))


def test_a_partitioned_parquet_data_set(tmp_path):
    pq.write_to_dataset(pa.Table.from_pandas(FRAME), tmp_path, partition_cols=["g"])
    data = ds.dataset(tmp_path, partitioning="hive")
    assert_same_fit(om.glm(FORMULA, data, weights="w"), om.glm(FORMULA, FRAME, weights="w"))
    some = data.filter(ds.field("b") > 0)
    assert_same_fit(om.glm(FORMULA, some), om.glm(FORMULA, FRAME[FRAME.b > 0]))


@pytest.mark.parametrize("opener", [ds.dataset, pq.ParquetFile])
def test_parquet_keeps_declared_levels_and_hides_the_index(tmp_path, opener):
    frame = FRAME[["binomial", "a", "g"]].astype({"g": pd.CategoricalDtype(list("sqrp"))})
    frame = frame[frame.a > -1]
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=600)
    fit = om.glm("binomial ~ .", opener(tmp_path / "rows.parquet"))
    assert_same_fit(fit, om.glm("binomial ~ .", frame))


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8", "f2", "i1"])
def test_mapped_arrays_are_not_copied(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(detect, "_SMALL_COPY", 0)
    monkeypatch.setattr(sources, "BATCH_VALUES", 0)
    rng = np.random.default_rng(0)
    values, y = rng.integers(0, 3, (60_000, 40)), rng.random(60_000) < 0.4
    weights = rng.integers(1, 3, len(y))
    np.save(tmp_path / "X.npy", values.astype(dtype))
    mapped, expected = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        om.glm(values, y, weights=weights),
    )
    om.glm(Batches(X, Y))  # Loads the modules.
    tracemalloc.start()
    fit = om.glm(mapped, y, weights=weights)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3
    assert_allclose(fit.coef, expected.coef, atol=1e-8)


def test_a_mapped_array_with_missing_values(tmp_path, monkeypatch):
    monkeypatch.setattr(detect, "_SMALL_COPY", 0)
    monkeypatch.setattr(sources, "BATCH_VALUES", 0)
    values, y = np.tile(X, (3, 1)).astype(">f8"), np.tile(Y, 3)
    values[5000, 1] = np.nan
    np.save(tmp_path / "X.npy", values)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    with pytest.raises(ValueError, match=r"column 1 of X.*in row 5000;"):
        om.glm(mapped, y)
    assert_same_fit(om.glm(mapped, y, missing="drop"), om.glm(values, y, missing="drop"))
    assert om.glm(mapped, y, missing="drop", firth=True).firth


@pytest.mark.parametrize(
    "once",
    [Batches(FRAME)(), iter([FRAME]), pa.Table.from_pandas(FRAME).to_reader()],
    ids=["generator", "iterator", "reader"],
)
@pytest.mark.parametrize("fit", [om.glm, om.path])
def test_one_shot_iterators(once, fit):
    with pytest.raises(TypeError, match="only once"):
        fit(FORMULA, once)


def test_a_function_that_returns_the_same_iterator():
    once = Batches(FRAME)()
    with pytest.raises(ValueError, match="had 3,000 rows, and now has 0"):
        om.glm(FORMULA, lambda: once)


@pytest.mark.parametrize(
    "changed",
    [
        FRAME[1:],
        FRAME.assign(a=FRAME.a + 1e-13 * (FRAME.index == 7)),
        FRAME.assign(binomial=FRAME.binomial.to_numpy()[::-1]),
        FRAME.assign(g=FRAME.g.to_numpy()[::-1]),
    ],
)
def test_a_source_that_changes(changed):
    frames = iter([FRAME, FRAME, changed])
    with pytest.raises(ValueError, match="changed between passes"):
        om.glm(FORMULA, lambda: Batches(next(frames))())


def test_rows_may_come_in_another_order_each_time():
    rng = np.random.default_rng(0)

    def shuffled():
        return Batches(FRAME.sample(frac=1, random_state=rng), size=rng.integers(500, 1500))()

    assert_same_fit(om.glm(FORMULA, shuffled), om.glm(FORMULA, FRAME))


def spoilt(column, value, row=1405):
    return Batches(FRAME.assign(**{column: FRAME[column].mask(FRAME.index == row, value)}))


def declared(*orders):
    return lambda: (FRAME.astype({"g": pd.CategoricalDtype(list(order))}) for order in orders)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (spoilt("a", np.nan), {}, "'a' has a missing value.* row 5 of batch 2"),
        (spoilt("a", np.inf), {}, "'a' has an infinite value.* row 5 of batch 2"),
        (spoilt("w", -1), {"weights": "w"}, "negative.* row 5 of batch 2"),
        (spoilt("binomial", "maybe"), {}, "'maybe', first appears in row 5 of batch 2"),
        (Batches(FRAME.assign(w=0)), {"weights": "w"}, "all zero"),
        (Batches(FRAME.assign(binomial="no")), {}, "only one class"),
        (Batches(FRAME.assign(a=np.nan)), {"missing": "drop"}, "no rows are left"),
        (Batches(FRAME.assign(a=FRAME.a * 1e200)), {}, "rescale it"),
        (list, {}, "no rows"),
        (lambda: FRAME, {}, "must yield frames"),
        (lambda: [(X, Y)], {}, "must yield frames"),
        (lambda: [FRAME, FRAME.drop(columns="a")], {}, r"no column 'a'.*\(in batch 1\)"),
        (lambda: [FRAME, FRAME.assign(g=1)], {}, "'g' holds labels in some batches"),
        (declared("spqr", "rqps"), {}, "order is unclear"),
        (Batches(FRAME), {"weights": FRAME.w}, "must be the name of a column"),
        (Batches(FRAME), {"firth": True}, "firth=True needs the data in memory"),
        (Batches(FRAME), {"cluster": "k"}, "cluster needs the data in memory"),
        (Batches(FRAME), {"missing": "skip"}, "missing must be"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        om.glm(FORMULA, data, **options)


def test_bad_pairs():
    with pytest.raises(ValueError, match="2 columns in one batch and 3 in another"):
        om.glm(lambda: [(X, Y), (X[:, :2], Y)])
    with pytest.raises(TypeError, match="leave out y"):
        om.glm(Batches(X, Y), Y)
    with pytest.raises(TypeError, match="y must hold a value"):
        om.glm(X)


def test_an_error_in_the_users_function_is_left_alone():
    def source():
        yield FRAME
        raise ValueError("cannot parse row 3")

    with pytest.raises(ValueError, match=r"^cannot parse row 3$"):
        om.glm(FORMULA, source)
