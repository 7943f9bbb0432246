"""What the evaluation results share: they are read-only, pickle, and print as a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from html import escape
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

MAX_PRINTED_ROWS = 30

_Array = TypeVar("_Array", bound=NDArray[Any])


def read_only(array: _Array) -> _Array:
    array.flags.writeable = False
    return array


def cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                read_only(value)

    def __reduce__(self) -> tuple[Any, ...]:
        # Rebuilding leaves cached arrays out, and makes the others read-only again.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        """Return a title and the rows of a table."""
        raise NotImplementedError

    def _cells(self) -> tuple[str, list[list[str]]]:
        title, rows = self._display()
        cells: list[list[str]] = []
        for row in rows:
            if len(cells) > MAX_PRINTED_ROWS:
                return title, [*cells, ["..."] * len(row)]
            cells.append([cell(value) for value in row])
        return title, cells

    def __repr__(self) -> str:
        title, cells = self._cells()
        first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
        lines = (
            "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells
        )
        return "\n".join([title, *lines])

    def _repr_html_(self) -> str:
        title, cells = self._cells()
        rows = ("".join(f"<td>{escape(text)}</td>" for text in row) for row in cells)
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{escape(title)}</caption>{body}</table>"
