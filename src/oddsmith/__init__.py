"""Logistic and regularised regression, and tools for judging classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith._kernels import instruction_set as instruction_set

if TYPE_CHECKING:
    from oddsmith._bayes.api import bayes as bayes
    from oddsmith._bayes.conjugate import LinearPosterior as LinearPosterior
    from oddsmith._bayes.conjugate import bayes_linear as bayes_linear
    from oddsmith._bayes.evidence import Evidence as Evidence
    from oddsmith._bayes.evidence import ModelProbabilities as ModelProbabilities
    from oddsmith._bayes.evidence import beta_binomial_evidence as beta_binomial_evidence
    from oddsmith._bayes.evidence import laplace_evidence as laplace_evidence
    from oddsmith._bayes.evidence import model_probabilities as model_probabilities
    from oddsmith._bayes.horseshoe import horseshoe_mean as horseshoe_mean
    from oddsmith._bayes.horseshoe import horseshoe_mode as horseshoe_mode
    from oddsmith._bayes.means import hard_threshold as hard_threshold
    from oddsmith._bayes.means import james_stein as james_stein
    from oddsmith._bayes.means import soft_threshold as soft_threshold
    from oddsmith._bayes.posterior import MixingWarning as MixingWarning
    from oddsmith._bayes.posterior import Posterior as Posterior
    from oddsmith._constrained import ConstrainedModel as ConstrainedModel
    from oddsmith._constrained import ivanov as ivanov
    from oddsmith._constrained import morozov as morozov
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
    from oddsmith._glm.scan import Scan as Scan
    from oddsmith._glm.scan import scan as scan
    from oddsmith._glm.table import Table as Table
    from oddsmith._kernel_models.api import cv_kernel_regression as cv_kernel_regression
    from oddsmith._kernel_models.api import kernel_regression as kernel_regression
    from oddsmith._kernel_models.results import CVKernel as CVKernel
    from oddsmith._kernel_models.results import KernelModel as KernelModel
    from oddsmith._model import Model as Model
    from oddsmith._penalised.api import elastic_net as elastic_net
    from oddsmith._penalised.api import path as path
    from oddsmith._penalised.curve import CVPath as CVPath
    from oddsmith._penalised.cv import cv_path as cv_path
    from oddsmith._penalised.path import Path as Path
    from oddsmith._saving.api import load as load
    from oddsmith._selection.bootstrap import Bootstrap as Bootstrap
    from oddsmith._selection.bootstrap import bootstrap as bootstrap
    from oddsmith._selection.compare import compare as compare
    from oddsmith._selection.decompose import bias_variance as bias_variance
    from oddsmith._selection.search import Selection as Selection
    from oddsmith._selection.search import all_subsets as all_subsets
    from oddsmith._selection.search import stepwise as stepwise
    from oddsmith._selection.validate import Validation as Validation
    from oddsmith._selection.validate import cross_validate as cross_validate
    from oddsmith._subsets.api import best_subset as best_subset
    from oddsmith._subsets.api import cv_subset_path as cv_subset_path
    from oddsmith._subsets.api import subset_path as subset_path
    from oddsmith._subsets.results import CVSubsetPath as CVSubsetPath
    from oddsmith._subsets.results import SubsetPath as SubsetPath
    from oddsmith._trend.api import hp_filter as hp_filter
    from oddsmith._trend.api import trend_filter as trend_filter
    from oddsmith._trend.trend import Trend as Trend
    from oddsmith._what_if import WhatIf as WhatIf

__version__ = "0.1.0"

# Public name -> its module. Modules load on first use, which keeps the import cheap.
_HOMES: dict[str, str] = {
    "bayes": "_bayes.api",
    "Posterior": "_bayes.posterior",
    "MixingWarning": "_bayes.posterior",
    "bayes_linear": "_bayes.conjugate",
    "LinearPosterior": "_bayes.conjugate",
    "Evidence": "_bayes.evidence",
    "ModelProbabilities": "_bayes.evidence",
    "beta_binomial_evidence": "_bayes.evidence",
    "laplace_evidence": "_bayes.evidence",
    "model_probabilities": "_bayes.evidence",
    "james_stein": "_bayes.means",
    "soft_threshold": "_bayes.means",
    "hard_threshold": "_bayes.means",
    "horseshoe_mean": "_bayes.horseshoe",
    "horseshoe_mode": "_bayes.horseshoe",
    "ConstrainedModel": "_constrained",
    "ivanov": "_constrained",
    "morozov": "_constrained",
    "kernel_regression": "_kernel_models.api",
    "cv_kernel_regression": "_kernel_models.api",
    "KernelModel": "_kernel_models.results",
    "CVKernel": "_kernel_models.results",
    "best_subset": "_subsets.api",
    "subset_path": "_subsets.api",
    "cv_subset_path": "_subsets.api",
    "SubsetPath": "_subsets.results",
    "CVSubsetPath": "_subsets.results",
    "trend_filter": "_trend.api",
    "hp_filter": "_trend.api",
    "Trend": "_trend.trend",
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
    "scan": "_glm.scan",
    "Scan": "_glm.scan",
    "Model": "_model",
    "WhatIf": "_what_if",
    "compare": "_selection.compare",
    "all_subsets": "_selection.search",
    "stepwise": "_selection.search",
    "Selection": "_selection.search",
    "cross_validate": "_selection.validate",
    "Validation": "_selection.validate",
    "bootstrap": "_selection.bootstrap",
    "Bootstrap": "_selection.bootstrap",
    "bias_variance": "_selection.decompose",
    "load": "_saving.api",
    "elastic_net": "_penalised.api",
    "path": "_penalised.api",
    "Path": "_penalised.path",
    "cv_path": "_penalised.cv",
    "CVPath": "_penalised.curve",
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
