"""Passes over a surveyed source, each checked to have seen the same rows."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any, NamedTuple, TypeVar

from oddsmith._families import Family
from oddsmith._input import Problem, Recipe
from oddsmith._input.problem import check_options
from oddsmith._kernels.pool import thread_count
from oddsmith._streaming.fingerprint import MODULUS, fingerprint
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.reading import Reader, problem_of, split_extras
from oddsmith._streaming.sources import Batch, combine, open_source
from oddsmith._streaming.survey import survey
from oddsmith._streaming.totals import Totals, totals_of, totals_of_moments

Result = TypeVar("Result")


def added(left: Any, right: Any) -> Any:
    """Merge two tuples of sums."""
    return tuple(map(add, left, right))


class _Tally(NamedTuple):
    n_given: int
    fingerprint: int = 0
    totals: Totals | None = None
    result: Any = None


class Stream:
    """`sample` is a Problem with the whole data's recipe. The first pass also finds `totals`.

    Until then they come from the survey's `moments`, if it has any.
    """

    def __init__(
        self,
        first: Any,
        second: Any,
        family: Family,
        n_threads: int | None,
        *,
        weights: Any,
        offset: Any,
        intercept: bool,
        missing: str,
        **options: Any,
    ) -> None:
        check_options(family.name, missing, intercept)
        named, extras = split_extras(weights, offset)
        formula = first if isinstance(first, str) else None
        reader = Reader(formula, family.name, named, missing == "drop")
        self.family, self.n_threads = family, thread_count(n_threads)
        self.source = open_source(first, second, extras, reader.needed, n_threads)
        reader = reader._replace(names=self.source.names)
        self.survey, self.sample = survey(self.source, reader, intercept=intercept, **options)
        self.reader = reader._replace(names=self.survey.names)
        self.target = family.target(self.sample)
        self._first: _Tally | None = None

    @property
    def whole(self) -> Problem | None:
        """The data, if there is so little that the sample holds all of it."""
        return None if len(self.sample.y) < self.survey.n_rows else self.sample

    @property
    def totals(self) -> Totals:
        if self._first is None:
            assert self.survey.moments is not None
            return totals_of_moments(self.survey.moments, self.survey.n_counted, self.target.level)
        assert self._first.totals is not None
        return self._first.totals

    def sum(
        self,
        coordinates: Coordinates,
        measure: Callable[[Piece], Result],
        merge: Callable[[Result, Result], Result] = added,
    ) -> Result:
        """Make one pass. Both functions must pickle."""
        start = self.target.start if self._first is None else None
        recipe, n_threads = self.sample.recipe, self.source.n_threads
        task = partial(_measure, self.reader, recipe, coordinates, measure, start, n_threads)
        tally = self.source.fold(task, partial(_merge, merge)) or _Tally(0)
        if tally.n_given != self.survey.n_given:
            raise ValueError(
                f"the data changed between passes: it had {self.survey.n_given:,} rows, and now "
                f"has {tally.n_given:,}; a source must give all of its rows each time it is read"
            )
        self._first = self._first or tally._replace(result=None)
        if tally.result is None or tally.fingerprint != self._first.fingerprint:
            raise ValueError(
                "the data changed between passes: its rows hold other values than before; seed "
                "anything random in the source, and keep its files as they are during the fit"
            )
        result: Result = tally.result
        return result


def _measure(
    reader: Reader,
    recipe: Recipe,
    coordinates: Coordinates,
    measure: Callable[[Piece], Any],
    start: Any,
    n_threads: int,
    batch: Batch,
) -> _Tally:
    # A later pass must match the first one's fingerprint, so its numbers need no scan.
    part = reader.read(batch, "all" if start is None else "none")
    problem = problem_of(part, recipe) if part.rows.count else None
    if problem is None:
        return _Tally(part.rows.given)
    hashed, piece = fingerprint(problem, n_threads), Piece(problem, coordinates, n_threads)
    totals = None if start is None else totals_of(piece, coordinates.family, start)
    return _Tally(part.rows.given, hashed, totals, measure(piece))


def _merge(merge: Callable[[Any, Any], Any], left: _Tally, right: _Tally) -> _Tally:
    return _Tally(
        left.n_given + right.n_given,
        (left.fingerprint + right.fingerprint) % MODULUS,
        combine(Totals.merged, left.totals, right.totals),
        combine(merge, left.result, right.result),
    )
