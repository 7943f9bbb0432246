"""Find columns by name in a data frame of any library, or in a dict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping
from difflib import get_close_matches
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.columns import Column, is_series, library_of, read_column
from oddsmith._input.evaluate import column_title
from oddsmith._input.factors import Factor, listed
from oddsmith._input.vectors import check_aligned

# pandas takes as long to hand over one column as to copy this many values.
_SHORT = 5_000
# Selecting any number of columns at once takes as long as handing over this many.
_MANY = 9
_NUMBER_TYPES = frozenset(type(np.dtype(code)) for code in "?bhilqBHILQfd")


class Table:
    """Named columns of one length. A single value in a dict stands for a whole column."""

    def __init__(self, source: Any, keys: Iterable[Any], n_rows: int | None) -> None:
        self.source, self.n_rows, self._keys = source, n_rows, list(keys)
        self.names = tuple(map(str, self._keys))
        self._positions = dict(zip(self.names, count()))
        self._repeated: Container[str] = ()
        if len(self._positions) < len(self.names):
            self._repeated = {name for name, times in Counter(self.names).items() if times > 1}

    @property
    def has_plain_names(self) -> bool:
        """Whether this is a library's frame whose columns' names are distinct strings."""
        is_frame = self.n_rows is not None and not isinstance(self.source, np.ndarray)
        return is_frame and not self._repeated and self._keys == list(self.names)

    def require(self, names: Iterable[str]) -> None:
        absent = [name for name in names if name not in self._positions]
        if absent:
            close = get_close_matches(absent[0], self.names[:10_000], 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(self.names)}"
            raise ValueError(f"data has no column {listed(absent)}; {hint}")

    def raw(self, name: str) -> Any:
        """Return a column as its library holds it."""
        if name not in self._positions:
            self.require([name])
        if name in self._repeated:
            raise ValueError(f"data has more than one column named {name!r}")
        return self.source[self._keys[self._positions[name]]]

    def read(self, names: Iterable[str], **others: Any) -> tuple[dict[str, Column], int]:
        """Return some columns and the number of rows; `others` must line up with them."""
        names = list(names)
        self.require(names)
        if self.n_rows is not None:
            check_aligned(data=self.source, **others)
            return dict(zip(names, self._columns(names), strict=True)), self.n_rows
        raw = {column_title(name): self.raw(name) for name in names}
        check_aligned(**raw, **others)
        n_rows = self._spread(raw)
        return dict(zip(names, map(read_column, raw.values(), raw), strict=True)), n_rows

    def as_block(self) -> NDArray[Any] | None:
        """Return all of the columns as one array of exact numbers, if that is quick."""
        return None

    def as_numeric_block(self) -> NDArray[Any] | None:
        """Like `as_block`, but only if no column is a factor: of truth values, or of numbers."""
        return None

    def _columns(self, names: list[str]) -> list[Column]:
        return [read_column(self.raw(name), column_title(name)) for name in names]

    def _spread(self, raw: dict[str, Any]) -> int:
        """Check the lengths of a dict's columns, and repeat its single values to match."""
        measured = raw or {column_title(str(key)): value for key, value in self.source.items()}
        lengths = {title: n for title, value in measured.items() if (n := _size(value)) is not None}
        first, n_rows = next(iter(lengths.items()), ("", 1))
        for title, values in raw.items():
            if title not in lengths:
                column = read_column([values], title)
                raw[title] = (
                    Factor(column.codes.repeat(n_rows), column.levels)
                    if isinstance(column, Factor)
                    else column.repeat(n_rows)
                )
            elif lengths[title] != n_rows:
                raise ValueError(f"{title} has {lengths[title]:,} rows, but {first} has {n_rows:,}")
        return n_rows


class _PolarsTable(Table):
    def _columns(self, names: list[str]) -> list[Column]:
        return list(map(read_column, map(self.source.get_column, names), map(column_title, names)))


class _ArrowTable(Table):
    def __init__(self, source: Any) -> None:
        schema = source.schema
        self._from_pandas = schema.pandas_metadata or {}
        super().__init__(source, variable_names(schema), len(source))

    def raw(self, name: str) -> Any:
        """Mark a dictionary as ordered if it was a pandas categorical."""
        values = super().raw(name)
        if not self._from_pandas or getattr(values.type, "ordered", True):
            return values
        import pyarrow as pa

        described = self._from_pandas.get("columns", ())
        if any((c["name"], c["pandas_type"]) == (name, "categorical") for c in described):
            array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)
        return values


def variable_names(schema: Any) -> list[str]:
    """List an Arrow schema's columns, but not those in which pandas stored an irregular index."""
    index = (schema.pandas_metadata or {}).get("index_columns", ())
    return [name for name in schema.names if name not in index]


class _PandasTable(Table):
    """Takes numeric columns from one array where that saves making a Series of each."""

    def as_block(self) -> NDArray[Any] | None:
        is_short = len(self.source) <= _SHORT
        if not (is_short or _is_whole(self.source)):
            return None
        block: NDArray[Any] = self.source.to_numpy()
        if type(block.dtype) not in _NUMBER_TYPES or not (
            block.dtype.isnative and block.flags.aligned
        ):
            return None
        # Joining columns of several types may have rounded large integers.
        is_doubted = is_short and block.dtype.kind == "f"
        return None if is_doubted and not np.abs(block).max(initial=0) < 2**53 else block

    def as_numeric_block(self) -> NDArray[Any] | None:
        dtypes = set(self.source.dtypes.tolist())
        is_numeric = all(type(each) in _NUMBER_TYPES and each.kind != "b" for each in dtypes)
        return self.as_block() if is_numeric else None

    def _columns(self, names: list[str]) -> list[Column]:
        if self._repeated or len(names) < max(4, len(self.names) / 20):
            return super()._columns(names)
        numbers = self._numbers([self._positions[name] for name in names])
        if len(numbers) == len(names):
            return [numbers[self._positions[name]] for name in names]
        rest = iter(super()._columns([n for n in names if self._positions[n] not in numbers]))
        return [numbers[j] if j in numbers else next(rest) for j in map(self._positions.get, names)]

    def _numbers(self, wanted: list[int]) -> dict[Any, NDArray[Any]]:
        """Return all of the wanted columns that have one of NumPy's usual types, or none."""
        frame, dtypes = self.source, self.source.dtypes.tolist()
        is_number = [type(dtype) in _NUMBER_TYPES and dtype.isnative for dtype in dtypes]
        wanted = places = [j for j in wanted if is_number[j]]
        is_short = len(frame) <= _SHORT
        if all(is_number) and (2 * len(wanted) >= len(dtypes) if is_short else _is_whole(frame)):
            places = list(range(len(dtypes)))
        elif is_short and len(wanted) > _MANY:
            frame = frame.take(wanted, axis=1)
        else:
            return {}
        kinds = {dtypes[j] for j in places}
        block = frame.to_numpy(None if len(kinds) == 1 else np.float64).T
        columns = dict(zip(places, block, strict=True))
        if len(kinds) > 1:
            changed = [j for j in wanted if dtypes[j] != block.dtype]
            wide = [columns[j] for j in changed if dtypes[j].itemsize == 8]
            if wide and np.abs(wide).max(initial=0) >= 2**53:
                return {}
            columns |= {j: columns[j].astype(dtypes[j]) for j in changed}
        return {j: columns[j] for j in wanted}


def _is_whole(frame: Any) -> bool:
    """Say whether a pandas frame is one array, which `to_numpy` then returns without a copy."""
    top = frame.iloc[:1]
    return np.may_share_memory(top.to_numpy(), top.to_numpy())


def as_table(data: Any) -> Table | None:
    """Wrap a frame, a dict of columns or a structured array; return None for anything else."""
    if isinstance(data, np.ndarray):
        return Table(data, data.dtype.names, len(data)) if data.dtype.names else None
    if isinstance(data, Table):
        return data
    library = library_of(data)
    shape: Any = getattr(data, "shape", ()) if library in ("pandas", "polars") else ()
    if len(shape) == 2:
        if library == "pandas":
            return _PandasTable(data, data.columns.tolist(), shape[0])
        return _PolarsTable(data, data.columns, shape[0])
    if library == "pyarrow" and hasattr(type(data), "column_names"):
        return _ArrowTable(data)
    if library != "scipy" and isinstance(data, Mapping):
        return Table(data, data, None)
    if library == "narwhals":
        return as_table(data.to_native())
    if library == "scipy" or isinstance(data, list | tuple | str | None) or is_series(data):
        return None

    import narwhals.stable.v2 as nw

    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return as_table(frame.collect())
    return as_table(frame.to_arrow()) if isinstance(frame, nw.DataFrame) else None


def as_predictor_table(X: Any) -> Table | None:
    """Like `as_table`, but a library's vector is a table of one column."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return None
    if is_series(X):
        name = getattr(X, "name", None)
        return as_table({"x0" if name is None or name == "" else name: X})
    return as_table(X)


def _size(values: Any) -> int | None:
    if isinstance(values, Factor):
        return len(values.codes)
    if isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0:
        return None
    return len(values) if hasattr(values, "__len__") else None
