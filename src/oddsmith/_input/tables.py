"""Find columns by name in a data frame of any library, or in a dict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from oddsmith._input.columns import Column, library_of, read_column
from oddsmith._input.evaluate import column_title
from oddsmith._input.factors import Factor
from oddsmith._input.header import Header, header_of
from oddsmith._input.series import is_series
from oddsmith._input.vectors import check_aligned
from oddsmith._kernels.libraries import library_of_class
from oddsmith._matrix import Matrix


class Table:
    """Named columns of one length. A single value in a dict stands for a whole column."""

    source: Any
    n_rows: int | None
    header: Header
    names: tuple[str, ...]
    # What the source calls its columns, which need not be text.
    _keys: tuple[Any, ...]
    # What other inputs must line up with, if that is not the source.
    origin: Any = None

    def __init__(self, source: Any, keys: Iterable[Any], n_rows: int | None) -> None:
        self.source, self.n_rows, self._keys = source, n_rows, tuple(keys)
        self.header = header_of(tuple(map(str, self._keys)))
        self.names = self.header.names

    @property
    def has_plain_names(self) -> bool:
        """Whether this is a library's frame whose columns' names are distinct strings."""
        is_frame = self.n_rows is not None and not isinstance(self.source, np.ndarray)
        return is_frame and not self.header.repeated and self._keys == self.names

    def raw(self, name: str) -> Any:
        """Return a column as its library holds it."""
        header = self.header
        if name not in header.positions or name in header.repeated:
            header.require([name])
            raise ValueError(f"data has more than one column named {name!r}")
        return self.source[self._keys[header.positions[name]]]

    def column(self, name: str) -> Column:
        """Read one column of a frame. After `as_matrix`, it may be as that read it."""
        return read_column(self.raw(name), column_title(name))

    def read(
        self, names: Iterable[str], are_numbers: bool | None = None, /, **others: Any
    ) -> tuple[dict[str, Column], int]:
        """Return some columns and the number of rows; `others` must line up with them.

        With `are_numbers`, integers and categories that are numbers may come as floats. False
        says that some are known to be labels.
        """
        names = list(names)
        self.header.require(names)
        if self.n_rows is not None:
            if others:
                check_aligned(data=self.source if self.origin is None else self.origin, **others)
            if self.header.repeated:
                return self._each(names), self.n_rows
            return self._together(names, are_numbers), self.n_rows
        raw = {column_title(name): self.raw(name) for name in names}
        check_aligned(**raw, **others)
        n_rows = self._spread(raw)
        return dict(zip(names, map(read_column, raw.values(), raw), strict=True)), n_rows

    def as_matrix(
        self, are_numbers: bool = False, once: bool = False, names: tuple[str, ...] | None = None
    ) -> Matrix | None:
        """Return some columns, or all, unscanned, if they are numbers that come quickly at once.

        `are_numbers` is as for `read`. With `once`, the matrix is only for `linear_predictors`.
        """
        return None

    def _each(self, names: Iterable[str]) -> dict[str, Column]:
        return {name: self.column(name) for name in names}

    def _together(self, names: list[str], are_numbers: bool | None) -> dict[str, Column]:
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


@lru_cache(maxsize=256)
def _table_class(own: type) -> Callable[[Any], Table] | None:
    """Return the wrapper for a frame library's class of frames."""
    from oddsmith._input.arrow_tables import ArrowTable, PolarsTable
    from oddsmith._input.pandas_table import PandasTable

    library = library_of_class(own)
    if library == "pyarrow":
        return ArrowTable if hasattr(own, "column_names") else None
    is_frame = hasattr(own, "columns") and hasattr(own, "shape")
    return {"pandas": PandasTable, "polars": PolarsTable}.get(library) if is_frame else None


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
