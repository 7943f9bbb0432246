"""Let a fold's penalised model predict the levels that only its held-out rows have."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith._input import Recipe
from oddsmith._input.functions import Levels
from oddsmith._input.layout import Layout
from oddsmith._model import Model


def with_every_level(fitted: Any, whole: Recipe) -> Any:
    """Give the levels of `whole` that a model lacks the coefficient 0, as `cv_path` does.

    Only a model that codes every level qualifies: in another, 0 would mean the reference level.
    """
    if type(fitted) is not Model:
        return fitted
    own, full = fitted.recipe.source, whole.source
    if isinstance(own, int) or isinstance(full, int):
        return fitted
    known = dict(full.features)
    wide = own._replace(
        variables={k: _wider(v, full.variables.get(k)) for k, v in own.variables.items()},
        features=tuple(
            f._replace(levels=_wider(f.levels, known.get(f.node))) for f in own.features
        ),
    )
    if wide == own or any(part.skip for term in own.terms for part in term.parts):
        return fitted
    recipe = replace(fitted.recipe, source=wide)
    places = {key: j for j, key in enumerate(_keys(wide), recipe.intercept)}
    coef = np.zeros((len(recipe.names), *fitted.coef.shape[1:]))
    coef[[0] * recipe.intercept + [places[key] for key in _keys(own)]] = fitted.coef
    return Model(coef, recipe, fitted._family)


def _wider(own: Levels, full: Levels) -> Levels:
    return full if own and full and set(own) < set(full) else own


def _keys(layout: Layout) -> list[tuple[str, str]]:
    """Two terms may each have a column of the same name."""
    labels = (term.label for term, span in layout.spans() for _ in span)
    return list(zip(labels, layout.names(), strict=True))
