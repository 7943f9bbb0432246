"""What a file in `jobs` declares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.spec import Contestant, Data, Entry
from bench.sweep.forms import FORMS
from bench.sweep.samples import KINDS, REAL

# Rows and columns: tiny, usual, and ten times usual.
SHAPES = ((170, 6), (23_000, 19), (230_000, 19))


def difference(data: Data, ours: Any, answer: Any) -> float:
    """Return the largest difference, absolute for values under 1 and relative above."""
    ours, answer = np.ravel(ours), np.ravel(answer)
    if ours.shape != answer.shape:
        return np.inf
    same = (ours == answer) | (np.isnan(ours) & np.isnan(answer))
    return float(
        np.max(np.abs(answer - ours)[~same] / np.maximum(np.abs(ours[~same]), 1), initial=0)
    )


@dataclass(frozen=True)
class Job:
    """One call that users make.

    `ours(data)` is untimed and returns an `Entry`. It sees the sample in each form, so that
    ``om.glm(data.X, data.y)`` works in all of them (see `forms`).

    Peers are timed once for a sample, on the arrays that `samples` makes, and their best time
    stands beside every form. `formula_peers`, which read `data.formula` and `data.frame`, replace
    them beside a formula. Our answer in the first form is the yardstick for the other forms and
    for the peers: one counts only if ``error(data, ours, answer) <= bar``.
    """

    name: str
    ours: Callable[[Data], Entry]
    # The likely fastest first: it sets the time limit of the rest.
    peers: Sequence[Contestant] = ()
    formula_peers: Sequence[Contestant] = ()
    # Given the sample in one form, a call that does only the work that nobody could avoid.
    floor: Callable[[Data], Callable[[], Any]] | None = None
    family: str = "binomial"
    # Untimed: add fields to a sample, such as a grid or a cutoff, before anyone sees it.
    extend: Callable[[Data], None] = lambda data: None
    error: Callable[[Data, Any, Any], float] = difference
    bar: float = 1e-7
    shapes: Sequence[tuple[int, int]] = SHAPES
    forms: Sequence[str] = tuple(FORMS)
    kinds: Sequence[str] = tuple(KINDS)
    # Real data sets, thinned to the rows of the largest shape.
    real: Sequence[str] = tuple(REAL)
    # Whether a formula gets real data's text columns as they are, or their treatment coding.
    factors: bool = True
