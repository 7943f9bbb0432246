"""`glm` for data in batches."""

from __future__ import annotations

from typing import Any

import numpy as np

from oddsmith._glm.covariance import Sandwich
from oddsmith._glm.estimate import mark_irregular
from oddsmith._glm.fit import Fit
from oddsmith._input import Problem
from oddsmith._kernels.estimate import with_fields
from oddsmith._matrix import Floats, Matrix
from oddsmith._streaming.estimate import estimate
from oddsmith._streaming.sandwich import sandwich_root
from oddsmith._streaming.squares import estimate_of_moments
from oddsmith._streaming.stream import Stream


def streamed_glm(stream: Stream, cov: str | None, weight_kind: str, weights: Any) -> Fit:
    """Separation raises no warning here."""
    family = stream.family
    sample, is_sampling = stream.sample, weight_kind == "sampling"
    if is_sampling and weights is not None and sample.weights is None:
        raise ValueError("for sampling weights, give the response as successes and failures")
    if cov == "model" and is_sampling:
        cov = "HC0"
    moments, proof = stream.survey.moments if cov in ("model", None) else None, None
    quick = moments and estimate_of_moments(moments, sample.recipe, family, stream.n_threads)
    if quick:
        found, level = quick
    else:
        found, coordinates, proof = estimate(stream)
        level = coordinates.level
    totals, root = stream.totals, None
    scale = totals.n_counted / totals.n_obs if is_sampling else 1.0
    n_obs = totals.n_counted if is_sampling else totals.n_obs
    if cov not in ("model", None):
        root = sandwich_root(stream, coordinates, found, Sandwich(str(cov), not is_sampling), n_obs)

    fields = found.fields(sample, family, level, totals.floor, n_obs, root, scale)
    if cov is None:
        fields["_root"] = None
        fields.pop("se", None)
    if not found.is_regular:
        mark_irregular(fields, found, sample if proof is None else _lengths(sample, proof.squares))
    scaled = totals._replace(n_obs=n_obs, constant=scale * totals.constant)
    value = scale * max(found.value, totals.floor)
    return with_fields(
        Fit,
        fields
        | {
            "loglik": scaled.log_likelihood(sample, family, value),
            "cov_type": cov,
            "weight_kind": weight_kind,
            "_weighted": weights is not None,
            "_weights_column": weights if isinstance(weights, str) else None,
        },
    )


def _lengths(sample: Problem, squares: Floats) -> Problem:
    """The limits under separation need only the columns' lengths, which one row can hold."""
    row = np.sqrt(squares / (squares[0] if sample.recipe.intercept else 1))
    matrix = Matrix((row[None, sample.recipe.intercept :],), 1, sample.matrix.n_columns)
    return sample._replace(matrix=matrix, weights=None)
