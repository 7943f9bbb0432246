"""A recipe from nothing but the names of a model's coefficients."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from oddsmith._input.evaluate import check_expression
from oddsmith._input.factors import plain
from oddsmith._input.functions import FACTOR_MAKERS, Levels, is_call, kind_of
from oddsmith._input.layout import Feature, Layout, Part, Term
from oddsmith._input.recipe import INTERCEPT, Recipe
from oddsmith._input.response import Outcome
from oddsmith._input.syntax import Node, name_node, names_in, parse, walk


def recipe_of_names(names: Sequence[str], levels: Mapping[str, Sequence[Any]]) -> Recipe:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise TypeError("names must be a sequence of strings")
    names = list(names)
    if not names:
        raise ValueError("names is empty")
    repeated, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"names holds {repeated!r} more than once")
    if INTERCEPT in names[1:]:
        raise ValueError(f"{INTERCEPT!r} must be the first of the names")
    intercept = names[0] == INTERCEPT

    features: list[Feature] = []
    terms = []
    variables: dict[str, Levels] = {}
    for name in names[intercept:]:
        nodes = _multiplicands(name)
        for variable in names_in(*nodes):
            given = levels.get(variable)
            variables[variable] = None if given is None else tuple(dict.fromkeys(map(plain, given)))
        for node in nodes:
            if any(is_call(part, "poly", "scale", "offset", *FACTOR_MAKERS) for part in walk(node)):
                raise ValueError(f"{name!r} depends on training data; spell it out inside I()")
            try:
                check_expression(node, variables)
            except TypeError as error:
                raise TypeError(f"{error}; list a text variable's values in levels") from None
            if kind_of(node, variables) == "text":
                raise TypeError(f'{name!r} is text; name one level, as in I(sex == "F")')
        terms.append(Term(name, tuple(Part(len(features) + i, 0) for i in range(len(nodes)))))
        features += [Feature(node, None) for node in nodes]
    layout = Layout(variables, tuple(features), tuple(terms), (), {})
    return Recipe(intercept, layout, Outcome("y", None))


def _multiplicands(name: str) -> list[Node]:
    """Split "a:log(b)" at its colons. Text that is no such product names a column."""
    try:
        node = parse(name)
    except ValueError:
        return [name_node(piece) for piece in name.split(":")]
    nodes = []
    while node.kind == ":":
        node, last = node.args
        nodes.append(last)
    nodes = [node, *reversed(nodes)]
    return nodes if all(node.kind in ("name", "call") for node in nodes) else [name_node(name)]
