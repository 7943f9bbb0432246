"""Dask arrays and frames: each partition is measured where it lies, and only sums travel."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any
from uuid import uuid4

from dask.base import compute
from dask.delayed import delayed

from oddsmith._input.vectors import check_length
from oddsmith._streaming.detect import kind_of
from oddsmith._streaming.sources import Batch, Chooser, Result, Source, combine, rows_of, visit

_FAN_IN = 8


class DaskSource(Source):
    """The scheduler supplies the parallelism, so each task has one thread."""

    def __init__(
        self, data: Any, y: Any, extras: dict[str, Any], choose: Chooser, n_threads: int | None
    ) -> None:
        self.n_threads = 1
        self.options = {} if n_threads is None else {"num_workers": n_threads}
        if hasattr(data, "columns") and y is None:
            self.names = tuple(map(str, data.columns))
            wanted = set(choose(self.names))
            data = data[[key for key in data.columns if str(key) in wanted]]
        sizes: Any = data.chunks[0] if _is_array(data) else [math.nan]
        edges = None if math.isnan(sum(sizes)) else list(accumulate(sizes, initial=0))
        parts = _partitions(data)
        self.keys = tuple(extras)
        others = [_aligned(v, key, len(parts), edges) for key, v in {"y": y, **extras}.items()]
        self.parts = list(zip(parts, *others, strict=True))
        self.starts: list[int] | list[None] = edges[:-1] if edges else [None] * len(parts)

    def fold(
        self, function: Callable[[Batch], Result | None], merge: Callable[[Result, Result], Result]
    ) -> Result | None:
        def task(call: Callable[..., Any]) -> Any:
            # A fresh name spares hashing the arguments, and every pass really reads the data.
            return delayed(call, name=f"oddsmith-{uuid4().hex}", pure=False, traverse=False)

        measure = task(_Measure(function, self.keys, len(self.parts)))
        add = task(partial(combine, merge))
        results = [measure(i, self.starts[i], *part) for i, part in enumerate(self.parts)]
        # The tree has a fixed shape, so the sums do not depend on who finishes first.
        while len(results) > 1:
            results = [add(*results[i : i + _FAN_IN]) for i in range(0, len(results), _FAN_IN)]
        total: Result | None = compute(results[0], **self.options)[0]  # type: ignore[no-untyped-call]
        return total


class _Measure:
    def __init__(self, function: Callable[[Batch], Any], keys: tuple[str, ...], count: int) -> None:
        self.function, self.keys, self.count = function, keys, count

    def __call__(self, number: int, start: int | None, data: Any, y: Any, *others: Any) -> Any:
        extras = dict(zip(self.keys, others, strict=True))
        return visit(self.function, Batch(data, y, extras, number, start, self.count))


def _is_array(collection: Any) -> bool:
    return hasattr(type(collection), "rechunk")


def _partitions(collection: Any) -> list[Any]:
    if not _is_array(collection):
        return list(collection.to_delayed())
    if math.prod(collection.numblocks[1:]) > 1:
        collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(collection.to_delayed().ravel())


def _aligned(values: Any, name: str, count: int, edges: list[int] | None) -> list[Any]:
    """Cut something with a value for each row where the predictors are cut."""
    if values is None:
        return [None] * count
    if kind_of(values) != "dask":
        if edges is None:
            raise TypeError(
                f"{name} must be a Dask collection with the same partitions as the data, whose "
                "sizes are not known"
            )
        pieces = (rows_of(values, name, edges[-1], *rows) for rows in pairwise(edges))
        return [delayed(piece, pure=False, traverse=False) for piece in pieces]
    if edges and _is_array(values) and not math.isnan(values.shape[0]):
        check_length(values.shape[0], edges[-1], name)
        values = values.rechunk({0: tuple(stop - start for start, stop in pairwise(edges))})
    parts = _partitions(values)
    if len(parts) != count:
        raise ValueError(
            f"{name} has {len(parts):,} partitions, but the data has {count:,}; cut them alike"
        )
    return parts
