import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import oddsmith as om
from oddsmith._input import prepare, refuse_non_finite, to_dense
from oddsmith._input.again import prepare_again


def logit(first, second, **options):
    return prepare(first, second, family="binomial", **options)


def test_every_library_gives_the_same_matrix(frame_of, data):
    g, h = data["g"], data["h"]
    columns = [data["x"], data["z.1"], g == "b", g == "c", h == "v", data["b"], data["k"]]
    predictors = {name: column for name, column in data.items() if name != "y"}
    for problem in logit("y ~ .", frame_of(data)), logit(frame_of(predictors), data["y"]):
        assert problem.recipe.names[1:] == ("x", "z.1", "gb", "gc", "hv", "bTRUE", "k")
        assert_array_equal(to_dense(problem.matrix), np.column_stack(columns))
        assert_array_equal(problem.y, data["y"])
        for rows in slice(None), slice(1):
            shuffled = frame_of({name: data[name][rows] for name in sorted(data)})
            matrix, _ = problem.recipe.matrix(shuffled)
            assert_array_equal(to_dense(matrix), np.column_stack(columns)[rows])


def test_numeric_frames_are_matched_by_name(frame_of, data):
    problem = logit("y ~ k + x", frame_of({name: data[name] for name in ("x", "y", "k")}))
    expected = np.column_stack([data["k"], data["x"]])
    assert_array_equal(to_dense(problem.matrix), expected)
    matrix, _ = problem.recipe.matrix(frame_of({"x": data["x"], "k": data["k"]}))
    assert_array_equal(to_dense(matrix), expected)
    with pytest.raises(ValueError, match=r"column 'x' has an infinite value .* row 1"):
        problem.recipe.matrix(pd.DataFrame({"x": [1, np.inf], "k": [1, 2]}))
    with pytest.raises(ValueError, match="column 'k' holds 9007199254740993"):
        problem.recipe.matrix(pd.DataFrame({"x": [1.5], "k": [2**53 + 1]}))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_long_numeric_columns_are_not_copied(library):
    x = np.arange(20_000.0)
    frame = library({"a": x, "b": x.astype(np.float32)})
    blocks = logit(frame, x % 2).matrix.blocks
    for block, name in zip(blocks, "ab", strict=True):
        assert np.shares_memory(block, frame[name].to_numpy())


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        pa.Table.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"g": pl.Enum(["q", "c", "a", "b"])}),
        lambda frame: pl.from_pandas(frame).cast({"g": pl.Enum(["q", "c", "a", "b"])}).to_arrow(),
    ],
)
def test_declared_levels_keep_their_order_without_the_unused(convert, data):
    frame = pd.DataFrame({"y": data["y"], "g": pd.Categorical(data["g"], ["q", "c", "a", "b"])})
    recipe = logit("y ~ .", convert(frame.sample(frac=1, random_state=0))).recipe
    assert recipe.names == ("(Intercept)", "ga", "gb")


@pytest.mark.parametrize(
    ("notes", "name"),
    [
        ({"_PL_ENUM_VALUES": "1;b1;a"}, "ga"),
        ({"_PL_ENUM_VALUES2": "1;b1;a"}, "ga"),
        ({"POLARS.CATEGORICAL_TYPE": "ENUM"}, "ga"),
        ({"POLARS.CATEGORICAL_TYPE": "CATEGORICAL"}, "gb"),
    ],
)
def test_an_enum_from_polars_1_keeps_its_order(notes, name):
    column = pa.DictionaryArray.from_arrays([1, 0], ["b", "a"])
    table = pa.table([column], pa.schema([pa.field("g", column.type, metadata=notes)]))
    assert logit(table, [0, 1]).recipe.names[1] == name


def test_chunks_whose_dictionaries_hold_nulls():
    chunks = [pa.array([text, None]).dictionary_encode("encode") for text in "ba"]
    problem = logit(pa.table({"g": pa.chunked_array(chunks)}), [0, 0, 1, 1], missing="drop")
    assert (problem.recipe.names[1], to_dense(problem.matrix).tolist()) == ("gb", [[1], [0]])


@pytest.mark.parametrize("vector", [pl.Series, pa.array, lambda v: pd.array(v, "Int64"), list])
def test_large_integers_are_still_numbers_when_their_gaps_are_dropped(vector):
    problem = logit({"t": vector([2**60, None, -3])}, [0, 1, 1], missing="drop")
    assert to_dense(problem.matrix).tolist() == [[2**60], [-3]]
    with pytest.raises(ValueError, match="column 't' holds 9007199254740993"):
        logit({"t": vector([2**53 + 1, None, 3])}, [0, 1, 1], missing="drop")


def test_an_offset_must_line_up_with_a_frame_that_is_read_by_position():
    frame, offset = pd.DataFrame({"a": [1.0, 2.0]}), pd.Series([0.0, 1.0])
    recipe = logit(frame.to_numpy(), [0, 1], offset=offset).recipe
    assert recipe.matrix(frame, offset)[1].tolist() == [0, 1]
    with pytest.raises(ValueError, match="different pandas indexes"):
        recipe.matrix(frame, offset[::-1])


@pytest.mark.parametrize("first", ["f", "d"])
def test_a_short_wide_polars_frame(first):
    X = np.random.default_rng(0).normal(size=(6, 20)).astype(np.float32).astype(float)
    frame = pl.DataFrame({f"c{j}": x.astype("f" if j else first) for j, x in enumerate(X.T)})
    assert_array_equal(to_dense(logit(frame, np.arange(6) % 2).matrix), X)
    frame[4, "c17"] = None
    problem = logit(frame, np.arange(6) % 2, missing="drop")
    assert_array_equal(to_dense(problem.matrix), np.delete(X, 4, 0))


def test_bins_are_levels(data):
    frame = pd.DataFrame({"y": data["y"], "bin": pd.cut(data["k"], [0, 2, 10])})
    recipe = logit("y ~ bin", frame).recipe
    assert recipe.to_plain()["columns"]["variables"] == [["bin", ["(0, 2]", "(2, 10]"]]]
    assert recipe.row_scorer([1, 2])({"bin": pd.Interval(2, 10)}) == 3


@pytest.mark.parametrize("library", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("name", ["y", "x", "g", "b", "k"])
def test_missing_values(library, name, data):
    columns = {key: column.tolist() for key, column in data.items()}
    columns[name][4] = columns[name][9] = columns["h"][0] = None
    formula = "y ~ poly(x, 2) + g + b + C(k)"
    with pytest.raises(ValueError, match=rf"column '{name}' has a missing value .* in row 4"):
        logit(formula, library(columns))
    problem = logit(formula, library(columns), missing="drop", aligned={"fold": np.arange(36)})
    kept = np.delete(np.arange(36), [4, 9])
    clean = logit(formula, {key: column[kept] for key, column in data.items()})
    assert_array_equal(problem.rows, kept)
    assert_array_equal(problem.aligned["fold"], kept)
    assert problem.recipe.names == clean.recipe.names
    assert_array_equal(to_dense(problem.matrix), to_dense(clean.matrix))


def test_a_level_seen_only_in_dropped_rows_gets_no_column():
    columns = {"y": [0, 1, 0], "x": [1, 2, None], "g": ["b", "c", "a"]}
    assert logit("y ~ x + g", columns, missing="drop").recipe.names[1:] == ("x", "gc")


def test_indexes_must_agree(data):
    frame = pd.DataFrame(data)
    other = frame["k"][::-1]
    for call in (
        lambda: logit(frame[["x"]], frame["y"][::-1]),
        lambda: logit("y ~ x", frame, weights=other),
        lambda: logit("y ~ x", frame, aligned={"cluster": other}),
        lambda: logit("y ~ k", {"y": frame["y"], "k": other}),
        lambda: logit(data["x"], frame["y"], offset=other),
        lambda: logit("y ~ x", frame).recipe.matrix(frame, other),
    ):
        with pytest.raises(ValueError, match="different pandas indexes"):
            call()


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_dates_are_clusters_but_not_predictors(library, data):
    frame = library(data | {"day": data["k"].astype("M8[D]").astype("M8[ms]")})
    with pytest.raises(TypeError, match=r"column 'day' has type .* convert it to a number"):
        logit("y ~ day", frame)
    cluster = logit("y ~ x", frame, aligned={"cluster": "day"}).aligned["cluster"]
    assert_array_equal(np.unique(cluster, return_inverse=True)[1], data["k"] - 1)


def test_ambiguous_tables_are_refused(data):
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        logit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [0, 1])
    with pytest.raises(ValueError, match="column 'x' has 3 rows, but column 'y' has 36"):
        logit("y ~ x", data | {"x": [1, 2, 3]})
    with pytest.raises(TypeError, match="data must be a data frame"):
        logit("y ~ x", np.eye(2))


@pytest.mark.parametrize(
    "last",
    [[3, 1, 2, 1], [0.5, 1, 2, 1], [True, False, False, True], pd.Categorical([3, 1, 2, 1])],
)
def test_a_pandas_frame_read_as_one_block_equals_its_columns(last):
    columns = {"a b": np.array([1.0, 2, 4, 8]), "c": np.arange(4, dtype=np.int8), "d": last}
    y = np.array([0, 1, 1, np.nan])
    by_block = logit(pd.DataFrame(columns), y, missing="drop")
    by_column = logit({k: pd.Series(v) for k, v in columns.items()}, y, missing="drop")
    assert by_block.recipe.to_plain() == by_column.recipe.to_plain()
    assert_array_equal(to_dense(by_block.matrix), to_dense(by_column.matrix))


@pytest.mark.parametrize("n_rows", [8, 600, 20_000])
@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("types", ["dddd", "llll", "ffff", "dlfB", "L?dh", "dlU" + "id" * 5])
def test_any_mixture_of_types_at_any_length(types, library, n_rows):
    values = np.random.default_rng(0).permuted(np.indices((len(types), n_rows))[1] % 3, axis=1)
    columns = {f"c{j}": values[j].astype(code) for j, code in enumerate(types)}
    y = np.arange(n_rows) % 2
    expected = logit(columns, y)
    dense = to_dense(expected.matrix)
    for problem in logit(library(columns), y), logit("y ~ .", library({"y": y} | columns)):
        assert problem.recipe.names == expected.recipe.names
        assert repr(problem.classes) == "(0, 1)"
        assert_array_equal(to_dense(problem.matrix), dense)
        for new in columns, dict(reversed(columns.items())) | {"other": y}:
            assert_array_equal(to_dense(problem.recipe.matrix(library(new))[0]), dense)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_large_integers_beside_floats_are_not_rounded(library):
    columns = {name: [0.5, 1.5] for name in "abc"} | {"k": [1, 2**53 + 1]}
    for arguments in (library(columns), [0, 1]), ("y ~ .", library(columns | {"y": [0, 1]})):
        with pytest.raises(ValueError, match="column 'k' holds 9007199254740993"):
            logit(*arguments)


@pytest.mark.parametrize("other", [[1, 2], [1.5, 2], pd.Categorical([1, 2])])
def test_a_gap_in_numeric_categories_is_not_a_number(other):
    recipe = logit({"a": [1, 2], "b": [3, 5]}, [0, 1]).recipe
    frame = pd.DataFrame({"a": pd.Categorical([1, None]), "b": other})
    with pytest.raises(ValueError, match=r"column 'a' has a missing value .* row 1"):
        recipe.matrix(frame)
    with pytest.raises(ValueError, match=r"column 'a' has a missing value .* row 1"):
        logit(frame, [0, 1])


def test_columns_that_cannot_be_exported_do_not_matter(data):
    frame = pl.DataFrame(data).with_columns(o=pl.Series([object()] * 36, dtype=pl.Object))
    assert logit("y ~ . - o", frame).recipe.names == logit("y ~ .", data).recipe.names
    with pytest.raises(TypeError, match="column 'o' mixes values"):
        logit(frame.with_columns(o=pl.Series([1, "a"] * 18, dtype=pl.Object)), data["y"])


@pytest.mark.parametrize("dtype", [">f8", ">i8"])
def test_a_big_endian_frame(dtype, data):
    X = np.column_stack([data["k"], data["b"]])
    frame = pd.DataFrame(X.astype(dtype), columns=["a", "b"])
    assert_allclose(om.glm(frame, data["y"]).predict(frame), om.glm(X, data["y"]).predict(X))


def test_a_column_without_a_name(data):
    frame = pd.DataFrame({"g": data["g"], "x": data["x"]}).set_axis(["g", None], axis=1)
    assert_array_equal(to_dense(logit(frame, data["y"]).matrix)[:, -1], data["x"])


def outcome_of(call):
    try:
        return call()
    except (ValueError, TypeError) as error:
        return str(error)


@settings(max_examples=250, deadline=None)
@given(
    st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table]),
    st.lists(st.sampled_from("ddddflB?U"), min_size=2, max_size=8),
    st.sampled_from("dl?U"),
    st.sampled_from([9, 600]),
    st.sampled_from([None, None, np.nan, np.inf]),
    st.sampled_from(["raise", "drop"]),
    st.randoms(use_true_random=False),
)
def test_any_choice_of_a_frames_columns_reads_as_a_dicts_does(
    library, types, label, n_rows, flaw, missing, random
):
    rng = np.random.default_rng(0)
    columns = {f"c{j}": rng.permutation(np.arange(n_rows) % 3) for j in range(len(types))}
    columns = {name: v.astype(code) for (name, v), code in zip(columns.items(), types, strict=True)}
    if flaw and types[0] == "d":
        columns["c0"][4] = flaw
    chosen = random.sample(list(columns), len(columns) - random.randint(0, 1))
    formula = "y ~ " + " + ".join(sorted(chosen) if random.random() < 0.5 else chosen)
    columns["y"] = (np.arange(n_rows) % 2).astype(label)
    shuffled = dict(random.sample(list(columns.items()), len(columns)))

    def read(first, second):
        problem = logit(formula, first, missing=missing)
        refuse_non_finite(problem.matrix, problem.recipe, problem.rows)
        again = prepare_again(problem.recipe, second, None, {}, missing == "drop")[0]
        new = outcome_of(lambda: to_dense(problem.recipe.matrix(second)[0]).tolist())
        values = [(to_dense(each.matrix).tolist(), each.y.tolist()) for each in (problem, again)]
        return repr(problem.recipe.to_plain()), values, new

    expected = outcome_of(lambda: read(columns, columns))
    assert outcome_of(lambda: read(library(columns), library(shuffled))) == expected


def test_a_formula_sees_categories_among_numbers(data):
    frame = pd.DataFrame({name: data[name] for name in ("x", "z.1", "k", "y")})
    assert logit("y ~ .", frame).recipe.names[-1] == "k"
    frame = frame.assign(k=pd.Categorical(frame.k), y=pd.Categorical(frame.y, [1, 0]))
    problem = logit("y ~ .", frame)
    assert (problem.recipe.names[-2:], problem.classes) == (("k2", "k3"), (1, 0))


def test_frames_with_the_same_names_keep_their_own_labels(data):
    frame = pd.DataFrame({"é\0": data["x"], "": data["k"]})
    for labels in (0, 1), (0.0, 1.0), (False, True), ("no", "yes"), (1, 2):
        problem = logit(frame, pd.Series(np.array(labels)[data["y"]], name="label"))
        assert repr(problem.recipe.outcome.classes) == repr(labels)
        assert (problem.recipe.names[1:], problem.recipe.response) == (("é\0", ""), "label")
