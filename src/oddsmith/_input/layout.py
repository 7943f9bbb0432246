"""Decide which columns each term gets, and what they are called."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import product, repeat
from math import prod
from typing import Any, NamedTuple

from oddsmith._input.evaluate import Evaluator, check_expression
from oddsmith._input.factors import Factor, listed, match_levels
from oddsmith._input.functions import (
    FACTOR_MAKERS,
    Constants,
    Levels,
    is_call,
    options,
    width,
)
from oddsmith._input.syntax import Node, label, name_node, names_in, spell_number
from oddsmith._input.terms import Plan

MAX_INTERACTION_COLUMNS = 1_000_000


class Feature(NamedTuple):
    """A column of the data, or a function of columns. A factor's reference level is first."""

    node: Node
    levels: Levels


# Several times quicker than the constructor.
_as_feature = partial(tuple.__new__, Feature)


class Part(NamedTuple):
    """A feature's place in a term. `skip` is 1 if its reference level has no column, else 0."""

    feature: int
    skip: int


class Term(NamedTuple):
    """The products of its parts' columns, with the first part varying fastest."""

    label: str
    parts: tuple[Part, ...]


class Layout(NamedTuple):
    variables: Mapping[str, Levels]
    features: tuple[Feature, ...]
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...]
    constants: Constants

    def widths(self, term: Term) -> list[int]:
        """Count the columns of each part."""
        return [
            len(levels) - skip if levels is not None else width(node) if node.args else 1
            for feature, skip in term.parts
            for node, levels in [self.features[feature]]
        ]

    def spans(self) -> Iterator[tuple[Term, range]]:
        start = 0
        for term in self.terms:
            stop = start + prod(self.widths(term))
            yield term, range(start, stop)
            start = stop

    def names(self) -> Iterator[str]:
        for term in self.terms:
            pieces = [self._names_of(part) for part in reversed(term.parts)]
            if any(pieces):
                for i, part in enumerate(reversed(term.parts)):
                    pieces[i] = pieces[i] or [label(self.features[part.feature].node)]
                yield from (":".join(reversed(names)) for names in product(*pieces))
            else:
                yield term.label

    def _names_of(self, part: Part) -> list[str]:
        """Name a part's columns, unless it is one numeric column."""
        node, levels = self.features[part.feature]
        if levels is not None:
            suffixes = list(map(_spell_level, levels[part.skip :]))
        else:
            suffixes = [str(k + 1) for k in range(width(node))] if width(node) > 1 else []
        prefix = label(node)
        return [prefix + suffix for suffix in suffixes]

    def check_size(self) -> None:
        sizes = {term.label: prod(self.widths(term)) for term in self.terms if len(term.parts) > 1}
        if sum(sizes.values()) > MAX_INTERACTION_COLUMNS:
            largest = max(sizes, key=sizes.__getitem__)
            raise ValueError(
                f"formula expands to {sum(sizes.values()):,} interaction columns, "
                f"{sizes[largest]:,} of them from {largest}; "
                f"the limit is {MAX_INTERACTION_COLUMNS:,}"
            )


@lru_cache(maxsize=8)
def layout_of_columns(names: tuple[str, ...]) -> Layout:
    features = tuple(map(_as_feature, zip(map(name_node, names), repeat(None))))
    parts = map(partial(tuple.__new__, Part), zip(range(len(names)), repeat(0)))
    terms = tuple(map(partial(tuple.__new__, Term), zip(names, zip(parts), strict=True)))
    return Layout(dict.fromkeys(names), features, terms, (), {})


def learn_layout(plan: Plan, evaluator: Evaluator, every_level: bool) -> Layout:
    """Lay out a plan's terms for the levels that the evaluator's columns have."""
    for offset in plan.offsets:
        check_expression(offset, evaluator.variables)
        evaluator.values(offset)
    known = evaluator.variables
    found = [
        known[node.value] if node.kind == "name" else _learn_levels(node, evaluator)
        for node in plan.features
    ]
    features = tuple(map(_as_feature, zip(plan.features, found, strict=True)))
    is_factor = (False,) * len(found) if every_level else tuple(map(bool, found))
    terms, contrasted, used = _arrange(plan, is_factor)
    for node, levels in map(features.__getitem__, contrasted):
        if len(levels or ()) < 2:
            raise ValueError(
                f"{label(node)} has only one level, {listed(levels or ())}, so there is "
                "nothing to compare it with; leave it out"
            )
    variables = dict(zip(used, map(known.__getitem__, used), strict=True))
    layout = Layout(variables, features, terms, plan.offsets, dict(evaluator.constants))
    if plan.terms and len(plan.terms[-1]) > 1:
        layout.check_size()
    return layout


@lru_cache(maxsize=32)
def _arrange(
    plan: Plan, is_factor: tuple[bool, ...]
) -> tuple[tuple[Term, ...], tuple[int, ...], tuple[str, ...]]:
    """Return the terms, the features that lose their reference level in one, and the variables."""
    labels = [label(node) for node in plan.features]
    terms = tuple(
        Term(":".join([labels[part.feature] for part in parts]), parts)
        for parts in _contrasts(plan.terms, is_factor, plan.intercept)
    )
    if len({term.label for term in terms}) < len(terms):
        repeated = Counter(term.label for term in terms).most_common(1)[0][0]
        raise ValueError(f"two terms are both called {repeated!r}; rename that column")
    contrasted = {part.feature for term in terms for part in term.parts if part.skip}
    return terms, tuple(sorted(contrasted)), tuple(names_in(*plan.features, *plan.offsets))


def _learn_levels(node: Node, evaluator: Evaluator) -> Levels:
    if not check_expression(node, evaluator.variables):
        evaluator.values(node)
        return None
    return with_reference(node, evaluator.factor(node)).levels


def with_reference(node: Node, factor: Factor) -> Factor:
    """Put first the level that an expression such as C(x, ref = "b") names."""
    reference = options(node)["ref"] if is_call(node, *FACTOR_MAKERS) else None
    if reference is None:
        return factor
    levels = factor.levels
    spellings = list(map(_spell_level, levels))
    if reference not in levels and reference not in spellings:
        raise ValueError(f"{label(node)} names no level; the levels are {listed(levels)}")
    at = levels.index(reference) if reference in levels else spellings.index(reference)
    return match_levels(factor, (levels[at], *levels[:at], *levels[at + 1 :]), label(node))


def _contrasts(
    terms: Sequence[tuple[int, ...]], is_factor: Sequence[bool], intercept: bool
) -> Iterator[tuple[Part, ...]]:
    """Apply R's rule: a factor loses its reference level if an earlier term holds the rest.

    Without an intercept, the first factor of all keeps every level.
    """
    earlier: set[tuple[int, ...]] = {()}
    holders: dict[int, list[frozenset[int]]] = {}
    for term in terms:
        parts = []
        for feature in term:
            skip = False
            if is_factor[feature]:
                rest = tuple(other for other in term if other != feature)
                skip = intercept and (
                    rest in earlier
                    or any(held.issuperset(rest) for held in holders.get(rest[0], ()))
                )
                intercept = True
            parts.append(Part(feature, int(skip)))
        yield tuple(parts)
        earlier.add(term)
        members = frozenset(term)
        for feature in term:
            holders.setdefault(feature, []).append(members)


def _spell_level(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    if isinstance(level, float) and level - level == 0:
        return str(int(level)) if level.is_integer() and abs(level) < 1e15 else spell_number(level)
    return str(level)
