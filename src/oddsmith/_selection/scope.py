"""The models that a search may visit. A set of terms is an integer with a bit for each."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

from oddsmith._input import Problem, Recipe, take_columns
from oddsmith._input.factors import listed
from oddsmith._input.layout import Layout, Part, Term, layout_of_columns
from oddsmith._input.syntax import label, names_in, spell, walk
from oddsmith._kernels.term_sets import TermSets, members
from oddsmith._matrix import Indices

# A model: its terms, its loss and its rank.
Candidate = tuple[int, float, int]


class Scope(TermSets):
    def __init__(self, problem: Problem, keep: str | Sequence[str]) -> None:
        self.problem, self.recipe = problem, problem.recipe
        terms, intercept = self.recipe.terms, self.recipe.intercept
        # Beside an intercept, only a formula can have terms that depend on others.
        if self.recipe._is_plain or (intercept and not self.recipe.formula):
            needs = [0] * len(terms)
        else:
            needs = _needs(self.recipe.layout, intercept)
        super().__init__(tuple(terms), tuple(terms.values()), needs, intercept)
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

    def narrowed(self, terms: int, columns: Indices) -> Problem:
        """The same rows, with these terms' `columns` and a recipe that asks for them alone."""
        recipe, matrix = self.recipe, take_columns(self.problem.matrix, columns)
        plain = self.names(terms) if recipe._is_plain else None
        source = self._layout(terms) if plain is None else layout_of_columns(plain)
        formula = recipe.formula and _formula(recipe, source)
        own = Recipe(recipe.intercept, source, recipe.outcome, formula, recipe.needs_offset, plain)
        return Problem(matrix, own, *self.problem[2:])

    def _layout(self, terms: int) -> Layout:
        recipe, layout = self.recipe, self.recipe.layout
        chosen = [layout.terms[term] for term in members(terms)]
        used = sorted({part.feature for term in chosen for part in term.parts})
        features = tuple(layout.features[old] for old in used)
        nodes = [*(feature.node for feature in features), *layout.offsets]
        response = [] if recipe.outcome.node is None else [recipe.outcome.node]
        learners = nodes + response if layout.constants else []
        spelled = {spell(inner) for node in learners for inner in walk(node)}
        return Layout(
            {name: layout.variables[name] for name in names_in(*nodes)},
            features,
            tuple(
                Term(name, tuple(Part(used.index(old), skip) for old, skip in parts))
                for name, parts in chosen
            ),
            layout.offsets,
            {key: value for key, value in layout.constants.items() if key in spelled},
        )


def _formula(recipe: Recipe, layout: Layout) -> str:
    assert recipe.outcome.node is not None
    spelled = [spell(feature.node) for feature in layout.features]
    pieces = [":".join([spelled[part.feature] for part in term.parts]) for term in layout.terms]
    right = " + ".join([*pieces, *map(label, layout.offsets)]) or "1"
    return f"{spell(recipe.outcome.node)} ~ {right}{'' if recipe.intercept else ' - 1'}"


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
