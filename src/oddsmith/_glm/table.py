"""Named columns of results, which print and convert to a data frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from oddsmith._display import MAX_ROWS, Report, Reported, number
from oddsmith._kernels.wald import limits, normal_tails, ratios, student_tails
from oddsmith._matrix import Floats
from oddsmith._results import read_only


@dataclass(frozen=True, eq=False, repr=False)
class Table(Reported):
    """Read-only columns, each reached as `table.se` or `table["se"]`.

    Attributes
    ----------
    title : str
        What is printed above the table.
    notes : tuple of str
        What is printed below it.
    names : tuple of str, or None
        What each row is about; None if the rows are just numbered, as those of some data are.
    columns : tuple of str
    classes : tuple, or None
        If set, every column is 2-D and has these classes along its second axis.
    """

    title: str
    names: tuple[str, ...] | None
    _values: Mapping[str, Floats]
    notes: tuple[str, ...] = ()
    classes: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        for values in self._values.values():
            read_only(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.title, self.names, self._values, self.notes, self.classes)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._values)

    def __len__(self) -> int:
        return len(next(iter(self._values.values())))

    def __getitem__(self, column: str) -> Floats:
        return self._values[column]

    def __getattr__(self, column: str) -> Floats:
        if column.startswith("_") or column not in self._values:
            raise AttributeError(f"the table has no column {column!r}")
        return self._values[column]

    def row(self, name: str) -> dict[str, float]:
        """Return the row called `name`, as a dict of its columns."""
        if self.names is None or name not in self.names:
            raise ValueError(f"the table has no row {name!r}")
        at = self.names.index(name)
        return {column: float(values[at]) for column, values in self._values.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return copies of the columns, after "term"; 2-D columns are split by class."""
        columns = {column: values.copy() for column, values in self._flat().items()}
        return columns if self.names is None else {"term": list(self.names), **columns}

    def to_frame(self, library: str = "pandas") -> Any:
        """Return a data frame of the `library` "pandas" or "polars", or a "pyarrow" table."""
        import narwhals.stable.v2 as nw

        if library not in ("pandas", "polars", "pyarrow"):
            raise ValueError(f"library must be 'pandas', 'polars' or 'pyarrow', not {library!r}")
        return nw.from_dict(self.to_dict(), backend=library).to_native()  # type: ignore[arg-type]

    def _flat(self) -> Mapping[str, Floats]:
        if self.classes is None:
            return self._values
        return {
            f"{label}:{column}": values[:, k]
            for k, label in enumerate(self.classes)
            for column, values in self._values.items()
        }

    def _report(self) -> Report:
        columns, shown = self._flat(), min(len(self), MAX_ROWS * (1 if self.names is None else 4))
        rows = [
            [self.names[i] if self.names else str(i), *(number(v[i]) for v in columns.values())]
            for i in range(shown)
        ]
        more = [f"Not shown: {len(self) - shown:,} more rows."] * (shown < len(self))
        return Report([self.title], ["", *columns], rows, [*more, *self.notes])


def critical_value(level: float, df: Floats | float | None) -> Any:
    """The half-width of an interval in standard errors: Student's, or normal if `df` is None."""
    from scipy.special import ndtri, stdtrit

    if not (isinstance(level, (float, Real)) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    tail = (1 - float(level)) / 2
    return -(ndtri(tail) if df is None else stdtrit(df, tail))


def two_sided(statistic: Floats, df: Floats | float | None) -> Floats:
    if df is None:
        return normal_tails(statistic)
    tails, n_left = student_tails(statistic, df)
    if n_left:
        from scipy.special import stdtr

        left = tails < 0
        spare = df[left] if isinstance(df, np.ndarray) else df
        tails[left] = 2 * stdtr(spare, -np.abs(statistic[left]))
    return tails


def wald_columns(
    estimate: Floats, se: Floats, level: float, df: Floats | float | None
) -> dict[str, Floats]:
    statistic = ratios(estimate, se)
    low, high = limits(estimate, se, critical_value(level, df))
    return {
        "estimate": estimate,
        "se": se,
        "statistic": statistic,
        "p_value": two_sided(statistic, df),
        "low": low,
        "high": high,
    }
