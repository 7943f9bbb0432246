"""The models that a search may visit. A set of terms is an integer with a bit for each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from oddsmith._input import Problem, Recipe, take_columns
from oddsmith._input.factors import listed
from oddsmith._input.layout import Layout, Part, Term, layout_of_columns
from oddsmith._input.syntax import label, names_in, spell, walk
from oddsmith._matrix import Indices

# A model: its terms, its loss and its rank.
Candidate = tuple[int, float, int]


class Scope:
    """`needs[t]` holds the terms, all earlier, without which term t may not appear."""

    def __init__(self, problem: Problem, keep: str | Sequence[str]) -> None:
        self.problem, self.recipe = problem, problem.recipe
        self.labels, self.spans = tuple(self.recipe.terms), tuple(self.recipe.terms.values())
        self.widths = [len(span) for span in self.spans]
        self.everything = (1 << len(self.labels)) - 1
        self.needs = [0] * len(self.labels)
        # Beside an intercept, only a formula can have terms that depend on others.
        if self.recipe.formula or not self.recipe.intercept:
            self.needs = _needs(self.recipe.layout, self.recipe.intercept)
        self.kept = self.read(keep, "keep")

    def read(self, names: str | Sequence[str], argument: str) -> int:
        """Return the named terms and all that they need."""
        terms = 0
        for name in [names] if isinstance(names, str) else names:
            if name not in self.labels:
                raise ValueError(f"{argument} has {name!r}; the terms are {listed(self.labels)}")
            terms |= 1 << self.labels.index(name)
        for term in reversed(range(terms.bit_length())):
            terms |= self.needs[term] * (terms >> term & 1)
        return terms

    def members(self, terms: int) -> list[int]:
        return [term for term in range(len(self.labels)) if terms >> term & 1]

    def names(self, terms: int) -> tuple[str, ...]:
        return tuple([name for term, name in enumerate(self.labels) if terms >> term & 1])

    def columns(self, terms: int) -> Indices:
        spans = [span for term, span in enumerate(self.spans) if terms >> term & 1]
        return np.array([column for span in spans for column in span], np.intp)

    def droppable(self, terms: int) -> list[int]:
        needed = self.kept
        for term in self.members(terms):
            needed |= self.needs[term]
        return self.members(terms & ~needed)

    def addable(self, terms: int) -> list[int]:
        return [t for t in self.members(self.everything & ~terms) if not self.needs[t] & ~terms]

    def all_models(self) -> list[int]:
        models = [self.kept]
        for term in self.members(self.everything & ~self.kept):
            models += [terms | 1 << term for terms in models if not self.needs[term] & ~terms]
        return models

    def right_side(self, terms: int) -> str:
        return " + ".join(self.names(terms)) or str(int(self.recipe.intercept))

    def narrowed(self, terms: int, columns: Indices) -> Problem:
        """The same rows, with these terms' `columns` and a recipe that asks for them alone."""
        recipe, matrix = self.recipe, take_columns(self.problem.matrix, columns)
        source, formula = self._layout(terms)
        recipe = Recipe(recipe.intercept, source, recipe.outcome, formula, recipe.needs_offset)
        return Problem(matrix, recipe, *self.problem[2:])

    def _layout(self, terms: int) -> tuple[Layout, str | None]:
        recipe = self.recipe
        if isinstance(recipe.source, int):
            return layout_of_columns(self.names(terms)), None
        layout = recipe.source
        chosen = [layout.terms[term] for term in self.members(terms)]
        used = sorted({part.feature for term in chosen for part in term.parts})
        features = tuple(layout.features[old] for old in used)
        nodes = [*(feature.node for feature in features), *layout.offsets]
        response = [] if recipe.outcome.node is None else [recipe.outcome.node]
        learners = nodes + response if layout.constants else []
        spelled = {spell(inner) for node in learners for inner in walk(node)}
        source = Layout(
            {name: layout.variables[name] for name in names_in(*nodes)},
            features,
            tuple(
                Term(name, tuple(Part(used.index(old), skip) for old, skip in parts))
                for name, parts in chosen
            ),
            layout.offsets,
            {key: value for key, value in layout.constants.items() if key in spelled},
        )
        formula = None
        if recipe.formula:
            pieces = [
                ":".join(spell(features[p.feature].node) for p in t.parts) for t in source.terms
            ]
            right = " + ".join([*pieces, *map(label, layout.offsets)]) or "1"
            formula = f"{spell(response[0])} ~ {right}{'' if recipe.intercept else ' - 1'}"
        return source, formula


def _needs(layout: Layout, intercept: bool) -> list[int]:
    """A term needs those marginal to it, and any that stands in for a level that it leaves out."""
    numbers: dict[frozenset[int], int] = {}
    needs = []
    for number, term in enumerate(layout.terms):
        own = frozenset(part.feature for part in term.parts)
        if intercept and len(own) == 1:
            needs.append(0)
            numbers[own] = number
            continue
        if 2 ** len(own) < len(numbers):
            margins = [frozenset(c) for k in range(1, len(own)) for c in combinations(own, k)]
        else:
            margins = [other for other in numbers if other < own]
        needed = {numbers[margin] for margin in margins if margin in numbers}
        for rest in (own - {part.feature} for part in term.parts if part.skip):
            if rest not in numbers and (rest or not intercept):
                holders = [
                    at
                    for other, at in numbers.items()
                    if rest < other and (rest or any(layout.features[f].levels for f in other))
                ]
                needed.update(holders[:1])
        needs.append(sum(1 << at for at in needed))
        numbers[own] = number
    return needs
