"""The rank of the columns that each lambda uses, from the layout and without the rows.

Every level has a column, so a factor's columns add up to the intercept, and an interaction's to
the terms within it. Here each column is written in treatment coding, which has no such sums: most
columns are then one vector of that basis, and only those of a first level can depend on others.
"""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._input.layout import Layout
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.pool import thread_count
from oddsmith._matrix import Floats, Indices, Mask

if TYPE_CHECKING:
    from scipy.sparse import csc_array


def ranks(layout: Layout, intercept: bool, columns: Indices, used: Mask, empty: Indices) -> Floats:
    """`used` is by lambda, predictor of `columns` and output. Its rank leaves out the intercept.

    The `empty` predictors are constant in the data, as is a combination of levels that no row has.
    """
    from scipy import sparse

    coded, n_outputs = _treatment_coded(layout, np.r_[columns, empty], intercept), used.shape[2]
    if n_outputs > 1:  # Only differences between classes count.
        differences = np.c_[np.ones(n_outputs - 1), -np.eye(n_outputs - 1)]
        coded = sparse.csc_array(sparse.kron(coded, sparse.csc_array(differences), "csc"))
    # An empty column is free to use, so it makes others dependent and adds nothing itself.
    free = np.ones(len(empty) * n_outputs, np.bool_)
    found = {b"": _rank(coded[:, used[0].size :])}
    for marks in used:
        if marks.tobytes() not in found:
            found[marks.tobytes()] = _rank(coded[:, np.r_[marks.ravel(), free]])
    return np.array([found[marks.tobytes()] - found[b""] for marks in used], np.float64)


def _treatment_coded(layout: Layout, columns: Indices, intercept: bool) -> csc_array:
    from scipy import sparse

    basis: dict[frozenset[tuple[int, int]], int] = {frozenset(): 0}
    entries, order = [(0, 0, 0.0)], columns.argsort()
    rising = columns[order]
    for term, span in layout.spans():
        first, last = rising.searchsorted([span.start, span.stop])
        widths = layout.widths(term)
        for place in order[first:last].tolist():
            sums, rest = [], int(columns[place]) - span.start
            for (feature, _), width in zip(term.parts, widths, strict=True):
                rest, level = divmod(rest, width)
                if level or layout.features[feature].levels is None:
                    sums.append([((feature, level), 1.0)])
                else:  # One, less the other levels.
                    sums.append(
                        [((feature, -1), 1.0)] + [((feature, k), -1.0) for k in range(1, width)]
                    )
            for parts in product(*sums):
                key = frozenset(part for part, _ in parts if part[1] >= 0)
                sign = math.prod(sign for _, sign in parts)
                entries.append((basis.setdefault(key, len(basis)), place, sign))
    rows, places, signs = zip(*entries, strict=True)
    coded = sparse.csc_array((signs, (rows, places)), (len(basis), max(len(columns), 1)))
    coded = coded[int(intercept) :, : len(columns)]
    coded.eliminate_zeros()
    return coded


def _rank(coded: csc_array) -> int:
    """Columns with one entry are set aside with their rows, which leaves few to factor."""
    rank = 0
    while coded.nnz:
        lengths = np.diff(coded.indptr)
        covered = np.zeros(coded.shape[0], np.bool_)
        covered[coded.indices[coded.indptr[:-1][lengths == 1]]] = True
        if not covered.any():
            break
        rank += int(covered.sum())
        coded = coded[:, lengths > 1][~covered]
    coded = coded[:, np.diff(coded.indptr) > 0]
    if not coded.nnz:
        return rank
    require_memory(24 * min(coded.shape) ** 2, "df")
    gram = (coded.T @ coded if coded.shape[0] > coded.shape[1] else coded @ coded.T).toarray("C")
    return rank + len(factor_with_gaps(gram, 1e-9, thread_count(None)).diagonal().nonzero()[0])
