"""How one row's prediction changes when some of its variables do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oddsmith._display import Report, Reported, number
from oddsmith._input.factors import listed
from oddsmith._model import Model
from oddsmith._results import Frozen, read_only


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf(Frozen, Reported):
    """Predicted means: floats, or for a multinomial model arrays with a value for each class.

    Attributes
    ----------
    before, after : float or ndarray
        For the row as it is, and with all of the changes.
    changes : tuple of (name, old value, new value)
    """

    before: Any
    after: Any
    changes: tuple[tuple[str, Any, Any], ...]
    _alone: Any
    _classes: tuple[Any, ...] | None

    @property
    def difference(self) -> Any:
        """`after` less `before`."""
        return self.after - self.before

    @property
    def each(self) -> dict[str, Any]:
        """The difference that each change makes on its own."""
        gains = zip(self.changes, self._alone - self.before, strict=True)
        return {name: gain if gain.ndim else float(gain) for (name, _, _), gain in gains}

    def _report(self) -> Report:
        labels = [f"{name}: {old} → {new}" for name, old, new in self.changes]
        cases = [("as it is", self.before), *zip(labels, self._alone, strict=True)]
        cases += [("all together", self.after)] * (len(labels) > 1)
        rows = [
            [label, *(number(x, 4) for x in np.column_stack([mean, mean - self.before]).flat)]
            for label, mean in cases
        ]
        means = ["Prediction"] if self._classes is None else map(str, self._classes)
        return Report(["What if"], ["", *(x for mean in means for x in (mean, "Difference"))], rows)


def what_if(model: Model, row: Any, changes: Mapping[str, Any], offset: Any) -> WhatIf:
    for title, value in ("row", row), ("changes", changes):
        if not hasattr(value, "keys"):
            raise TypeError(f"{title} must be a dict of single values, not {type(value).__name__}")
    row, changes, variables = dict(row), dict(changes), model.recipe.variables
    for name in changes:
        if name not in variables:
            raise ValueError(
                f"changes names {name!r}, but the model's variables are {listed(tuple(variables))}"
            )
    cases = [{}, changes, *({name: value} for name, value in changes.items())]
    means = read_only(np.array([model.predict_one(row | case, offset=offset) for case in cases]))
    before, after = means[:2] if means.ndim == 2 else means[:2].tolist()
    # A frame of one row gives a column in the place of each value.
    steps = tuple((name, np.asarray(row[name], object).item(), changes[name]) for name in changes)
    return WhatIf(before, after, steps, means[2:], model.classes if means.ndim == 2 else None)
