"""Columns of polars and pyarrow frames, through Arrow's C interface."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import filterfalse
from operator import attrgetter
from typing import Any

from oddsmith._input.columns import Column
from oddsmith._input.header import Header, header_of, header_of_joined
from oddsmith._input.series import PLAIN_POLARS_TYPES, from_arrow_parts
from oddsmith._input.tables import Table
from oddsmith._kernels.arrow import joined_field_names, read_frame, read_vector
from oddsmith._kernels.columns import dense_blocks
from oddsmith._kernels.libraries import types_in
from oddsmith._matrix import Matrix

_SHORT, _MANY = 512, 12
_FLOAT_TYPES = frozenset({"Float32", "Float64"})
_new = tuple.__new__
_NAME = attrgetter("__name__")
# polars 1 marks an Enum only in its field's metadata, in memory and in files.
_ENUM_NOTES = b"_PL_ENUM_VALUES", b"POLARS.CATEGORICAL_TYPE=ENUM"


class _ExportedTable(Table):
    """Reads all of its columns in one exchange through Arrow's C interface."""

    n_rows: int
    # The names of the columns that were last exported, and what the kernel read.
    _exported: Sequence[str] = ()
    _parts: list[Any]

    def as_matrix(
        self, are_numbers: bool = False, once: bool = False, names: tuple[str, ...] | None = None
    ) -> Matrix | None:
        if self.header.repeated or not (names := names or self.names):
            return None
        if names is not self._exported:
            self._exported, self._parts = names, self._export(names)
        blocks = dense_blocks(self._parts, self.n_rows)
        return _new(Matrix, (blocks, self.n_rows, len(names))) if blocks else None

    def _export(self, names: Sequence[str]) -> list[Any]:
        raise NotImplementedError

    def _places(self, names: Sequence[str]) -> list[int]:
        self.header.require(names)
        return list(map(self.header.positions.__getitem__, names))

    def _together(self, names: list[str], are_numbers: bool | None) -> dict[str, Column]:
        found = dict(zip(self._exported, self._parts, strict=True)) if self._exported else {}
        if rest := list(filterfalse(found.__contains__, names)):
            found.update(zip(rest, self._export(rest), strict=True))
        return {
            name: self.column(name) if (parts := found[name]) is None else from_arrow_parts(parts)
            for name in names
        }


class PolarsTable(_ExportedTable):
    def __init__(self, source: Any) -> None:
        self.source, self.n_rows = source, source.height
        self.header = header = header_of(tuple(source.columns))
        self.names = self._keys = header.names

    def as_matrix(
        self, are_numbers: bool = False, once: bool = False, names: tuple[str, ...] | None = None
    ) -> Matrix | None:
        # polars copies a short column sooner than it exports one. A null becomes NaN.
        is_wide = len(self.names) > _MANY and self.n_rows <= _SHORT and names in (None, self.names)
        if is_wide and _FLOAT_TYPES.issuperset(map(_NAME, types_in(self.source.dtypes))):
            return Matrix((self.source.to_numpy(),), self.n_rows, len(self.names))
        return _ExportedTable.as_matrix(self, are_numbers, once, names)

    def raw(self, name: str) -> Any:
        if name not in self.header.positions:
            self.header.require([name])
        return self.source.get_column(name)

    def _export(self, names: Sequence[str]) -> list[Any]:
        # Selecting columns takes longer than handing each over, or than exporting a few too many.
        is_most = 4 * len(names) >= 3 * len(self.names)
        if is_most and PLAIN_POLARS_TYPES.issuperset(map(_NAME, types_in(self.source.dtypes))):
            return read_frame(self.source, None if names is self.names else self._places(names))
        return [
            read_vector(series) if type(series.dtype).__name__ in PLAIN_POLARS_TYPES else None
            for series in map(self.raw, names)
        ]


class ArrowTable(_ExportedTable):
    def __init__(self, source: Any) -> None:
        schema = source.schema
        self._from_pandas = schema.pandas_metadata or {}
        self.source, self.n_rows = source, len(source)
        self.header = header = _header_of(schema, self._from_pandas)
        self.names = self._keys = header.names

    def _export(self, names: Sequence[str]) -> list[Any]:
        places = None if names is self.names else self._places(names)
        if self._from_pandas or 2 * len(names) < len(self.names):
            return read_frame(self.source.select(names))
        return read_frame(self.source, places)

    def raw(self, name: str) -> Any:
        """Mark a dictionary as ordered if its levels were declared."""
        values = super().raw(name)
        if getattr(values.type, "ordered", True) or not self._was_declared(name):
            return values
        import pyarrow as pa

        array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
        return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True)

    def _was_declared(self, name: str) -> bool:
        """Say whether the metadata describes a pandas categorical or a polars Enum."""
        notes = self.source.schema.field(name).metadata or {}
        if any(b"=".join(note).startswith(_ENUM_NOTES) for note in notes.items()):
            return True
        described = self._from_pandas.get("columns", ())
        return any((c["name"], c["pandas_type"]) == (name, "categorical") for c in described)


def variable_names(schema: Any) -> list[str]:
    """List an Arrow schema's columns, but not those in which pandas stored an irregular index."""
    return list(_header_of(schema, schema.pandas_metadata or {}).names)


def _header_of(schema: Any, from_pandas: dict[str, Any]) -> Header:
    header = header_of_joined(joined_field_names(schema))
    index = from_pandas.get("index_columns")
    return header_of(tuple(name for name in header.names if name not in index)) if index else header
