"""Cutoffs: finding one among a curve's points, and choosing the best."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._evaluate.confusion import Confusion
from oddsmith._evaluate.inputs import read_scores, refuse_nan
from oddsmith._kernels.judged import is_single
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_number

CRITERIA = ("youden", "f1", "mcc", "accuracy")


def locate(thresholds: Floats, cutoff: Any) -> tuple[Any, Any]:
    """Return the checked cutoffs, and for each the last point whose threshold reaches it."""
    is_scalar = is_single(cutoff)
    cutoffs = read_scores([cutoff] if is_scalar else cutoff, "cutoff", None).astype(np.float64)
    if np.isnan(cutoffs).any():
        refuse_nan(cutoffs, "cutoff")
    points = len(thresholds) - 1 - np.searchsorted(thresholds[::-1], cutoffs)
    return (float(cutoffs[0]), int(points[0])) if is_scalar else (cutoffs, points)


def first_reachable(thresholds: Floats) -> int:
    """No cutoff clears a score of +inf, so the point that flags no row may be out of reach."""
    return int(thresholds[1] == np.inf)


def criterion_values(points: Confusion, criterion: Any, beta: float | None) -> Floats:
    check_choice(criterion, "criterion", CRITERIA)
    if beta is not None and criterion != "f1":
        raise ValueError(f"beta belongs to the criterion 'f1', not {criterion!r}")
    values: Floats = getattr(points, criterion) if beta is None else points.f_beta(beta)
    return np.nan_to_num(values, copy=False)


def best_point(values: Floats, scale: float) -> int:
    """Return the first point that is best but for rounding in terms as large as `scale`."""
    return int(np.argmax(values >= values.max() - 4 * np.finfo(float).eps * scale))


def best_within_floors(points: Confusion, values: Floats | None, floors: dict[str, Any]) -> int:
    """Return the best point whose rates reach their floors, by default the most sensitive."""
    allowed = np.ones(len(points.tp), bool)
    for rate, floor in floors.items():
        # A rate that equals its floor can be computed a rounding error short of it.
        allowed &= getattr(points, rate) >= read_number(floor, f"min_{rate}", 0, 1) * (1 - 1e-15)
    candidates = np.flatnonzero(allowed)
    if not len(candidates):
        wanted = " and ".join(f"min_{rate}={floor}" for rate, floor in floors.items())
        raise ValueError(f"no cutoff reaches {wanted}")
    if values is not None:
        return int(candidates[best_point(values[candidates], abs(values).max())])
    if list(floors) == ["sensitivity"]:
        candidates = candidates[points.fp[candidates] == points.fp[candidates[0]]]
    return int(candidates[points.tp[candidates].argmax()])
