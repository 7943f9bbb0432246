"""What a fit remembers of its input, so that new rows get the same columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import count
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith._input.arrays import array_matrix, dense_block, is_plain_array
from oddsmith._input.blocks import refuse_non_finite, to_dense
from oddsmith._input.build import build_matrix, fewer_blocks, sum_offsets
from oddsmith._input.columns import Column, read_column, refuse_missing
from oddsmith._input.evaluate import Evaluator, column_title
from oddsmith._input.factors import Factor, as_factor, listed, match_levels
from oddsmith._input.functions import Levels
from oddsmith._input.layout import Layout, layout_of_columns
from oddsmith._input.response import Outcome
from oddsmith._input.syntax import names_in
from oddsmith._input.tables import Table, as_predictor_table
from oddsmith._input.vectors import check_aligned, check_finite, check_length, float_vector
from oddsmith._kernels.columns import are_complete, dense_blocks, is_kernel_ready
from oddsmith._lazy import lazy
from oddsmith._matrix import Block, Codes, Floats, Matrix

INTERCEPT = "(Intercept)"


@dataclass(frozen=True, repr=False, init=False)
class Recipe:
    """Immutable plain data, with no rows.

    `source` is the layout of the terms, or the number of columns of an array.
    `needs_offset` says that the fit was given an array of offsets, so new rows need one too.
    """

    intercept: bool
    source: Layout | int
    outcome: Outcome
    formula: str | None
    needs_offset: bool

    def __init__(
        self,
        intercept: bool,
        source: Layout | int,
        outcome: Outcome,
        formula: str | None = None,
        needs_offset: bool = False,
        plain: tuple[str, ...] | None = None,
    ) -> None:
        """`plain` names the variables, where they are known to be the matrix's own columns."""
        # Several times quicker than a frozen dataclass's own, which small fits would notice.
        state = self.__dict__
        state["intercept"], state["source"], state["outcome"] = intercept, source, outcome
        state["formula"], state["needs_offset"] = formula, needs_offset
        if plain:
            state["_is_plain"], state["_plain_names"], state["n_columns"] = True, plain, len(plain)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __repr__(self) -> str:
        return f"Recipe({self.formula or f'{self.n_columns:,} columns'})"

    @lazy
    def layout(self) -> Layout:
        source = self.source
        return layout_of_columns(tuple(self.variables)) if isinstance(source, int) else source

    @lazy
    def n_columns(self) -> int:
        """The number of columns of the matrix, which leaves out the intercept."""
        if isinstance(self.source, int):
            return self.source
        return len(self.variables) if self._is_plain else sum(map(len, self.terms.values()))

    @lazy
    def names(self) -> tuple[str, ...]:
        """The coefficients' names, with the intercept first."""
        names = (self._plain_names or ()) if self._is_plain else self.layout.names()
        return (INTERCEPT, *names) if self.intercept else tuple(names)

    @lazy
    def terms(self) -> Mapping[str, range]:
        """Each term's columns in the matrix."""
        if self._is_plain:
            names = enumerate(self.variables)
            return MappingProxyType({name: range(j, j + 1) for j, name in names})
        return MappingProxyType({term.label: span for term, span in self.layout.spans()})

    @lazy
    def variables(self) -> Mapping[str, Levels]:
        """The columns that new data must have, each with its levels, or None if it is numeric."""
        if isinstance(self.source, int):
            return MappingProxyType(dict.fromkeys(_array_names(self.source)))
        return MappingProxyType(self.source.variables)

    @property
    def response(self) -> str:
        return self.outcome.name

    def name_of(self, position: int) -> str:
        """Return `names[position]`, without spelling out the rest of a huge array's."""
        if isinstance(self.source, int) and position >= self.intercept:
            return f"x{position - self.intercept}"
        return INTERCEPT if position < self.intercept else self.names[position]

    def column_title(self, column: int) -> str:
        """Describe a column of the matrix, for a message."""
        if isinstance(self.source, int):
            return f"column {column} of X ('x{column}')"
        return column_title(self.names[self.intercept + column])

    def matrix(
        self, data: Any, offset: Any = None, *, once: bool = False
    ) -> tuple[Matrix, Floats | None]:
        """Build the matrix and the total offset for new rows.

        A dense array is not scanned: call `refuse_non_finite` if a result is not finite. With
        `once`, the matrix is only for `linear_predictors`, which checks and converts as it reads:
        a frame's plain columns are not scanned either, and a sparse or integer X stays as it is.
        """
        table, evaluator = self._table(data), None
        if table is None:
            matrix = self._matrix_of_array(data, once)
        elif (whole := self.whole_matrix(table, once)) is not None:
            matrix = whole
            if offset is not None:
                check_aligned(data=table.source, offset=offset)
        else:
            others = {} if offset is None else {"offset": offset}
            columns, n_rows = table.read(self.variables, self.has_only_numbers, **others)
            matrix, evaluator = self.matrix_of_columns(columns, n_rows, once)
        if isinstance(offset, str) and table is not None:
            offset = table.read([offset])[0][offset]
        return matrix, self.total_offset(offset, evaluator, matrix.n_rows)

    def total_offset(self, given: Any, evaluator: Evaluator | None, n_rows: int) -> Floats | None:
        """Check the offset that was given, and add any that the formula has."""
        if given is not None:
            if not self.needs_offset and evaluator is not None and self.layout.offsets:
                raise ValueError("the model takes its offset from the data: leave out offset=")
            if np.isscalar(given) and not isinstance(given, str):
                given = np.full(n_rows, given)
            given = read_offset(given, self.outcome.family, n_rows)
            if given.ndim == 2 and given.shape[1] != len(self.outcome.classes or ()):
                raise ValueError(f"offset needs a column for each class, {self.outcome.classes}")
            for column in given.T if given.ndim == 2 else [given]:
                check_finite(column, "offset")
        elif self.needs_offset:
            raise ValueError("the model was fitted with an array of offsets: pass offset= too")
        return given if evaluator is None else sum_offsets(self.layout, evaluator, given)

    def whole_matrix(self, table: Table, once: bool = False) -> Matrix | None:
        """Return a frame's columns as they are, if they are the matrix's own and come quickly.

        Only a frame that has just those columns, or one for use `once`, goes unscanned.
        """
        names = self._plain_names
        if names is table.names or names == table.names:
            return table.as_matrix(True, once)
        matrix = table.as_matrix(True, once, names) if names else None
        return matrix if matrix is None or once or are_complete(list(matrix.blocks)) else None

    def matrix_of_columns(
        self, columns: dict[str, Column], n_rows: int, once: bool
    ) -> tuple[Matrix, Evaluator | None]:
        """Build the matrix of columns that were just read, with its evaluator if it needs one."""
        blocks = self._main_effects(columns, n_rows, once)
        if blocks is not None:
            return fewer_blocks(Matrix(blocks, n_rows, self.n_columns)), None
        columns = self._checked(columns, self.own_columns if once else ())
        evaluator = Evaluator(columns, self.layout.constants)
        return build_matrix(self.layout, evaluator, n_rows), evaluator

    def _main_effects(
        self, columns: dict[str, Column], n_rows: int, once: bool
    ) -> tuple[Block, ...] | None:
        """Lay the variables side by side, if that is the matrix and their numbers are clean."""
        blocks: list[Block] = []
        for names, levels, skip in self._runs:
            if levels is not None:
                codes = _matched(columns[names[0]], levels, names[0]).codes
                blocks.append(Codes(codes - 1 if skip else codes, len(levels) - skip))
                continue
            dense = dense_blocks(list(map(columns.__getitem__, names)), n_rows)
            if dense is None or not (once or are_complete(list(dense))):
                return None
            blocks += dense
        return tuple(blocks) or None

    def read(self, data: Any) -> dict[str, Column]:
        """Return the checked raw variables, as arrays and `Factor`s.

        `matrix` accepts the result, also with a variable replaced by an array or a single value.
        """
        table = self._table(data)
        if table is None:
            dense = to_dense(self._matrix_of_array(data))
            table = self._by_position(dense.T, len(dense))
        return self._checked(table.read(self.variables)[0])

    def row_scorer(self, coef: ArrayLike) -> Callable[..., Any]:
        """Return `score(row, offset=None)`, the linear predictor of a dict of single values.

        `coef` is aligned with `names`; if it is 2-D, `score` returns a value for each column.
        NaN coefficients count as 0, and so does an infinite one times 0.
        """
        from oddsmith._input.scorer import row_scorer

        return row_scorer(self, coef)

    def to_plain(self) -> dict[str, Any]:
        """Return data that strict JSON can hold."""
        from oddsmith._input.plain import to_plain

        return to_plain(self)

    @staticmethod
    def from_plain(plain: Any) -> Recipe:
        """Rebuild a recipe from `to_plain`'s result. Anything else raises ValueError."""
        from oddsmith._input.plain import from_plain

        return from_plain(plain)

    @staticmethod
    def from_names(
        names: Sequence[str], levels: Mapping[str, Sequence[Any]] | None = None
    ) -> Recipe:
        """Make a recipe with a column for each name, such as "age", "a:b" or "log(x)".

        `levels` lists the values of text variables, for names such as 'I(sex == "F")'.
        """
        from oddsmith._input.published import recipe_of_names

        return recipe_of_names(names, levels or {})

    @lazy
    def has_only_numbers(self) -> bool:
        """Whether no variable has levels."""
        return not any(self.variables.values())

    @lazy
    def _is_plain(self) -> bool:
        """Whether the matrix is just the variables, in their order."""
        source = self.source
        if isinstance(source, int):
            return True
        has_factor = any(source.variables.values())
        return not has_factor and source == layout_of_columns(tuple(source.variables))

    @lazy
    def _plain_names(self) -> tuple[str, ...] | None:
        return tuple(self.variables) if self._is_plain and self.variables else None

    @lazy
    def _runs(self) -> list[tuple[Sequence[str], Levels, int]]:
        """If each term is one variable: runs of numbers, and factors with their levels and skip."""
        if self._is_plain:
            return [(self._plain_names or (), None, 0)]
        layout = self.layout
        is_mixed = any(len(term.parts) > 1 for term in layout.terms)
        if is_mixed or layout.offsets or len(layout.terms) != len(layout.variables):
            return []
        terms = [(*layout.features[j], skip) for _, ((j, skip),) in layout.terms]
        if any(node.args or levels != layout.variables[node.value] for node, levels, _ in terms):
            return []
        runs: list[tuple[Any, Levels, int]] = []
        for node, levels, skip in terms:
            if levels is None and runs and runs[-1][1] is None:
                runs[-1][0].append(node.value)
            else:
                runs.append(([node.value], levels, skip))
        return runs

    @lazy
    def features_using(self) -> Mapping[str, set[int]]:
        """For each variable that some term uses, the features that it is in."""
        layout = self.layout
        using: dict[str, set[int]] = {}
        for number in sorted({part.feature for term in layout.terms for part in term.parts}):
            for name in names_in(layout.features[number].node):
                using.setdefault(name, set()).add(number)
        return using

    @lazy
    def own_columns(self) -> Mapping[str, int]:
        """The numeric variables that enter only as a column, each with its place among `names`."""
        if self._is_plain:
            return dict(zip(self.variables, count(self.intercept)))
        features, terms = self.layout.features, self.layout.terms
        mixed = [features[p.feature].node for t in terms if len(t.parts) > 1 for p in t.parts]
        calls = [node for node, _ in features if node.args]
        elsewhere = set(names_in(*mixed, *calls, *self.layout.offsets))
        lone = [(term.label, *features[term.parts[0].feature]) for term in terms]
        return {
            node.value: self.terms[label].start + self.intercept
            for label, node, levels in lone
            if node.kind == "name" and levels is None and node.value not in elsewhere
        }

    def _table(self, data: Any) -> Table | None:
        """Return None for data whose columns go by position."""
        table = as_predictor_table(data)
        if table is None or not isinstance(self.source, int):
            return table
        # A dict's order is too easily changed to stand for the order of the columns.
        if isinstance(table.source, Mapping) or self.variables.keys() <= set(table.names):
            return table
        if len(table.names) != self.source:
            raise ValueError(
                f"data has {len(table.names):,} columns, but the model has {self.source:,}"
            )
        columns, n_rows = table.read(table.names)
        renamed = self._by_position(columns.values(), n_rows)
        renamed.origin = table.source
        return renamed

    def _by_position(self, columns: Iterable[Column], n_rows: int) -> Table:
        return Table(dict(zip(self.variables, columns, strict=True)), self.variables, n_rows)

    def _checked(
        self, columns: dict[str, Column], unscanned: Container[str] = ()
    ) -> dict[str, Column]:
        for name, levels in self.variables.items():
            column = columns[name]
            if levels is not None:
                columns[name] = _matched(column, levels, name)
            elif name not in unscanned or isinstance(column, Factor):
                if isinstance(column, Factor) or not is_kernel_ready(column):
                    columns[name] = column = float_vector(column, column_title(name))
                check_finite(column, column_title(name))
        return columns

    def _matrix_of_array(self, X: Any, once: bool = False) -> Matrix:
        if self.formula is not None or not self._is_plain:
            raise TypeError(
                "data must be a data frame or a dict with the columns "
                f"{listed(tuple(self.variables))}, not {type(X).__name__}"
            )
        if once and is_plain_array(X) and X.shape[1] == self.n_columns > 0:
            return Matrix((X,), X.shape[0], self.n_columns)
        matrix = array_matrix(X, "X")
        if matrix.n_columns != self.n_columns:
            raise ValueError(
                f"X has {matrix.n_columns:,} columns, but the model has {self.n_columns:,}"
                + ("; give a single row as [row]" if matrix.n_columns == 1 else "")
            )
        if matrix.blocks and type(matrix.blocks[0]) is not np.ndarray:
            refuse_non_finite(matrix, self)
        return matrix


def _matched(column: Column, levels: tuple[Any, ...], name: str) -> Factor:
    refuse_missing(column, title := column_title(name))
    return match_levels(as_factor(column), levels, title)


def read_offset(values: Any, family: str | None, n_rows: int) -> Floats:
    """Read a vector, or for the multinomial family a column for each class. NaN is let through."""
    if family == "multinomial":
        offset = np.ascontiguousarray(dense_block(values, "offset"), np.float64)
    else:
        offset = float_vector(read_column(values, "offset"), "offset")
    check_length(len(offset), n_rows, "offset")
    return offset


def _array_names(n_columns: int) -> list[str]:
    return [f"x{j}" for j in range(n_columns)]
