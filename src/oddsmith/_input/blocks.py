"""Operations on a whole model matrix, whatever its blocks' storage."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from oddsmith._input.factors import recode
from oddsmith._input.vectors import DROP_HINT, refuse_value
from oddsmith._kernels.columns import are_complete
from oddsmith._matrix import Block, Codes, Floats, Indices, Mask, Matrix

if TYPE_CHECKING:
    from oddsmith._input.recipe import Recipe


def take_rows(matrix: Matrix, rows: ArrayLike | slice) -> Matrix:
    """Select rows by number (in any order, with repeats), by mask or by slice."""
    numbers = np.arange(matrix.n_rows)[rows if isinstance(rows, slice) else _selector(rows)]
    blocks: list[Block] = []
    for block in matrix.blocks:
        if isinstance(block, Codes):
            values = None if block.values is None else block.values[numbers]
            blocks.append(Codes(block.codes[numbers], block.n_columns, values))
        elif not isinstance(block, np.ndarray):
            blocks.append(block[numbers].sorted_indices())
        elif isinstance(rows, slice):
            blocks.append(block[rows])
        elif block.flags.f_contiguous:
            blocks.append(block.T.take(numbers, axis=1).T)
        else:
            blocks.append(block[numbers])
    return Matrix(tuple(blocks), len(numbers), matrix.n_columns)


def take_columns(matrix: Matrix, columns: ArrayLike) -> Matrix:
    """Keep some columns, given by number or by mask, in the matrix's own order."""
    is_kept = np.zeros(matrix.n_columns, np.bool_)
    is_kept[_selector(columns)] = True
    blocks: list[Block] = []
    for block, span in column_spans(matrix):
        marks = is_kept[span]
        kept = marks.nonzero()[0]
        if len(kept) == len(marks):
            blocks.append(block)
        elif len(kept) and isinstance(block, Codes):
            codes = recode(block.codes, np.where(marks, np.cumsum(marks) - 1, -1))
            blocks.append(Codes(codes, len(kept), block.values))
        elif len(kept) and not isinstance(block, Codes):
            blocks.append(block[:, kept])
    return Matrix(tuple(blocks), matrix.n_rows, int(np.count_nonzero(is_kept)))


def split_coded(matrix: Matrix, first: int) -> tuple[Matrix, Mask, list[tuple[Codes, slice]]]:
    """Return the columns that are not codes, a mask of them, and each block of codes.

    The mask and the spans count from `first`; earlier places are kept.
    """
    is_kept = np.ones(first + matrix.n_columns, np.bool_)
    rest, coded, n_kept = [], [], 0
    for block in matrix.blocks:
        if isinstance(block, Codes):
            span = slice(first, first := first + block.n_columns)
            is_kept[span] = False
            coded.append((block, span))
        else:
            rest.append(block)
            first, n_kept = first + block.shape[1], n_kept + block.shape[1]
    return Matrix(tuple(rest), matrix.n_rows, n_kept), is_kept, coded


def to_dense(matrix: Matrix) -> Floats:
    """Return a new float64 array of all the columns, in Fortran order."""
    dense = np.zeros((matrix.n_rows, matrix.n_columns), order="F")
    for block, span in column_spans(matrix):
        if isinstance(block, Codes):
            rows = np.flatnonzero(block.codes >= 0)
            dense[:, span][rows, block.codes[rows]] = (
                1 if block.values is None else block.values[rows]
            )
        else:
            dense[:, span] = block if isinstance(block, np.ndarray) else block.toarray()
    return dense


def dense_column(matrix: Matrix, column: int) -> Floats:
    """Copy one column, with any infinities, which a product would turn into NaN."""
    block, span = next(each for each in column_spans(matrix) if column < each[1].stop)
    part = Matrix((block,), matrix.n_rows, span.stop - span.start)
    return to_dense(take_columns(part, [column - span.start]))


def refuse_non_finite(
    matrix: Matrix, recipe: Recipe, rows: Indices | Literal["new"] | None = "new"
) -> None:
    """Raise ValueError for the first row that holds NaN or an infinity, if there is one.

    Training data comes with its `Problem.rows`, and is told how to leave such rows out.
    """
    found = [
        (place[0], span.start + place[1], place[2])
        for block, span in column_spans(matrix)
        if (place := _first_non_finite(block)) is not None
    ]
    if found:
        row, column, value = min(found)
        number = rows[row] if isinstance(rows, np.ndarray) else row
        advice = "" if isinstance(rows, str) else DROP_HINT
        refuse_value(value, recipe.column_title(column), number, advice)


def _selector(choice: ArrayLike) -> NDArray[Any]:
    array = np.asarray(choice)
    return array if array.size else array.astype(np.intp)


def column_spans(matrix: Matrix) -> Iterator[tuple[Block, slice]]:
    start = 0
    for block in matrix.blocks:
        stop = start + (block.n_columns if isinstance(block, Codes) else block.shape[1])
        yield block, slice(start, stop)
        start = stop


def _first_non_finite(block: Block) -> tuple[int, int, float] | None:
    """Find the (row, column, value)."""
    if isinstance(block, np.ndarray):
        step = max(2**20 // max(block.shape[1], 1), 256)
        for start in range(0, len(block), step):
            finite = np.isfinite(block[start : start + step])
            if not finite.all():
                row, column = divmod(int(finite.argmin()), block.shape[1])
                return start + row, column, float(block[start + row, column])
        return None
    if isinstance(block, Codes):
        if block.values is None:
            return None
        bad = np.flatnonzero(~np.isfinite(block.values) & (block.codes >= 0))
        return (int(bad[0]), int(block.codes[bad[0]]), block.values[bad[0]]) if len(bad) else None
    if are_complete([block.data]):
        return None
    block = block.tocsc()
    bad = np.flatnonzero(~np.isfinite(block.data))
    entry = bad[block.indices[bad].argmin()]
    column = int(np.searchsorted(block.indptr, entry, side="right")) - 1
    return int(block.indices[entry]), column, float(block.data[entry])
