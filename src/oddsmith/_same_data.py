"""Results hold no rows, so rivals are checked by what the response alone decides."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

# Each key is a tuple that starts with the fact's name. Only facts with equal keys are compared.
Facts = Mapping[tuple[Any, ...], Any]


def require_same_facts(results: Iterable[tuple[Any, Facts, float]]) -> None:
    """Each result is its name, its facts, and the rounding error that its numbers may have."""
    seen: dict[Any, tuple[Any, Any]] = {}
    for name, facts, noise in results:
        for key, value in facts.items():
            other, known = seen.setdefault(key, (name, value))
            if value != known and (
                isinstance(value, str) or not math.isclose(value, known, abs_tol=noise)
            ):
                raise ValueError(
                    f"the fits are to different data: the {key[0]} is {known} for {other!r}, "
                    f"but {value} for {name!r}"
                )
