"""Find columns by name in a data frame of any library, or in a dict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import count, filterfalse
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.arrays import array_matrix
from oddsmith._input.columns import (
    PLAIN_POLARS_TYPES,
    Column,
    from_arrow_parts,
    is_series,
    library_of,
    read_column,
)
from oddsmith._input.evaluate import column_title
from oddsmith._input.factors import Factor, listed
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.arrow import field_names, read_frame
from oddsmith._kernels.columns import are_complete, dense_blocks, is_kernel_ready
from oddsmith._kernels.libraries import library_of_class
from oddsmith._matrix import Matrix

# pandas takes as long to hand over one column as to copy this many values.
_SHORT = 16_000
# Selecting any number of columns at once takes as long as handing over this many.
_MANY = 9
# Up to this many values, asking pandas for them all may save asking for the columns' types.
_TINY = 4_000
_NUMBER_TYPES = frozenset(type(np.dtype(code)) for code in "bhilqBHILQfd")
_NAME = attrgetter("__name__")
_FLOAT_TYPES = frozenset({np.dtypes.Float32DType, np.dtypes.Float64DType})
_NUMPY_TYPES = _NUMBER_TYPES | {np.dtypes.BoolDType}


@lru_cache(maxsize=8)
def _index(names: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, int], frozenset[str]]:
    """Return the names, the same objects each time, their positions, and those that repeat."""
    repeated = frozenset(name for name, times in Counter(names).items() if times > 1)
    return names, dict(zip(names, count())), repeated


class Table:
    """Named columns of one length. A single value in a dict stands for a whole column."""

    def __init__(self, source: Any, keys: Iterable[Any], n_rows: int | None) -> None:
        self.source, self.n_rows, self._keys = source, n_rows, tuple(keys)
        self.names, self._positions, self._repeated = _index(tuple(map(str, self._keys)))

    @property
    def has_plain_names(self) -> bool:
        """Whether this is a library's frame whose columns' names are distinct strings."""
        is_frame = self.n_rows is not None and not isinstance(self.source, np.ndarray)
        return is_frame and not self._repeated and self._keys == self.names

    def require(self, names: Iterable[str]) -> None:
        if absent := list(filterfalse(self._positions.__contains__, names)):
            close = get_close_matches(absent[0], self.names[:10_000], 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(self.names)}"
            raise ValueError(f"data has no column {listed(absent)}; {hint}")

    def raw(self, name: str) -> Any:
        """Return a column as its library holds it."""
        if name not in self._positions or name in self._repeated:
            self.require([name])
            raise ValueError(f"data has more than one column named {name!r}")
        return self.source[self._keys[self._positions[name]]]

    def read(
        self, names: Iterable[str], are_numbers: bool = False, /, **others: Any
    ) -> tuple[dict[str, Column], int]:
        """Return some columns and the number of rows; `others` must line up with them.

        With `are_numbers`, integers and categories that are numbers may come as floats.
        """
        names = list(names)
        self.require(names)
        if self.n_rows is not None:
            if others:
                check_aligned(data=self.source, **others)
            columns = self._each(names) if self._repeated else self._together(names, are_numbers)
            return columns, self.n_rows
        raw = {column_title(name): self.raw(name) for name in names}
        check_aligned(**raw, **others)
        n_rows = self._spread(raw)
        return dict(zip(names, map(read_column, raw.values(), raw), strict=True)), n_rows

    def as_matrix(self, are_numbers: bool = False, once: bool = False) -> Matrix | None:
        """Return all of the columns, unscanned, if they are numbers that come quickly at once.

        `are_numbers` is as for `read`. With `once`, the matrix is only for `linear_predictors`.
        """
        return None

    def _each(self, names: Iterable[str]) -> dict[str, Column]:
        return {name: read_column(self.raw(name), column_title(name)) for name in names}

    def _together(self, names: list[str], are_numbers: bool) -> dict[str, Column]:
        """Like `_each`, for a frame whose names are distinct, by the quickest way that it has."""
        return self._each(names)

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


class _ExportedTable(Table):
    """Reads all of its columns in one exchange through Arrow's C interface."""

    _parts: list[Any] | None = None

    def as_matrix(self, are_numbers: bool = False, once: bool = False) -> Matrix | None:
        self._parts = parts = None if self._repeated else self._export(self.names)
        n_rows = self.n_rows or 0
        blocks = parts and dense_blocks(parts, n_rows)
        return Matrix(blocks, n_rows, len(self.names)) if blocks else None

    def _export(self, names: Sequence[str]) -> list[Any] | None:
        raise NotImplementedError

    def _together(self, names: list[str], are_numbers: bool) -> dict[str, Column]:
        is_all = len(set(names)) == len(self.names)
        exported = self.names if is_all else names
        parts = (is_all and self._parts) or self._export(exported)
        if parts is None:
            return self._each(names)
        found = dict(zip(exported, parts, strict=True))
        if not {np.ndarray}.issuperset(map(type, parts)):
            unusual = [name for name in names if found[name] is None]
            found = dict(zip(exported, map(from_arrow_parts, parts), strict=True))
            found |= self._each(unusual)
        return dict(zip(names, map(found.__getitem__, names), strict=True))


class _PolarsTable(_ExportedTable):
    def __init__(self, source: Any) -> None:
        super().__init__(source, source.columns, source.height)

    def raw(self, name: str) -> Any:
        if name not in self._positions:
            self.require([name])
        return self.source.get_column(name)

    def _export(self, names: Sequence[str]) -> list[Any] | None:
        # Selecting columns takes longer than handing each over.
        if not names or names is not self.names:
            return None
        kinds = map(_NAME, map(type, self.source.dtypes))
        return read_frame(self.source) if PLAIN_POLARS_TYPES.issuperset(kinds) else None


class _ArrowTable(_ExportedTable):
    def __init__(self, source: Any) -> None:
        schema = source.schema
        self._from_pandas = schema.pandas_metadata or {}
        super().__init__(source, variable_names(schema), len(source))

    def _export(self, names: Sequence[str]) -> list[Any] | None:
        is_all = names is self.names and not self._from_pandas
        return read_frame(self.source if is_all else self.source.select(names))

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
    index, names = (schema.pandas_metadata or {}).get("index_columns"), field_names(schema)
    return [name for name in names if name not in index] if index else names


class _PandasTable(Table):
    """Takes numeric columns from one array where that saves making a Series of each."""

    n_rows: int
    _known_types: list[Any] | None = None

    def __init__(self, source: Any) -> None:
        labels = source.columns
        # For the usual text, Arrow is the quicker way to the same list.
        is_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"
        keys = labels.array.__arrow_array__().to_pylist() if is_arrow else labels.tolist()
        super().__init__(source, keys, len(source.index))

    def as_matrix(self, are_numbers: bool = False, once: bool = False) -> Matrix | None:
        block = None if self._repeated or not self.names else self._block(are_numbers)
        if block is None:
            return None
        if once or is_kernel_ready(block):
            return Matrix((block,), self.n_rows, len(self.names))
        return array_matrix(block, "X")

    # Beside integers, pandas casts a missing category to an integer, which is not trusted below.
    @np.errstate(invalid="ignore")
    def _block(self, are_numbers: bool) -> NDArray[Any] | None:
        """Return the frame as one array of exact numbers, if that is quick."""
        is_tiny = self.n_rows * len(self.names) <= _TINY
        if not (is_tiny or (self._has_only(_NUMBER_TYPES) and self._is_quick())):
            return None
        block: NDArray[Any] = self.source.to_numpy()
        if type(block.dtype) not in _NUMBER_TYPES:
            return None
        # Only columns that are one array, and so of one type, come as a read-only view.
        if not block.flags.writeable and len(self.names) > 1:
            return block
        if is_tiny and are_numbers and block.dtype.kind == "f":
            return block if _is_exact(block) else None
        is_exact = self._has_only(_FLOAT_TYPES) or (
            self._has_only(_NUMBER_TYPES) and _is_exact(block)
        )
        return block if is_exact else None

    def _dtypes(self) -> list[Any]:
        if self._known_types is None:
            self._known_types = self.source.dtypes.tolist()
        return self._known_types

    def _has_only(self, kinds: frozenset[Any]) -> bool:
        return kinds.issuperset(map(type, self._dtypes()))

    def _is_quick(self) -> bool:
        """Say whether the frame is short, or is one array, which `to_numpy` does not copy."""
        if self.n_rows <= _SHORT:
            return True
        if len(set(self._dtypes())) > 1:
            return False
        top = self.source.iloc[:1]
        return np.may_share_memory(top.to_numpy(), top.to_numpy())

    def _looks_numeric(self, numeric: list[str]) -> bool:
        """Say whether a tiny frame has few other columns, and those begin with a number."""
        if not 0 < self.n_rows * len(self.names) <= _TINY or len(self.names) > 1.5 * len(numeric):
            return False
        others = map(self._positions.__getitem__, self._positions.keys() - numeric)
        return all(isinstance(self.source.iat[0, j], np.number) for j in others)

    def _together(self, names: list[str], are_numbers: bool) -> dict[str, Column]:
        if are_numbers and self._looks_numeric(names) and (block := self._block(True)) is not None:
            return {name: block[:, self._positions[name]] for name in names}
        if len(names) < max(4, len(self.names) / 20):
            return self._each(names)
        frame, dtypes, taken = self.source, self._dtypes(), self.names
        is_most = self.n_rows > _SHORT or 2 * len(names) >= len(taken)
        if not (is_most and self._has_only(_NUMPY_TYPES) and self._is_quick()):
            wanted = [
                j
                for j in map(self._positions.__getitem__, names)
                if type(dtypes[j]) in _NUMPY_TYPES and dtypes[j].isnative
            ]
            if self.n_rows > _SHORT or len(wanted) <= _MANY:
                return self._each(names)
            frame = frame.take(wanted, axis=1)
            dtypes, taken = [dtypes[j] for j in wanted], tuple(taken[j] for j in wanted)
        found = _split(frame, taken, dtypes)
        found |= self._each(filterfalse(found.__contains__, names))
        return dict(zip(names, map(found.__getitem__, names), strict=True))


def _split(frame: Any, names: Sequence[str], dtypes: list[Any]) -> dict[str, Any]:
    """Return the columns of a pandas frame of NumPy's types, but for any that joining rounded."""
    if dtypes.count(dtypes[0]) == len(dtypes):
        return dict(zip(names, frame.to_numpy().T, strict=True))
    return {
        name: column.astype(dtype, copy=False)
        for name, column, dtype in zip(names, frame.to_numpy(np.float64).T, dtypes, strict=True)
        if dtype.kind == "f" or _is_exact(column)
    }


def _is_exact(joined: Any) -> bool:
    """Say that joining columns of several types cannot have rounded large integers."""
    return are_complete([joined], 1, 2.0**53)


@lru_cache(maxsize=256)
def _table_class(own: type) -> Callable[[Any], Table] | None:
    """Return the wrapper for a frame library's class of frames."""
    library = library_of_class(own)
    if library == "pyarrow":
        return _ArrowTable if hasattr(own, "column_names") else None
    is_frame = hasattr(own, "columns") and hasattr(own, "shape")
    return {"pandas": _PandasTable, "polars": _PolarsTable}.get(library) if is_frame else None


def as_table(data: Any) -> Table | None:
    """Wrap a frame, a dict of columns or a structured array; return None for anything else."""
    if (wrap := _table_class(type(data))) is not None:  # type: ignore[arg-type]
        return wrap(data)
    if isinstance(data, np.ndarray):
        return Table(data, data.dtype.names, len(data)) if data.dtype.names else None
    if isinstance(data, Table):
        return data
    library = library_of(data)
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
    if (wrap := _table_class(type(X))) is not None:  # type: ignore[arg-type]
        return wrap(X)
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
