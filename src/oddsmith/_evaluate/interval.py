"""An estimate with its confidence interval."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from oddsmith._matrix import Floats
from oddsmith._results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Interval(Result):
    """A confidence interval. It unpacks as `low, high`.

    Attributes
    ----------
    estimate, se, low, high : float or ndarray
        The statistic, its standard error and the interval's ends.
    level : float
        The confidence level.
    method : str
        "DeLong" or "bootstrap".
    replicates : ndarray or None
        The statistic in each bootstrap replicate.
    """

    estimate: Any
    se: Any
    low: Any
    high: Any
    level: float
    method: str
    replicates: Floats | None = None

    def __iter__(self) -> Iterator[Any]:
        return iter((self.low, self.high))

    def _display(self) -> tuple[str, Iterable[Sequence[Any]]]:
        names = ["estimate", "se", "low", "high"]
        rows = zip(*(np.ravel(getattr(self, name)) for name in names), strict=True)
        return f"{100 * self.level:g}% {self.method} interval", chain([names], rows)
