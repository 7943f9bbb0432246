"""Results as text for a terminal and as HTML for a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from oddsmith._model import Model

MAX_ROWS = 30


@dataclass(frozen=True, repr=False)
class Report:
    """A table of text between lines of text. Its first column holds the rows' names."""

    above: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    below: Sequence[str] = ()

    def text(self) -> str:
        table = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in table
        ]
        return "\n\n".join("\n".join(part) for part in (self.above, lines, self.below) if part)

    def html(self) -> str:
        def paragraph(lines: Sequence[str]) -> str:
            return f"<p>{'<br>'.join(map(escape, lines))}</p>" if lines else ""

        def row(cells: Sequence[str], tag: str) -> str:
            rest = "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells[1:])
            return f'<tr><th style="text-align:left">{escape(cells[0])}</th>{rest}</tr>'

        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>"
        # The classes stop notebooks from typesetting users' dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"{paragraph(self.above)}{table}{paragraph(self.below)}</div>"
        )

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return self.html()


class Reported:
    """Prints as its `_report`."""

    def _report(self) -> Report:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def number(value: float, digits: int = 6) -> str:
    return f"{value:.{digits}g}"


def heading(kind: str, model: Model) -> list[str]:
    """Say what was modelled, and which class the coefficients speak of."""
    recipe = model.recipe
    lines = [f"{kind}: {model.family} family, {model.link} link"]
    if recipe.formula:
        lines.append(f"Formula: {recipe.formula}")
    if model.family == "binomial" and not recipe.outcome.grouped:
        lines.append(f"Positive class: {recipe.response} = {model.positive!r}")
    elif model.classes and model._has_baseline:
        lines.append(f"Baseline class: {recipe.response} = {model.classes[0]!r}")
    return lines


def describe_model(model: Model) -> Report:
    """List the first coefficients that are not zero."""
    coef = model.coef.reshape(len(model.coef), -1)
    nonzero = np.flatnonzero((coef != 0).any(axis=1))
    header = ["Estimate"]
    if model.coef.ndim == 2:
        header = [str(label) for label in (model.classes or ())[-coef.shape[1] :]]
    rows = [[model.recipe.name_of(j), *map(number, coef[j])] for j in nonzero[:MAX_ROWS]]
    left_out = {"more": len(nonzero) - len(rows), "that are zero": len(coef) - len(nonzero)}
    notes = " and ".join(f"{count:,} {which}" for which, count in left_out.items() if count)
    below = [f"Not shown: {notes}."] if notes else []
    return Report(heading(type(model).__name__, model), ["", *header], rows, below)
