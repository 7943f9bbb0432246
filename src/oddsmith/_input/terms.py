"""Expand a formula's operators into a list of terms, in R's order."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import comb
from typing import NamedTuple, TypeAlias

from oddsmith._input.header import Header
from oddsmith._input.syntax import Node, name_node, names_in, parse, spell, walk

MAX_INTERACTIONS = 200_000

# An ordered set of terms. A term is a sorted tuple of feature numbers.
_Terms: TypeAlias = dict[tuple[int, ...], None]


class Plan(NamedTuple):
    """What a formula asks for, before any value has been seen."""

    features: tuple[Node, ...]
    terms: tuple[tuple[int, ...], ...]
    intercept: bool
    offsets: tuple[Node, ...] = ()
    response: Node | None = None
    # Columns that the formula names, even if only to remove them.
    mentioned: tuple[str, ...] = ()
    # If each term is just one column, and there is no offset: those columns.
    plain: tuple[str, ...] | None = None
    # The columns to read, the response's first.
    needed: tuple[str, ...] = ()
    # Whether there are `plain` columns, and the response is not computed either.
    is_direct: bool = False


@lru_cache(maxsize=32)
def plan_of(
    header: Header, formula: str | None, intercept: bool, named: tuple[str, ...], offset: str | None
) -> Plan:
    """Expand a formula, or take every column, but for those that arguments have `named`."""
    header.require(named)
    free = tuple(name for name in header.names if name not in named) if named else header.names
    plan = _plan_of_columns(free) if formula is None else _plan_of_formula(formula, free)
    header.require(plan.mentioned)
    if offset is not None:
        # As a term, it is found again in the data that predictions are made for.
        node = Node("call", (name_node(offset),), "offset")
        plan = plan._replace(offsets=(*plan.offsets, node), plain=None)
    response = () if plan.response is None else (plan.response,)
    needed = tuple(names_in(*response, *plan.features, *plan.offsets))
    is_direct = bool(plan.plain) and all(node.kind == "name" for node in response)
    return plan._replace(intercept=plan.intercept and intercept, needed=needed, is_direct=is_direct)


def _plan_of_columns(names: tuple[str, ...]) -> Plan:
    terms = tuple(zip(range(len(names))))
    return Plan(tuple(map(name_node, names)), terms, True, plain=names)


def _plan_of_formula(formula: str, columns: tuple[str, ...]) -> Plan:
    """Expand `formula`, in which a dot stands for `columns` except those in the response."""
    tree = parse(formula) if "~" in formula and not formula.lstrip().startswith("~") else None
    if tree is None or tree.kind != "~":
        raise ValueError(f"formula must look like 'response ~ predictors', not {formula[:80]!r}")
    response, right = tree.args
    in_response = set(names_in(response))
    expansion = _Expansion([name for name in columns if name not in in_response])
    terms = sorted(expansion.terms(right, True), key=len)
    features = list(expansion.features.values())
    used = sorted({feature for term in terms for feature in term})
    if expansion.numbers.get(spell(response)) in used:
        raise ValueError(f"formula has the response, {spell(response)}, among its predictors")
    renumbered = {old: new for new, old in enumerate(used)}
    features = [features[old] for old in used]
    terms = [tuple(renumbered[old] for old in term) for term in terms]
    is_plain = terms == list(zip(range(len(used)))) and all(f.kind == "name" for f in features)
    return Plan(
        tuple(features),
        tuple(terms),
        expansion.intercept,
        tuple(expansion.offsets.values()),
        response,
        tuple(names_in(tree)),
        tuple(names_in(*features)) if is_plain and not expansion.offsets else None,
    )


def _is_offset(node: Node) -> bool:
    return node.kind == "call" and node.value == "offset"


def _check_size(n_terms: int, bound: str = "at least") -> None:
    if n_terms > MAX_INTERACTIONS:
        size = f"{bound} {n_terms:,}" if n_terms < 10**30 else "more than 10^30"
        raise ValueError(
            f"formula expands to {size} terms, each of one column or more; "
            f"the limit is {MAX_INTERACTIONS:,}"
        )


def _crossed(left: Iterable[tuple[int, ...]], right: _Terms) -> _Terms:
    terms: _Terms = {}
    for one in left:
        terms.update((tuple(sorted({*one, *other})), None) for other in right)
        _check_size(len(terms))
    return terms


def _power(base: _Terms, exponent: Node) -> _Terms:
    if exponent.kind != "number" or exponent.value < 1 or exponent.value % 1:
        raise ValueError(f"formula needs a positive whole number after ^, not {spell(exponent)}")
    order = min(int(exponent.value), len(base))
    n_single = sum(len(term) == 1 for term in base)
    _check_size(sum(comb(n_single, k) for k in range(1, min(order, 128) + 1)))
    terms = base
    for _ in range(order - 1):
        if len(base) * len(terms) > 20 * MAX_INTERACTIONS:
            _check_size(len(base) * len(terms), "up to")
        terms = _crossed(base, terms)
    return terms


class _Expansion:
    def __init__(self, columns: list[str]) -> None:
        self.columns = columns
        self.features: dict[str, Node] = {}
        self.numbers: dict[str, int] = {}
        self.offsets: dict[str, Node] = {}
        self.intercept = True

    def feature(self, node: Node) -> tuple[int]:
        text = spell(node)
        self.features.setdefault(text, node)
        return (self.numbers.setdefault(text, len(self.numbers)),)

    def terms(self, node: Node, adding: bool) -> _Terms:
        # A sum is as deep as it is long, so its left side is unwound without recursion.
        steps = []
        while len(node.args) == 2 and node.kind in ("+", "-", "*", ":", "/", "%in%"):
            steps.append(node)
            node = node.args[0]
        terms = self.operand(node, adding)
        for step in reversed(steps):
            other = self.terms(step.args[1], adding != (step.kind == "-"))
            if step.kind == "+":
                terms |= other
            elif step.kind == "-":
                for term in other:
                    terms.pop(term, None)
            else:
                terms = self.interact(step, terms, other)
        return terms

    def interact(self, step: Node, left: _Terms, right: _Terms) -> _Terms:
        if not left or not right or (self.offsets and any(map(_is_offset, walk(step)))):
            raise ValueError(
                f"formula needs columns on both sides of {step.kind!r}, not numbers or offsets; "
                "write arithmetic inside I(), as in I(x / 2)"
            )
        if step.kind == "/":
            return left | _crossed([tuple({i for term in left for i in term})], right)
        if step.kind == "%in%":
            return _crossed([tuple({i for term in right for i in term})], left)
        _check_size(len(left) * len(right), "up to")
        return left | right | _crossed(left, right) if step.kind == "*" else _crossed(left, right)

    def operand(self, node: Node, adding: bool) -> _Terms:
        match node.kind:
            case "(" | "+":
                return self.terms(node.args[0], adding)
            case "-":
                self.terms(node.args[0], not adding)
                return {}
            case "^":
                base = self.terms(node.args[0], adding)
                if node.args[0].kind in ("name", "call"):
                    raise ValueError(
                        f"in a formula, {spell(node)} crosses a term with itself, which changes "
                        f"nothing; for a power, write I({spell(node)})"
                    )
                return _power(base, node.args[1])
            case ".":
                return {self.feature(name_node(name)): None for name in self.columns}
            case "number" if node.value in (0, 1):
                self.intercept = (node.value == 1) == adding
                return {}
            case "call" if _is_offset(node):
                if not adding:
                    raise ValueError("formula cannot subtract an offset; write + offset(-x)")
                self.offsets[spell(node)] = node
                return {}
            case "name" | "call":
                return {self.feature(node): None}
        advice = {
            "|": "random effects and multi-part formulas are not supported",
            "~": "a formula has one ~",
            "text": "put `backticks` around a column's name",
        }.get(node.kind, "write arithmetic and comparisons inside I()")
        raise ValueError(f"formula cannot have {spell(node)} as a term; {advice}")
