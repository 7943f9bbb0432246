"""A table's column names, indexed once for all of the tables that have them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from itertools import count, filterfalse

from oddsmith._input.factors import listed


class Header:
    """Hashes by identity, so what depends on it is found in the same time at any width."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names, self.positions = names, dict(zip(names, count()))
        self.repeated: frozenset[str] = frozenset()
        if len(self.positions) < len(names):
            self.repeated = frozenset(name for name, times in Counter(names).items() if times > 1)

    def require(self, names: Iterable[str]) -> None:
        if absent := list(filterfalse(self.positions.__contains__, names)):
            close = get_close_matches(absent[0], self.names[:10_000], 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it has {listed(self.names)}"
            raise ValueError(f"data has no column {listed(absent)}; {hint}")


header_of = lru_cache(maxsize=8)(Header)


@lru_cache(maxsize=8)
def header_of_joined(joined: bytes) -> Header:
    """Take UTF-8 names that each end in a zero byte, which spares making a string of each."""
    return header_of(tuple(joined.decode().split("\0")[:-1]))


@lru_cache(maxsize=32)
def places_of(header: Header, names: tuple[str, ...]) -> tuple[slice | list[int], list[int]]:
    """Find some columns, as a slice if they are neighbours, and the others."""
    header.require(names)
    places = list(map(header.positions.__getitem__, names))
    others = sorted(set(range(len(header.names))).difference(places))
    first, stop = places[0], places[0] + len(places)
    return slice(first, stop) if places == list(range(first, stop)) else places, others
