"""What results share: they are read-only, pickle, and print as a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from typing import Any

from oddsmith._display import MAX_ROWS, Report, Reported
from oddsmith._kernels.frozen import lock_arrays
from oddsmith._kernels.frozen import read_only as read_only


class Frozen:
    """For dataclasses: pickles only the fields, and keeps arrays read-only on the way back."""

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def __setstate__(self, state: dict[str, Any]) -> None:
        lock_arrays(state)
        self.__dict__.update(state)


def cell(value: Any) -> str:
    if not isinstance(value, float):
        return str(value)
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Frozen, Reported):
    """Makes its arrays read-only, and prints the first rows of `_display`."""

    def __post_init__(self) -> None:
        lock_arrays(self.__dict__)

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        """Return a title and the rows of a table, the header first."""
        raise NotImplementedError

    def _report(self) -> Report:
        title, table = self._display()
        header, *rows = ([cell(value) for value in row] for row in islice(table, MAX_ROWS + 2))
        below = [f"Only the first {MAX_ROWS} rows are shown."] if len(rows) > MAX_ROWS else []
        return Report([title], header, rows[:MAX_ROWS], below)
