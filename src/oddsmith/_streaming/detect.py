"""Tell data that must be read in batches from data in memory, without importing any library."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from oddsmith._errors import physical_memory
from oddsmith._kernels.columns import is_kernel_ready

_SMALL_COPY = 2**26  # Bytes.


def kind_of(data: Any) -> str | None:
    """Name a kind of source, or return None for anything else."""
    return _kind_of_class(type(data))  # type: ignore[arg-type]


@lru_cache(maxsize=256)
def _kind_of_class(kind: type) -> str | None:
    if kind.__module__.partition(".")[0] in ("dask", "dask_expr"):
        return "dask" if hasattr(kind, "to_delayed") else None
    if kind.__module__.startswith("pyarrow"):
        if hasattr(kind, "get_fragments") or hasattr(kind, "iter_batches"):
            return "arrow"
        return "iterator" if hasattr(kind, "read_next_batch") else None
    if issubclass(kind, Iterator):
        return "iterator"
    return "function" if issubclass(kind, Callable) else None  # type: ignore[arg-type]


def is_streamed(first: Any, second: Any, missing: str, has_choice: bool = True) -> bool:
    """Whether (X, y) or (formula, data) is to be read in batches.

    A mapped array can be read in place, and is unless that would mean a large copy. `has_choice`
    is false if the options need the data in memory.
    """
    data = second if isinstance(first, str) else first
    if not isinstance(data, np.memmap):
        return kind_of(data) is not None
    n_columns = len(data.dtype.names or ()) or (data.shape[1] if data.ndim == 2 else 1)
    if not has_choice or data.ndim not in (1, 2) or n_columns > min(len(data), 2000):
        return False
    if is_kernel_ready(data) and missing == "raise":
        # The solvers keep a few values for each row, and a path may cache half of the columns.
        return bool(2 * data.nbytes > physical_memory())
    return 8 * len(data) * n_columns > _SMALL_COPY


def require_in_memory(data: Any) -> None:
    """Refuse a source of batches. Dask collections and Arrow streams are collected instead."""
    if kind_of(data) not in (None, "dask") and not hasattr(data, "__arrow_c_stream__"):
        raise TypeError(
            "this method needs the rows in memory, as a frame or an array, not in batches; "
            "wald_test() and compare(other_fit) test terms without the rows"
        )
