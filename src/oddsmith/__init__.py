"""Logistic and regularised regression, and tools for judging classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith._kernels import instruction_set as instruction_set

if TYPE_CHECKING:
    from oddsmith._errors import ConvergenceError as ConvergenceError
    from oddsmith._errors import SeparationWarning as SeparationWarning
    from oddsmith._evaluate.area import auc as auc
    from oddsmith._evaluate.area import multiclass_auc as multiclass_auc
    from oddsmith._evaluate.calibration import Calibration as Calibration
    from oddsmith._evaluate.calibration import calibration as calibration
    from oddsmith._evaluate.confusion import Confusion as Confusion
    from oddsmith._evaluate.confusion import ConfusionMatrix as ConfusionMatrix
    from oddsmith._evaluate.confusion import confusion as confusion
    from oddsmith._evaluate.curve import Roc as Roc
    from oddsmith._evaluate.curve import roc as roc
    from oddsmith._evaluate.delong import AucComparison as AucComparison
    from oddsmith._evaluate.delong import compare_auc as compare_auc
    from oddsmith._evaluate.imbalance import balanced_weights as balanced_weights
    from oddsmith._evaluate.imbalance import correct_prevalence as correct_prevalence
    from oddsmith._evaluate.interval import Interval as Interval
    from oddsmith._evaluate.losses import brier_score as brier_score
    from oddsmith._evaluate.losses import log_loss as log_loss
    from oddsmith._evaluate.profit import ProfitCurve as ProfitCurve
    from oddsmith._evaluate.profit import calibrated_cutoff as calibrated_cutoff
    from oddsmith._evaluate.profit import profit_curve as profit_curve
    from oddsmith._glm.api import glm as glm
    from oddsmith._glm.fit import Fit as Fit
    from oddsmith._glm.table import Table as Table
    from oddsmith._model import Model as Model
    from oddsmith._what_if import WhatIf as WhatIf
    from oddsmith._penalised.api import elastic_net as elastic_net
    from oddsmith._penalised.api import path as path
    from oddsmith._penalised.path import Path as Path

__version__ = "0.1.0"

# Public name -> its module. Modules load on first use, which keeps the import cheap.
_HOMES: dict[str, str] = {
    "auc": "_evaluate.area",
    "multiclass_auc": "_evaluate.area",
    "Calibration": "_evaluate.calibration",
    "calibration": "_evaluate.calibration",
    "Confusion": "_evaluate.confusion",
    "ConfusionMatrix": "_evaluate.confusion",
    "confusion": "_evaluate.confusion",
    "Roc": "_evaluate.curve",
    "roc": "_evaluate.curve",
    "AucComparison": "_evaluate.delong",
    "compare_auc": "_evaluate.delong",
    "balanced_weights": "_evaluate.imbalance",
    "correct_prevalence": "_evaluate.imbalance",
    "Interval": "_evaluate.interval",
    "brier_score": "_evaluate.losses",
    "log_loss": "_evaluate.losses",
    "ProfitCurve": "_evaluate.profit",
    "calibrated_cutoff": "_evaluate.profit",
    "profit_curve": "_evaluate.profit",
    "ConvergenceError": "_errors",
    "SeparationWarning": "_errors",
    "glm": "_glm.api",
    "Fit": "_glm.fit",
    "Table": "_glm.table",
    "Model": "_model",
    "WhatIf": "_what_if",
    "elastic_net": "_penalised.api",
    "path": "_penalised.api",
    "Path": "_penalised.path",
}

__all__ = ["instruction_set"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
