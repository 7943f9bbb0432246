"""Turn what users pass into checked arrays and model matrices.

`prepare` reads (X, y) or (formula, data). A formula goes from text (syntax) to a plan (terms),
which with the data's levels becomes a layout; a `Recipe` keeps that to build new rows' matrices.
"""

from oddsmith._input.blocks import refuse_non_finite, take_columns, take_rows, to_dense
from oddsmith._input.problem import Problem, prepare
from oddsmith._input.recipe import Recipe

__all__ = [
    "Problem",
    "Recipe",
    "prepare",
    "refuse_non_finite",
    "take_columns",
    "take_rows",
    "to_dense",
]
