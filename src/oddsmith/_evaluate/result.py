"""What the evaluation results share: they are read-only, pickle, and print as a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from oddsmith._display import MAX_ROWS, Report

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
        """Return a title and the rows of a table, the header first."""
        raise NotImplementedError

    def _report(self) -> Report:
        title, table = self._display()
        header, *rows = ([cell(value) for value in row] for row in islice(table, MAX_ROWS + 2))
        below = [f"Only the first {MAX_ROWS} rows are shown."] if len(rows) > MAX_ROWS else []
        return Report([title], header, rows[:MAX_ROWS], below)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()
