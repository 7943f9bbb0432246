"""What the format holds for each kind of model."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

import oddsmith
from oddsmith._families import find_family
from oddsmith._input import Recipe
from oddsmith._kernels.columns import are_complete
from oddsmith._model import Model
from oddsmith._saving.values import (
    ARRAY,
    COUNT,
    FLAG,
    NUMBER,
    PACKED,
    TEXT,
    Codec,
    one_of,
    optional,
)

# Spelled out, not derived from the classes: a change here is a change of format.
_MODEL = {"coef": ARRAY, "_finite": optional(ARRAY), "_direction": optional(ARRAY)}
KINDS: dict[str, dict[str, Codec]] = {
    "Model": _MODEL,
    "ConstrainedModel": _MODEL | dict.fromkeys(["lam", "norm", "deviance"], NUMBER),
    "LinearPosterior": {
        **_MODEL,
        **dict.fromkeys(["log_evidence", "sigma", "df", "n_obs"], NUMBER),
        "_root": PACKED,
        "_totals": optional(ARRAY),
    },
    "Fit": {
        **_MODEL,
        **dict.fromkeys(["deviance", "null_deviance", "loglik", "n_obs", "dispersion"], NUMBER),
        **dict.fromkeys(["rank", "iterations", "n_dropped"], COUNT),
        "firth": FLAG,
        "penalised_loglik": optional(NUMBER),
        "cov_type": optional(one_of("model", "HC0", "HC1", "HC2", "HC3")),
        "n_clusters": optional(COUNT),
        "weight_kind": one_of("frequency", "sampling"),
        "_weighted": FLAG,
        "_weights_column": optional(TEXT),
        "_cluster_column": optional(TEXT),
        "_root": optional(PACKED),
    },
}
# Each field's name, its key in the file, and its codec.
_FIELDS = {
    kind: [(name, name.removeprefix("_"), codec) for name, codec in codecs.items()]
    for kind, codecs in KINDS.items()
}
_KEYS = {
    kind: {"kind", "link", "recipe", *[key for _, key, _ in each]} for kind, each in _FIELDS.items()
}
_KIND = one_of(*KINDS)


def to_content(model: Model) -> dict[str, Any]:
    kind = type(model).__name__
    is_known = kind in KINDS and getattr(oddsmith, kind, None) is type(model)
    names = {field.name for field in fields(model)} - {"recipe", "_family"}
    if not is_known or names != KINDS[kind].keys():
        raise TypeError(f"a {kind} cannot be saved whole in this format; use pickle")
    values = {key: codec.write(getattr(model, name)) for name, key, codec in _FIELDS[kind]}
    return {"kind": kind, "link": model.link, "recipe": model.recipe.to_plain(), **values}


def version_of(content: dict[str, Any]) -> int:
    """Return the oldest format that can hold the content."""
    root = content.get("root") or ()
    if "upper" in root or type(content["recipe"]["columns"]) is list:
        return 3
    return 2 if "totals" in content or "base64" in root else 1


def from_content(content: dict[str, Any]) -> Model:
    kind = _read(content, "kind", _KIND)
    keys = _KEYS[kind]
    if kind == "LinearPosterior":
        content = {"totals": None} | content  # Version 1 has none.
    if content.keys() != keys:
        raise ValueError(f"its keys are not those of a {kind}: {sorted(content.keys() ^ keys)}")
    recipe = Recipe.from_plain(content["recipe"])
    family = find_family(recipe.outcome.family or "", _read(content, "link", TEXT))
    values = {name: _read(content, key, codec) for name, key, codec in _FIELDS[kind]}
    _check_arrays(values, recipe, kind)
    model: Model = getattr(oddsmith, kind)(recipe=recipe, _family=family, **values)
    return model


def _read(content: dict[str, Any], key: str, codec: Codec) -> Any:
    try:
        return codec.read(content.get(key))
    except ValueError as error:
        raise ValueError(f"{key} {error}") from None


def _check_arrays(values: dict[str, Any], recipe: Recipe, kind: str) -> None:
    """The kernels trust these shapes. A recipe's `names` could be huge, so it is left alone."""
    coef, finite, direction = (values[name] for name in _MODEL)
    width, n_classes = recipe.n_columns + recipe.intercept, len(recipe.outcome.classes or ())
    shapes: list[tuple[int, ...]] = [(width,)]
    if recipe.outcome.family == "multinomial":
        shapes = [(width, n_classes - baseline) for baseline in ([1] if kind == "Fit" else [1, 0])]
    if coef.shape not in shapes or not width:
        raise ValueError(f"coef has shape {coef.shape}, but its recipe needs {shapes[0]}")
    for array in (coef if finite is None else finite), direction:
        if array is not None and not (array.shape == coef.shape and are_complete([array])):
            raise ValueError("the coefficients that it predicts with do not go with coef")
    root = values.get("_root")
    if root is not None and (root.ndim != 2 or len(root) != coef.size):
        raise ValueError(f"root has shape {root.shape}, but needs a row for each coefficient")
