"""Paths and cross-validation curves as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from oddsmith._display import Report, heading, number
from oddsmith._glm.table import Table

if TYPE_CHECKING:
    from oddsmith._penalised.curve import CVPath
    from oddsmith._penalised.path import Path

_SHOWN = 12


def penalty_name(path: Path) -> str:
    name = {0: "ridge", 1: "lasso"}.get(path.l1_ratio, f"elastic net (l1_ratio {path.l1_ratio:g})")  # type: ignore[call-overload]
    return f"{name}, relaxed by {path.relax:g}" if path.relax else str(name)


def path_table(path: Path) -> Table:
    columns = {"lam": path.lam, "n_nonzero": path.n_nonzero.astype(np.float64)}
    columns["deviance_explained"] = path.deviance_explained
    return Table(f"Path: {penalty_name(path)}", None, columns)


def curve_table(cv: CVPath) -> Table:
    nonzero = cv.path.n_nonzero.astype(np.float64)
    columns = {"lam": cv.lam, "mean": cv.mean, "se": cv.se, "n_nonzero": nonzero}
    return Table(f"{cv._metric.label} over {cv.n_folds:,} folds", None, columns)


def describe_path(path: Path) -> Report:
    table = path_table(path)
    count, nonzero, explained = len(table), table.n_nonzero, table.deviance_explained
    shown = np.linspace(0, count - 1, min(count, _SHOWN)).round().astype(np.intp)
    rows = [
        [str(i), number(table.lam[i], 4), f"{nonzero[i]:,.0f}", f"{explained[i]:.2%}"]
        for i in shown
    ]
    return Report(
        [*heading("Path", path._model(0)), f"Penalty: {penalty_name(path)}"],
        ["", "lam", "Nonzero", "Deviance explained"],
        rows,
        [f"{len(shown)} of {count:,} lambdas are shown."] if count > len(shown) else [],
    )


def describe_curve(cv: CVPath) -> Report:
    path, table = cv.path, curve_table(cv)
    lam, mean, se, nonzero = table.lam, table.mean, table.se, table.n_nonzero
    chosen = f", the best of {len(cv.candidates)} tried" if len(cv.candidates) > 1 else ""
    rows = [
        [rule, number(lam[i], 4), number(mean[i], 4), number(se[i], 3), f"{nonzero[i]:,.0f}"]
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
