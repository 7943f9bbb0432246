"""Write a recipe as data that strict JSON can hold, and check such data on the way back."""

from __future__ import annotations

from math import isfinite
from typing import Any, TypeVar

from oddsmith._input.evaluate import check_expression, lone_column
from oddsmith._input.functions import Levels, is_call, kind_of, n_constants, options
from oddsmith._input.layout import Feature, Layout, Part, Term, layout_of_columns
from oddsmith._input.recipe import Recipe
from oddsmith._input.response import FAMILIES, Outcome, response_parts
from oddsmith._input.syntax import Node, name_node, names_in, parse, spell, walk

T = TypeVar("T")

_RECIPE_KEYS = ("intercept", "formula", "needs_offset", "response", "columns")
_RESPONSE_KEYS = ("name", "family", "classes", "grouped", "expression")
_LAYOUT_KEYS = ("variables", "features", "terms", "offsets", "constants")


def to_plain(recipe: Recipe) -> dict[str, Any]:
    name, family, classes, grouped, node = recipe.outcome
    response = name, family, _write_levels(classes, name), grouped, node and spell(node)
    columns: Any = recipe.source
    if not isinstance(columns, int):
        columns = list(recipe._plain_names) if recipe._plain_names else _write_layout(columns)
    values = (
        recipe.intercept,
        recipe.formula,
        recipe.needs_offset,
        dict(zip(_RESPONSE_KEYS, response, strict=True)),
        columns,
    )
    return dict(zip(_RECIPE_KEYS, values, strict=True))


def from_plain(plain: Any) -> Recipe:
    try:
        intercept, formula, needs_offset, response, columns = _fields(plain, _RECIPE_KEYS)
        outcome = _read_outcome(response)
        source: Layout | int
        names = None
        if type(columns) is int:
            _require(0 <= columns < 2**31 and outcome.node is None, "its columns are impossible")
            source = columns
        elif type(columns) is list and not _needs_constants(outcome.node):
            _require({str} == set(map(type, names := tuple(columns))), "a column has no name")
            source = layout_of_columns(names)
            _require(len(source.variables) == len(names), "it repeats a column")
        else:
            source = _read_layout(columns, outcome.node)
            _require(not (source.offsets and outcome.family == "multinomial"), "a stray offset")
        return Recipe(
            _typed(intercept, bool, "intercept"),
            source,
            outcome,
            None if formula is None else _typed(formula, str, "formula"),
            _typed(needs_offset, bool, "needs_offset"),
            names,
        )
    except (ValueError, TypeError) as error:
        raise ValueError(f"not a valid recipe: {error}") from None


def _needs_constants(response: Node | None) -> bool:
    return response is not None and bool(response.args) and any(map(n_constants, walk(response)))


def _is_storable(level: Any) -> bool:
    return isinstance(level, str | int) or (isinstance(level, float) and isfinite(level))


def _write_levels(levels: Levels, name: str) -> list[Any] | None:
    if levels is None:
        return None
    for level in levels:
        if not _is_storable(level):
            raise TypeError(
                f"{name} has the level {level!r}, which JSON cannot hold; "
                "convert the column to text before fitting, or use pickle"
            )
    return list(levels)


def _write_layout(layout: Layout) -> dict[str, Any]:
    values = (
        [[name, _write_levels(levels, name)] for name, levels in layout.variables.items()],
        [[text := spell(node), _write_levels(levels, text)] for node, levels in layout.features],
        [[term.label, list(map(list, term.parts))] for term in layout.terms],
        [spell(node) for node in layout.offsets],
        {text: list(numbers) for text, numbers in layout.constants.items()},
    )
    return dict(zip(_LAYOUT_KEYS, values, strict=True))


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed(value: Any, kind: type[T], what: str) -> T:
    if type(value) is not kind and (not isinstance(value, kind) or type(value) is bool):
        raise ValueError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def _fields(value: Any, keys: tuple[str, ...]) -> list[Any]:
    if not (isinstance(value, dict) and value.keys() == set(keys)):
        raise ValueError(f"expected the keys {keys}")
    return list(map(value.__getitem__, keys))


def _pairs(value: Any, what: str) -> list[Any]:
    pairs = _typed(value, list, what)
    _require(all(type(pair) is list and len(pair) == 2 for pair in pairs), f"{what} must be pairs")
    return pairs


def _read_levels(value: Any, what: str) -> Levels:
    if value is None:
        return None
    levels = tuple(_typed(value, list, f"the levels of {what}"))
    _require(levels and all(map(_is_storable, levels)), f"{what} has impossible levels")
    _require(len(set(levels)) == len(levels), f"{what} repeats a level")
    return levels


def _read_expression(value: Any) -> Node:
    node = name_node(_typed(value, str, "an expression"))
    if spell(node) == value:
        return node
    node = parse(value)
    _require(spell(node) == value, f"the expression {value!r} has been edited")
    return node


def _read_outcome(value: Any) -> Outcome:
    name, family, classes, grouped, expression = _fields(value, _RESPONSE_KEYS)
    _require(family is None or family in FAMILIES, "its family is unknown")
    classes = _read_levels(classes, "the response")
    n_classes = len(classes or ())
    fits = n_classes >= 2 if family == "multinomial" else n_classes == 2 * (family == "binomial")
    _require(fits, "its classes do not suit its family")
    _require(not _typed(grouped, bool, "grouped") or family == "binomial", "it cannot be grouped")
    node = None if expression is None else _read_expression(expression)
    for part in response_parts(node) if node and node.args else ():
        for call in walk(part):
            if call.kind == "call":
                options(call)
    return Outcome(_typed(name, str, "the response's name"), family, classes, grouped, node)


def _read_layout(value: Any, response: Node | None) -> Layout:
    variables, features, terms, offsets, constants = _fields(value, _LAYOUT_KEYS)
    layout = Layout(
        {
            _typed(name, str, "a variable"): _read_levels(levels, name)
            for name, levels in _pairs(variables, "variables")
        },
        tuple(
            Feature(_read_expression(text), _read_levels(levels, text))
            for text, levels in _pairs(features, "features")
        ),
        tuple(
            Term(_typed(label, str, "a label"), tuple(map(_read_part, _pairs(parts, "parts"))))
            for label, parts in _pairs(terms, "terms")
        ),
        tuple(map(_read_expression, _typed(offsets, list, "offsets"))),
        {
            text: tuple(map(_read_constant, _typed(numbers, list, "constants")))
            for text, numbers in _typed(constants, dict, "constants").items()
        },
    )
    nodes = [feature.node for feature in layout.features] + list(layout.offsets)
    _require(
        names_in(*nodes) == [name for name, _ in variables], "its variables are not those used"
    )
    for node, levels in layout.features:
        _check_feature(node, levels, layout)
    for node in layout.offsets:
        _require(is_call(node, "offset"), f"{spell(node)} is not an offset")
        check_expression(node, layout.variables)
    _check_terms(layout)
    calls = [part for node in [*nodes, response] if node and node.args for part in walk(node)]
    sizes = {spell(call): size for call in calls if (size := n_constants(call))}
    _require(sizes == {t: len(c) for t, c in layout.constants.items()}, "its constants do not fit")
    _require(all(min(c[1::2]) > 0 for c in layout.constants.values()), "a scale is not positive")
    return layout


def _read_part(pair: list[Any]) -> Part:
    return Part(_typed(pair[0], int, "a feature number"), _typed(pair[1], int, "skip"))


def _read_constant(value: Any) -> float:
    _require(isinstance(value, int | float) and abs(value) < 2**1023, "a constant is not finite")
    return float(value)


def _check_feature(node: Node, levels: Levels, layout: Layout) -> None:
    if node.kind == "name" and levels is None and layout.variables[node.value] is None:
        return
    text = spell(node)
    _require(node.kind in ("name", "call") and not is_call(node, "offset"), f"{text} is no feature")
    is_factor = check_expression(node, layout.variables)
    if levels is None:
        _require(kind_of(node, layout.variables) != "text", f"{text} lacks its levels")
        return
    _require(is_factor, f"{text} cannot have levels")
    name = lone_column(node)
    if name is not None:
        _require(set(levels) == set(layout.variables[name] or ()), f"{text} has two sets of levels")


def _check_terms(layout: Layout) -> None:
    _require(len({term.label for term in layout.terms}) == len(layout.terms), "it repeats a term")
    used = {part.feature for term in layout.terms for part in term.parts}
    _require(used == set(range(len(layout.features))), "its terms do not use its features")
    for label, parts in layout.terms:
        if not parts:
            raise ValueError(f"the term {label!r} is empty")
        for feature, skip in parts:
            if skip and not (skip == 1 and len(layout.features[feature].levels or ()) > 1):
                raise ValueError(f"{label!r} has a wrong contrast")
    layout.check_size()
