"""Paths and cross-validation curves as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oddsmith._display import Report, heading, number

if TYPE_CHECKING:
    from oddsmith._penalised.curve import CVPath
    from oddsmith._penalised.path import Path

_SHOWN = 12


def penalty_name(path: Path) -> str:
    name = {0: "ridge", 1: "lasso"}.get(path.l1_ratio, f"elastic net (l1_ratio {path.l1_ratio:g})")  # type: ignore[call-overload]
    return f"{name}, relaxed by {path.relax:g}" if path.relax else str(name)


def describe_path(path: Path) -> Report:
    count, nonzero, explained = len(path.lam), path.n_nonzero, path.deviance_explained
    shown = np.linspace(0, count - 1, min(count, _SHOWN)).round().astype(np.intp)
    rows = [
        [str(i), number(path.lam[i], 4), f"{nonzero[i]:,}", f"{explained[i]:.2%}"] for i in shown
    ]
    return Report(
        [*heading("Path", path._model(0)), f"Penalty: {penalty_name(path)}"],
        ["", "lam", "Nonzero", "Deviance explained"],
        rows,
        [f"{len(shown)} of {count:,} lambdas are shown."] if count > len(shown) else [],
    )


def describe_curve(cv: CVPath) -> Report:
    path, nonzero = cv.path, cv.path.n_nonzero
    chosen = f", the best of {len(cv.candidates)} tried" if len(cv.candidates) > 1 else ""
    rows = [
        [rule, number(cv.lam[i], 4), number(cv.mean[i], 4), number(cv.se[i], 3), f"{nonzero[i]:,}"]
        for rule, i in zip(("min", "1se"), cv._choices, strict=True)
    ]
    return Report(
        [
            *heading("Cross-validated path", path._model(0)),
            f"Penalty: {penalty_name(path)}{chosen}; {len(cv.lam):,} lambdas, {cv.n_folds:,} folds",
        ],
        ["Rule", "lam", cv._metric.label, "SE", "Nonzero"],
        rows,
    )
