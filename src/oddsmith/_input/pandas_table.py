"""Columns of a pandas frame, in as few of pandas' slow calls as will do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input.arrays import array_matrix
from oddsmith._input.columns import Column
from oddsmith._input.header import header_of_joined, places_of
from oddsmith._input.tables import Table
from oddsmith._kernels.arrow import joined_text
from oddsmith._kernels.columns import are_complete, dense_blocks, is_kernel_ready
from oddsmith._kernels.libraries import types_in
from oddsmith._lazy import lazy
from oddsmith._matrix import Matrix

# pandas takes as long to hand over one column as to copy this many values.
_SHORT = 10_000
# Selecting any number of columns at once takes as long as handing over this many.
_MANY = 9
# Long columns are seldom one array, so asking whether they are pays only for this many.
_MANY_LONG = 20
# Up to this many values, asking pandas for them all may save asking for the columns' types.
_TINY = 4_000
# The same where they should all be numbers, so that the attempt is seldom wasted.
_SMALL = 2**18
_NUMBER_TYPES = frozenset(type(np.dtype(code)) for code in "bhilqBHILQfd")
_FLOAT_TYPES = frozenset({np.dtypes.Float32DType, np.dtypes.Float64DType})
_NUMPY_TYPES = _NUMBER_TYPES | {np.dtypes.BoolDType}
_new = tuple.__new__


class PandasTable(Table):
    """Takes numeric columns from one array where that saves making a Series of each."""

    n_rows: int
    # The columns' types, once `_kinds` has asked for them.
    _dtypes: Sequence[Any] = ()
    # Every column, once they have come as one array of exact numbers.
    _whole: NDArray[Any] | None = None
    _was_joined = False

    def __init__(self, source: Any) -> None:
        labels = source.columns
        is_arrow = getattr(labels.dtype, "storage", None) == "pyarrow"
        if is_arrow and (joined := joined_text(labels.array.__arrow_array__())):
            self.source, self.n_rows = source, len(source.index)
            self.header = header = header_of_joined(joined)
            self.names = self._keys = header.names
        else:
            super().__init__(source, labels.tolist(), len(source.index))

    def as_matrix(
        self, are_numbers: bool = False, once: bool = False, names: tuple[str, ...] | None = None
    ) -> Matrix | None:
        n_rows, width = self.n_rows, len(self.names)
        if self.header.repeated or not width:
            return None
        is_small = self._is_small(are_numbers)
        if names is None or names is self.names:
            block = self._block(is_small, are_numbers)
        else:
            places, others = places_of(self.header, names)
            if len(names) < max(3 if n_rows <= _SHORT else _MANY_LONG, len(others)):
                return None
            is_blind = is_small and are_numbers and self._begin_with_numbers(others)
            if (block := self._block(is_blind, are_numbers)) is None:
                return None
            if type(places) is list:
                blocks = dense_blocks([block[:, j] for j in places], n_rows)
                return Matrix(blocks, n_rows, len(names)) if blocks else None
            block, width = block[:, places], len(names)
        if block is None:
            return None
        if is_kernel_ready(block) or (once and block.dtype.kind != "f"):
            return _new(Matrix, ((block,), n_rows, width))
        return array_matrix(block, "X")

    def column(self, name: str) -> Column:
        if self._whole is None or (j := self.header.positions.get(name)) is None:
            return super().column(name)
        values = self._whole[:, j]
        is_as_held = not self._dtypes or self._dtypes[j] is values.dtype
        return values if is_as_held else values.astype(self._dtypes[j])

    def _block(self, is_blind: bool, are_numbers: bool) -> NDArray[Any] | None:
        """Return the frame as one array of exact numbers, if that is quick.

        `is_blind` says to try before asking for the columns' types.
        """
        block: NDArray[Any]
        if self._was_joined:
            return self._whole
        if is_blind:
            block = _joined_quietly(self.source)
        elif self._kinds <= _NUMBER_TYPES and (self.n_rows <= _SHORT or self._is_one_array):
            block = self.source.values
        else:
            return None
        self._was_joined = True
        if type(block.dtype) not in _NUMBER_TYPES:
            return None
        # Only columns that are one array, and so of one type, come as a read-only view.
        if not block.flags.writeable and len(self.names) > 1:
            is_exact = True
        elif is_blind and are_numbers and block.dtype.kind == "f":
            is_exact = _is_exact(block)
        else:
            kinds = self._kinds
            is_exact = kinds <= _FLOAT_TYPES or (kinds <= _NUMBER_TYPES and _is_exact(block))
        self._whole = block if is_exact else None
        return self._whole

    @lazy
    def _kinds(self) -> set[type]:
        self._dtypes = dtypes = self.source.dtypes.tolist()
        return types_in(dtypes)

    @lazy
    def _is_one_array(self) -> bool:
        """Whether `to_numpy` does not copy."""
        if len(self._kinds) > 1:
            return False
        top = self.source.iloc[:1]
        return np.may_share_memory(top.values, top.values)

    def _is_small(self, are_numbers: bool) -> bool:
        most = _SMALL if are_numbers else _TINY
        return self.n_rows <= _SHORT and self.n_rows * len(self.names) <= most

    def _begin_with_numbers(self, places: list[int]) -> bool:
        """Say whether some columns are few, and look numeric."""
        if not self.n_rows or 3 * len(places) > len(self.names):
            return False
        first = self.source.iat
        return all(isinstance(first[0, j], np.number) for j in places)

    def _together(self, names: list[str], are_numbers: bool | None) -> dict[str, Column]:
        if are_numbers and len(names) > 2 and self._is_small(True):
            others = places_of(self.header, tuple(names))[1]
            if self._begin_with_numbers(others):
                self._block(True, True)
        # Labels and long columns are best handed over singly, and asking for types takes time.
        fewest = _MANY_LONG if self.n_rows > _SHORT else _MANY + 1 if are_numbers is False else 4
        if self._whole is not None or len(names) < max(fewest, len(self.names) / 20):
            return self._each(names)
        is_numpy = self._kinds <= _NUMPY_TYPES
        frame, dtypes, taken = self.source, self._dtypes, self.names
        if not is_numpy or not (
            self._is_one_array if self.n_rows > _SHORT else 2 * len(names) >= len(taken)
        ):
            wanted = [
                j
                for j in map(self.header.positions.__getitem__, names)
                if type(dtypes[j]) in _NUMPY_TYPES and dtypes[j].isnative
            ]
            if self.n_rows > _SHORT or len(wanted) <= _MANY:
                return self._each(names)
            frame = frame.take(wanted, axis=1)
            dtypes, taken = [dtypes[j] for j in wanted], tuple(taken[j] for j in wanted)
        found = _split(frame, taken, dtypes)
        found |= self._each(filterfalse(found.__contains__, names))
        return dict(zip(names, map(found.__getitem__, names), strict=True))


# Beside integers, pandas casts a missing category to an integer, which `_block` does not trust.
@np.errstate(invalid="ignore")
def _joined_quietly(frame: Any) -> Any:
    return frame.values


def _split(frame: Any, names: Sequence[str], dtypes: Sequence[Any]) -> dict[str, Any]:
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
