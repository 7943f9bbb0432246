"""Build the blocks of a model matrix from a layout and its columns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import groupby, product
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._errors import require_memory
from oddsmith._input.columns import Column
from oddsmith._input.evaluate import Evaluator
from oddsmith._input.factors import Factor, match_levels
from oddsmith._input.layout import Layout, Term
from oddsmith._input.syntax import Node, label
from oddsmith._kernels.columns import dense_blocks, is_kernel_ready, joined
from oddsmith._matrix import Block, Codes, Floats, Matrix

_MANY_BLOCKS = 32
_SHORT = 5_000
_FEW_VALUES = 2**22
_VALUE = attrgetter("value")


def build_matrix(layout: Layout, evaluator: Evaluator, n_rows: int) -> Matrix:
    return _Builder(layout, evaluator, n_rows).matrix()


def plain_matrix(columns: Mapping[str, Column], names: Iterable[str], n_rows: int) -> Matrix | None:
    """Put some columns side by side, if all are plain numbers."""
    chosen = list(map(columns.__getitem__, names))
    blocks = dense_blocks(chosen, n_rows)
    return None if blocks is None else fewer_blocks(Matrix(blocks, n_rows, len(chosen)))


def sum_offsets(layout: Layout, evaluator: Evaluator, offset: Floats | None) -> Floats | None:
    for node in layout.offsets:
        values = evaluator.values(node)
        offset = values if offset is None else offset + values
    return offset


class _Builder:
    def __init__(self, layout: Layout, evaluator: Evaluator, n_rows: int) -> None:
        self.layout = layout
        self.evaluator = evaluator
        self.n_rows = n_rows
        self.codes: dict[int, NDArray[np.int32]] = {}
        for number, (node, levels) in enumerate(layout.features):
            if levels is not None:
                self.codes[number] = match_levels(evaluator.factor(node), levels, label(node)).codes

    def matrix(self) -> Matrix:
        # Runs of variables as they are, and between them the terms that are left to build.
        items: list[Any] = [run := []]
        n_columns = n_computed = 0
        features = self.layout.features
        for term in self.layout.terms:
            number, skip = term.parts[0]
            node, levels = features[number]
            if len(term.parts) > 1 or (levels is None and node.args):
                size, is_coded = prod(self.layout.widths(term)), self.has_factor(term)
            elif levels is None:
                run.append(node)
                continue
            else:
                size, is_coded = len(levels) - skip, True
            items += (term, size, is_coded), (run := [])
            n_columns, n_computed = n_columns + size, n_computed + size * (not is_coded)
        n_columns += sum(map(len, items[::2]))
        if self.n_rows * n_columns > _FEW_VALUES:
            self.check_memory(items, n_columns)
        # Computed columns share one array, so that neighbours join into one block.
        computed = np.empty((self.n_rows, n_computed), order="F")
        blocks: list[Block] = []
        for item in filter(None, items):
            if type(item) is list:
                blocks += self.variables(item)
                continue
            term, size, is_coded = item
            if is_coded:
                blocks += self.coded(term, size)
            else:
                block, computed = computed[:, :size], computed[:, size:]
                for j in range(size):
                    self.product(term, j, block[:, j])
                blocks.append(block)
        return fewer_blocks(Matrix(joined(blocks), self.n_rows, n_columns))

    def check_memory(self, items: list[Any], n_columns: int) -> None:
        columns = [self.evaluator.columns[node.value] for run in items[::2] for node in run]
        n_bytes = sum(8 for c in columns if isinstance(c, Factor) or not is_kernel_ready(c))
        n_bytes += sum(12 if is_coded else 8 * size for _, size, is_coded in items[1::2])
        require_memory(
            self.n_rows * n_bytes,
            f"a formula that expands to {self.n_rows:,} rows by {n_columns:,} columns",
        )

    def variables(self, nodes: list[Node]) -> Iterable[Block]:
        columns = list(map(self.evaluator.columns.__getitem__, map(_VALUE, nodes)))
        return dense_blocks(columns, self.n_rows) or map(self.evaluator.values, nodes)

    def has_factor(self, term: Term) -> bool:
        return not self.codes.keys().isdisjoint([part.feature for part in term.parts])

    def product(self, term: Term, index: int, out: Floats | None = None) -> Floats | None:
        """Multiply one column of each numeric part; `index` counts through the combinations."""
        chosen = []
        for part in term.parts:
            if part.feature not in self.codes:
                columns = self.evaluator.numbers(self.layout.features[part.feature].node)
                index, at = divmod(index, len(columns))
                chosen.append(columns[at])
        if len(chosen) > 1:
            with np.errstate(over="ignore", invalid="ignore"):
                out = np.multiply(chosen[0], chosen[1], out=out)
                for column in chosen[2:]:
                    out *= column
            self.evaluator.check(out, term.label)
        elif out is not None:
            out[:] = chosen[0]
        elif chosen:
            return chosen[0]
        return out

    def coded(self, term: Term, size: int) -> list[Block]:
        if len(term.parts) == 1:
            feature, skip = term.parts[0]
            return [Codes(self.codes[feature] - 1 if skip else self.codes[feature], size)]
        widths = self.layout.widths(term)
        factors, shifts, n_cells = [], [0], 1
        for i, part in enumerate(term.parts):
            stride = prod(widths[:i])
            if part.feature in self.codes:
                codes = self.codes[part.feature]
                factors.append((codes - 1 if part.skip else codes, stride))
                n_cells *= widths[i]
            else:
                shifts = [k * stride + shift for k, shift in product(range(widths[i]), shifts)]
        cells = _cells(factors)
        values = [self.product(term, index) for index in range(len(shifts))]
        if shifts == list(range(0, size, n_cells)):
            return [Codes(cells, n_cells, column) for column in values]

        # poly(x, 2):g interleaves the columns of its two degrees, which codes cannot express.
        from scipy.sparse import csc_array

        rows = np.flatnonzero(cells >= 0)
        places = np.tile(rows, len(shifts)), np.add.outer(shifts, cells[rows]).ravel()
        entries = np.array(values)[:, rows].ravel()
        return [csc_array((entries, places), shape=(self.n_rows, size))]


def fewer_blocks(matrix: Matrix) -> Matrix:
    """Copy many short dense blocks into one, since any later step has a cost for each block."""
    if len(matrix.blocks) <= _MANY_BLOCKS or matrix.n_rows > _SHORT:
        return matrix
    merged: list[Any] = []
    for kind, group in groupby(matrix.blocks, type):
        run: list[Any] = list(group)
        merged += [np.concatenate([block.T for block in run]).T] if kind is np.ndarray else run
    return matrix._replace(blocks=tuple(merged))


def _cells(factors: list[tuple[NDArray[np.int32], int]]) -> NDArray[np.int32]:
    """Combine (codes, stride) pairs into one code, which is -1 where any of them is."""
    if len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0]
    cells = np.zeros_like(factors[0][0])
    absent = np.zeros_like(cells)
    for codes, stride in factors:
        cells += codes * stride
        absent |= codes
    # The sign bit, spread over the word, is -1 or 0.
    cells |= absent >> 31
    return cells
