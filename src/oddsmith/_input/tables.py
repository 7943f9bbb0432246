"""Find columns by name in a data frame of any library, or in a dict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.arrays import dense_block
from oddsmith._input.columns import Column, library_of, read_column
from oddsmith._input.evaluate import column_title
from oddsmith._input.factors import Factor, listed
from oddsmith._input.vectors import check_aligned

_SHORT = 5_000
_PLAIN_NUMBERS = frozenset(["float64", "float32", "int64", "int32", "int16", "int8", "uint8"])


class Table:
    """Named columns of one length. A single value in a dict stands for a whole column."""

    def __init__(self, source: Any, keys: Iterable[Any], n_rows: int | None) -> None:
        self.source = source
        keys = keys.tolist() if hasattr(keys, "tolist") else list(keys)
        self.names = tuple(map(str, keys))
        self._keys = dict(zip(self.names, keys, strict=True))
        self._repeated = (
            {name for name, count in Counter(self.names).items() if count > 1}
            if len(self._keys) < len(keys)
            else set()
        )
        self._library = library_of(source)
        self._n_rows = n_rows

    def require(self, names: Iterable[str]) -> None:
        absent = [name for name in names if name not in self._keys]
        if absent:
            close = get_close_matches(absent[0], self.names[:10_000], 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(self.names)}"
            raise ValueError(f"data has no column {listed(absent)}; {hint}")

    def raw(self, name: str) -> Any:
        """Return a column as its library holds it."""
        if name not in self._keys:
            self.require([name])
        if name in self._repeated:
            raise ValueError(f"data has more than one column named {name!r}")
        values = self.source[self._keys[name]]
        if self._library == "pyarrow" and getattr(values.type, "ordered", None) is False:
            return self._with_pandas_order(name, values)
        return values

    def read(self, names: Iterable[str], **others: Any) -> tuple[dict[str, Column], int]:
        """Return some columns and the number of rows; `others` must line up with them."""
        names = list(names)
        self.require(names)
        raw = {column_title(name): self._values(name) for name in names}
        if self._n_rows is not None:
            check_aligned(data=self.source, **others)
            n_rows = self._n_rows
        else:
            check_aligned(**raw, **others)
            n_rows = self._spread(raw)
        columns = map(read_column, raw.values(), raw)
        return dict(zip(names, columns, strict=True)), n_rows

    def numeric_block(self, names: Sequence[str]) -> NDArray[Any] | None:
        """Fetch most of a short frame of finite numbers at once; return None for any other.

        A library takes as long to hand over one column as to copy a few thousand values.
        """
        source = self.source
        if self._library not in ("pandas", "polars") or self._repeated:
            return None
        if not 0 < len(source) <= _SHORT or 2 * len(names) < max(len(self.names), 1):
            return None
        # pandas is slow to list the types, and one look at a column often rules a frame out.
        if not _is_plain_number(self._values(self.names[-1]).dtype):
            return None
        if not all(map(_is_plain_number, set(source.dtypes))):
            return None
        block = source.to_numpy()
        if block.dtype.kind not in "iuf":
            return None
        if tuple(names) != self.names:
            self.require(names)
            block = block.T[[self._positions[name] for name in names]].T
        # This also fails for NaN, and for integers that may have been rounded.
        is_exact = float(block.min()) > -(2.0**53) and float(block.max()) < 2.0**53
        return dense_block(block, "X") if is_exact else None

    def _values(self, name: str) -> Any:
        """`raw`, without the pandas Series that takes longer to make than to read."""
        is_pandas = self._library == "pandas" and not self._repeated
        # The method is private, so it is a short cut and never a requirement.
        if is_pandas and (fetch := getattr(self.source, "_get_column_array", None)):
            return fetch(self._positions[name])
        return self.raw(name)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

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

    def _with_pandas_order(self, name: str, values: Any) -> Any:
        """Mark an Arrow dictionary as ordered if it was a pandas categorical."""
        import pyarrow as pa

        described = (self.source.schema.pandas_metadata or {}).get("columns", ())
        if any((c["name"], c["pandas_type"]) == (name, "categorical") for c in described):
            array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
            return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)
        return values


def as_table(data: Any) -> Table | None:
    """Wrap a frame, a dict of columns or a structured array; return None for anything else."""
    if isinstance(data, np.ndarray):
        return Table(data, data.dtype.names, len(data)) if data.dtype.names else None
    library = library_of(data)
    if isinstance(data, Mapping) and library != "scipy":
        return Table(data, data, None)
    if library == "narwhals":
        return as_table(data.to_native())
    if library == "pyarrow" and hasattr(data, "column_names"):
        # pandas stores an irregular index as extra columns, which are not variables.
        index = (data.schema.pandas_metadata or {}).get("index_columns", ())
        return Table(data, [name for name in data.column_names if name not in index], len(data))
    if library in ("pandas", "polars") and len(getattr(data, "shape", ())) == 2:
        return Table(data, data.columns, len(data))
    if library == "scipy" or isinstance(data, list | tuple | str | None) or _is_vector(data):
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
    if _is_vector(X):
        name = getattr(X, "name", None)
        return as_table({"x0" if name is None or name == "" else name: X})
    return as_table(X)


def _is_plain_number(dtype: Any) -> bool:
    return str(dtype).lower() in _PLAIN_NUMBERS


def _is_vector(data: Any) -> bool:
    library = library_of(data)
    if library == "pyarrow":
        return hasattr(data, "null_count")
    return library in ("pandas", "polars") and len(getattr(data, "shape", ())) == 1


def _size(values: Any) -> int | None:
    if isinstance(values, Factor):
        return len(values.codes)
    if isinstance(values, str | bytes) or getattr(values, "ndim", None) == 0:
        return None
    return len(values) if hasattr(values, "__len__") else None
