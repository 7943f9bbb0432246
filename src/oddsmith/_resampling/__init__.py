"""Held-out rows and how predictions for them are scored, for any kind of model."""

from oddsmith._kernels.curves import mean_and_se, one_se_choice
from oddsmith._resampling.folds import Folds, make_folds, per_row_inputs, subset, training_problem
from oddsmith._resampling.metrics import Metric, find_metric

__all__ = [
    "Folds",
    "Metric",
    "find_metric",
    "make_folds",
    "mean_and_se",
    "one_se_choice",
    "per_row_inputs",
    "subset",
    "training_problem",
]
