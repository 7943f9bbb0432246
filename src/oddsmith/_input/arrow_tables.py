"""Columns of polars and pyarrow frames, through Arrow's C interface."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from oddsmith._input.columns import Column
from oddsmith._input.series import PLAIN_POLARS_TYPES, from_arrow_parts
from oddsmith._input.tables import Table
from oddsmith._kernels.arrow import field_names, read_frame
from oddsmith._kernels.columns import dense_blocks
from oddsmith._matrix import Matrix

_SHORT, _MANY = 512, 12
_FLOAT_TYPES = frozenset({"Float32", "Float64"})
_NAME = attrgetter("__name__")
# polars 1 marks an Enum only in its field's metadata, in memory and in files.
_ENUM_NOTES = b"_PL_ENUM_VALUES", b"POLARS.CATEGORICAL_TYPE=ENUM"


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

    def _together(self, names: list[str], are_numbers: bool | None) -> dict[str, Column]:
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


class PolarsTable(_ExportedTable):
    n_rows: int

    def __init__(self, source: Any) -> None:
        super().__init__(source, source.columns, source.height, True)

    def as_matrix(self, are_numbers: bool = False, once: bool = False) -> Matrix | None:
        # polars copies a short column sooner than it exports one. A null becomes NaN.
        is_wide = self.n_rows <= _SHORT and len(self.names) > _MANY
        if is_wide and _FLOAT_TYPES.issuperset(self._type_names()):
            return Matrix((self.source.to_numpy(),), self.n_rows, len(self.names))
        return super().as_matrix()

    def _type_names(self) -> Iterator[str]:
        return map(_NAME, map(type, self.source.dtypes))

    def raw(self, name: str) -> Any:
        if name not in self._positions:
            self.require([name])
        return self.source.get_column(name)

    def _export(self, names: Sequence[str]) -> list[Any] | None:
        # Selecting columns takes longer than handing each over.
        if not names or names is not self.names:
            return None
        is_plain = PLAIN_POLARS_TYPES.issuperset(self._type_names())
        return read_frame(self.source) if is_plain else None


class ArrowTable(_ExportedTable):
    def __init__(self, source: Any) -> None:
        schema = source.schema
        self._from_pandas = schema.pandas_metadata or {}
        super().__init__(source, variable_names(schema), len(source), True)

    def _export(self, names: Sequence[str]) -> list[Any] | None:
        is_all = names is self.names and not self._from_pandas
        return read_frame(self.source if is_all else self.source.select(names))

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
    index, names = (schema.pandas_metadata or {}).get("index_columns"), field_names(schema)
    return [name for name in names if name not in index] if index else names
