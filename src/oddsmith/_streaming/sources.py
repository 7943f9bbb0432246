"""Sources of batches. A source folds a function's results over its batches, in their order."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oddsmith._input.arrow_tables import variable_names
from oddsmith._input.columns import library_of
from oddsmith._input.vectors import check_aligned, check_length
from oddsmith._kernels.pool import thread_count
from oddsmith._streaming.detect import kind_of

Result = TypeVar("Result")
# Given a table's column names, return those that the model reads.
Chooser = Callable[[Sequence[str]], list[str]]

BATCH_VALUES = 2**21


class Batch(NamedTuple):
    """`data` is a formula's data, or X. `extras` holds weights and offsets given as arrays.

    `start` is the number of its first row, if users know their rows by number. The source has
    `at_least` this many batches.
    """

    data: Any
    y: Any
    extras: dict[str, Any]
    number: int
    start: int | None
    at_least: int


def place_of(number: int, start: int | None, row: int) -> str:
    return f"row {row} of batch {number}" if start is None else f"row {start + row}"


@contextmanager
def renumbered(place: Callable[[int], str], otherwise: str = "") -> Iterator[None]:
    """Make the input checks' messages name rows as the user knows them."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) not in (TypeError, ValueError):
            raise
        message, count = re.subn(r"\brow (\d+)", lambda row: place(int(row[1])), str(error))
        raise type(error)(message if count else message + otherwise) from None


def visit(function: Callable[[Batch], Result], batch: Batch) -> Result:
    with renumbered(partial(place_of, batch.number, batch.start), f" (in batch {batch.number})"):
        return function(batch)


def combine(merge: Callable[[Result, Result], Result], *results: Result | None) -> Result | None:
    """Merge results, of which None stands for a batch without rows."""
    present = [result for result in results if result is not None]
    return reduce(merge, present) if present else None


class Source:
    """Batches that this process reads. `names` lists a table's columns, if not all are read."""

    names: tuple[str, ...] | None = None

    def __init__(self, batches: Callable[[], Iterable[Batch]], n_threads: int) -> None:
        self.batches, self.n_threads = batches, n_threads

    def fold(
        self, function: Callable[[Batch], Result | None], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        total = None
        for batch in self.batches():
            total = combine(merge, total, visit(function, batch))
            del batch  # So that it is freed before the next is made.
        return total


def open_source(
    first: Any, second: Any, extras: dict[str, Any], choose: Chooser, n_threads: int | None
) -> Source:
    """Wrap (X, y) or (formula, data), for which `is_streamed` holds."""
    has_formula = isinstance(first, str)
    data, y = (second, None) if has_formula else (first, second)
    kind, threads = kind_of(data), thread_count(n_threads)
    if kind == "iterator":
        raise TypeError(
            f"the data is a {type(data).__name__}, which can be read only once, but a fit makes "
            "several passes; pass a function that returns a new iterator each time it is called"
        )
    if kind in ("arrow", "function"):
        for name in extras:
            raise TypeError(f"with data in batches, {name} must be the name of a column")
        if kind == "arrow" and not has_formula:
            raise TypeError("an Arrow data set needs a formula first, such as 'y ~ .'")
        if y is not None:
            raise TypeError("a function must yield (X, y) pairs itself: leave out y")
    elif not has_formula and (y is None or isinstance(y, str)):
        raise TypeError(f"y must hold values, not {y!r}; a formula goes before its data")
    if kind == "function":
        return Source(partial(_yielded, data, has_formula), threads)
    if kind == "arrow":
        schema = getattr(data, "schema_arrow", None) or data.schema
        names = tuple(variable_names(schema))
        source = Source(partial(_scanned, data, choose(names), threads > 1), threads)
        source.names = names
        return source
    if kind == "dask":
        from oddsmith._streaming.dask_source import DaskSource

        return DaskSource(data, y, extras, choose, n_threads)
    check_aligned(y=y, **extras)
    return Source(partial(_sliced, np.asarray(data), y, extras), threads)


def rows_of(values: Any, name: str, n_rows: int, start: int, stop: int) -> Any:
    if values is None:
        return None
    if not hasattr(values, "__len__"):
        raise TypeError(f"{name} must hold a value for each row, not {values!r}")
    check_length(len(values), n_rows, name)
    return (values.iloc if library_of(values) == "pandas" else values)[start:stop]


def _sliced(data: Any, y: Any, extras: dict[str, Any]) -> Iterator[Batch]:
    width = len(data.dtype.names or ()) or data[0].size
    starts = range(0, len(data), min(max(BATCH_VALUES // width, 4096), 2**18))
    for number, start in enumerate(starts):
        rows = len(data), start, start + starts.step
        others = {name: rows_of(values, name, *rows) for name, values in extras.items()}
        part = data[start : start + starts.step]
        yield Batch(part, rows_of(y, "y", *rows), others, number, start, len(starts))


def _yielded(function: Callable[[], Any], has_formula: bool) -> Iterator[Batch]:
    wanted, items = "frames" if has_formula else "(X, y) pairs", function()
    if not isinstance(items, Iterable) or hasattr(items, "shape") or isinstance(items, dict | str):
        raise TypeError(f"the function must yield {wanted}, but returned {type(items).__name__}")
    number = 0
    for item in items:
        is_pair = isinstance(item, tuple | list) and len(item) == 2
        if is_pair == has_formula:
            raise TypeError(
                f"the function must yield {wanted}, but batch {number} is a {type(item).__name__}; "
                "frames go with a formula, and pairs without one"
            )
        yield Batch(*(item if is_pair else (item, None)), {}, number, None, number + 1)  # type: ignore[call-arg]
        number += 1  # noqa: SIM113 (enumerate would hold on to the batch)
        del item


def _by_row_group(data: Any, options: dict[str, Any]) -> Iterator[Any]:
    """A scan of the whole data set would read ahead without limit while the fit is busy."""
    try:
        fragments = data.get_fragments()
    except ValueError:
        yield from _filtered(data, options)
        return
    for fragment in fragments:
        is_parquet = hasattr(fragment, "split_by_row_group")
        for group in fragment.split_by_row_group() if is_parquet else [fragment]:
            yield from group.to_batches(data.schema, **options)


def _filtered(data: Any, options: dict[str, Any]) -> Any:
    """A filtered data set hides its fragments. Without threads, a scan waits for its reader."""
    from pyarrow import dataset

    options = options | {"use_threads": False, "batch_readahead": 0, "fragment_readahead": 0}
    if isinstance(getattr(data, "format", None), dataset.ParquetFileFormat):
        options["fragment_scan_options"] = dataset.ParquetFragmentScanOptions(pre_buffer=False)
    return data.to_batches(**options)


def _scanned(data: Any, columns: list[str], use_threads: bool) -> Iterator[Batch]:
    options: dict[str, Any] = {"columns": columns, "use_threads": use_threads}
    options["batch_size"] = min(max(BATCH_VALUES // len(columns), 4096), 2**18)
    if hasattr(data, "iter_batches"):
        batches = data.iter_batches(**options)
    else:
        batches = _by_row_group(data, options)
    start = 0
    for number, batch in enumerate(batches):
        yield Batch(batch, None, {}, number, start, number + 1)
        start += len(batch)
