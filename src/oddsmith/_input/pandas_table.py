"""Columns of a pandas frame, in as few of pandas' slow calls as will do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.arrays import array_matrix
from oddsmith._input.columns import Column
from oddsmith._input.tables import Table
from oddsmith._kernels.columns import are_complete, is_kernel_ready
from oddsmith._matrix import Matrix

# pandas takes as long to hand over one column as to copy this many values.
_SHORT = 10_000
# Selecting any number of columns at once takes as long as handing over this many.
_MANY = 9
# Up to this many values, asking pandas for them all may save asking for the columns' types.
_TINY = 4_000
# The same where they should all be numbers, so that the attempt is seldom wasted.
_SMALL = 2**18
_NUMBER_TYPES = frozenset(type(np.dtype(code)) for code in "bhilqBHILQfd")
_FLOAT_TYPES = frozenset({np.dtypes.Float32DType, np.dtypes.Float64DType})
_NUMPY_TYPES = _NUMBER_TYPES | {np.dtypes.BoolDType}


class PandasTable(Table):
    """Takes numeric columns from one array where that saves making a Series of each."""

    n_rows: int
    _known_types: list[Any] | None = None

    def __init__(self, source: Any) -> None:
        labels = source.columns
        # For the usual text, Arrow is the quicker way to the same list.
        is_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"
        keys = labels.array.__arrow_array__().to_pylist() if is_arrow else labels.tolist()
        super().__init__(source, keys, len(source.index))

    def as_matrix(self, are_numbers: bool = False, once: bool = False) -> Matrix | None:
        block = None if self._repeated or not self.names else self._block(are_numbers)
        if block is None:
            return None
        if is_kernel_ready(block) or (once and block.dtype.kind != "f"):
            return Matrix((block,), self.n_rows, len(self.names))
        return array_matrix(block, "X")

    # Beside integers, pandas casts a missing category to an integer, which is not trusted below.
    @np.errstate(invalid="ignore")
    def _block(self, are_numbers: bool) -> NDArray[Any] | None:
        """Return the frame as one array of exact numbers, if that is quick."""
        is_small = self.n_rows <= _SHORT and self.n_rows * len(self.names) <= (
            _SMALL if are_numbers else _TINY
        )
        if not (is_small or (self._has_only(_NUMBER_TYPES) and self._is_quick())):
            return None
        block: NDArray[Any] = self.source.to_numpy()
        if type(block.dtype) not in _NUMBER_TYPES:
            return None
        # Only columns that are one array, and so of one type, come as a read-only view.
        if not block.flags.writeable and len(self.names) > 1:
            return block
        if is_small and are_numbers and block.dtype.kind == "f":
            return block if _is_exact(block) else None
        is_exact = self._has_only(_FLOAT_TYPES) or (
            self._has_only(_NUMBER_TYPES) and _is_exact(block)
        )
        return block if is_exact else None

    def _dtypes(self) -> list[Any]:
        if self._known_types is None:
            self._known_types = self.source.dtypes.tolist()
        return self._known_types

    def _has_only(self, kinds: frozenset[Any]) -> bool:
        return kinds.issuperset(map(type, self._dtypes()))

    def _is_quick(self) -> bool:
        """Say whether the frame is short, or is one array, which `to_numpy` does not copy."""
        if self.n_rows <= _SHORT:
            return True
        if len(set(self._dtypes())) > 1:
            return False
        top = self.source.iloc[:1]
        return np.may_share_memory(top.to_numpy(), top.to_numpy())

    def _looks_numeric(self, numeric: list[str]) -> bool:
        """Say whether a short frame has few other columns, and those begin with a number."""
        if not 0 < self.n_rows <= _SHORT or len(self.names) > 1.5 * len(numeric):
            return False
        others = map(self._positions.__getitem__, self._positions.keys() - numeric)
        return all(isinstance(self.source.iat[0, j], np.number) for j in others)

    def _together(self, names: list[str], are_numbers: bool | None) -> dict[str, Column]:
        if are_numbers and self._looks_numeric(names) and (block := self._block(True)) is not None:
            found = dict(zip(self.names, block.T, strict=True))
            return dict(zip(names, map(found.__getitem__, names), strict=True))
        # Labels and long columns are best handed over singly, and asking for types takes time.
        fewest = _MANY + 1 if are_numbers is False or self.n_rows > _SHORT else 4
        if len(names) < max(fewest, len(self.names) / 20):
            return self._each(names)
        frame, dtypes, taken = self.source, self._dtypes(), self.names
        is_most = self.n_rows > _SHORT or 2 * len(names) >= len(taken)
        if not (is_most and self._has_only(_NUMPY_TYPES) and self._is_quick()):
            wanted = [
                j
                for j in map(self._positions.__getitem__, names)
                if type(dtypes[j]) in _NUMPY_TYPES and dtypes[j].isnative
            ]
            if self.n_rows > _SHORT or len(wanted) <= _MANY:
                return self._each(names)
            frame = frame.take(wanted, axis=1)
            dtypes, taken = [dtypes[j] for j in wanted], tuple(taken[j] for j in wanted)
        found = _split(frame, taken, dtypes)
        found |= self._each(filterfalse(found.__contains__, names))
        return dict(zip(names, map(found.__getitem__, names), strict=True))


def _split(frame: Any, names: Sequence[str], dtypes: list[Any]) -> dict[str, Any]:
    """Return the columns of a pandas frame of NumPy's types, but for any that joining rounded."""
    if dtypes.count(dtypes[0]) == len(dtypes):
        return dict(zip(names, frame.to_numpy().T, strict=True))
    return {
        name: column.astype(dtype, copy=False)
        for name, column, dtype in zip(names, frame.to_numpy(np.float64).T, dtypes, strict=True)
        if dtype.kind == "f" or _is_exact(column)
    }


def _is_exact(joined: Any) -> bool:
    """Say that joining columns of several types cannot have rounded large integers."""
    return are_complete([joined], 1, 2.0**53)
