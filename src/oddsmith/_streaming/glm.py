"""`glm` for data in batches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oddsmith._families import Family
from oddsmith._glm.covariance import Sandwich
from oddsmith._glm.estimate import public_coefficients
from oddsmith._glm.fit import Fit
from oddsmith._matrix import Matrix
from oddsmith._streaming.estimate import estimate
from oddsmith._streaming.sandwich import sandwich_root
from oddsmith._streaming.stream import Stream


def streamed_glm(
    X: Any,
    y: Any,
    family: Family,
    firth: bool,
    cov: str | None,
    cluster: Any,
    weight_kind: str,
    n_threads: int | None,
    **data: Any,
) -> Fit:
    """`data` holds `prepare`'s options. Separation raises no warning here."""
    if firth or cluster is not None:
        option = "firth=True" if firth else "cluster"
        raise ValueError(f"{option} needs the data in memory: it cannot be read in batches")
    stream, weights = Stream(X, y, family, n_threads, **data), data["weights"]
    sample, is_sampling = stream.sample, weight_kind == "sampling"
    if is_sampling and weights is not None and sample.weights is None:
        raise ValueError("for sampling weights, give the response as successes and failures")
    found, coordinates, proof = estimate(stream)
    totals, root = stream.totals, None if cov is None else found.root
    scale = totals.n_counted / totals.n_obs if is_sampling else 1.0
    n_obs = totals.n_counted if is_sampling else totals.n_obs
    value = max(found.value, totals.floor)

    lengths = sample
    if proof is not None:
        # The limits need only the columns' lengths, which one row can hold.
        row = np.sqrt(proof.squares / (proof.squares[0] if sample.recipe.intercept else 1))
        matrix = Matrix((row[None, sample.recipe.intercept :],), 1, sample.matrix.n_columns)
        lengths = sample._replace(matrix=matrix, weights=None)
    coefficients = public_coefficients(found, lengths, coordinates.level)

    spare = n_obs - found.coef.size if family.name == "gaussian" else None
    dispersion = 1.0 if spare is None else 2 * scale * value / spare if spare > 0 else math.nan
    if cov == "model" and is_sampling:
        cov = "HC0"
    if cov not in ("model", None):
        root = sandwich_root(stream, coordinates, found, Sandwich(str(cov), not is_sampling), n_obs)
    if root is not None:
        root = found.root_for_user(root)
        root *= math.sqrt(dispersion) if cov == "model" else 1
    scaled = totals._replace(n_obs=n_obs, constant=scale * totals.constant)

    return Fit(
        coefficients[0],
        sample.recipe,
        family,
        *coefficients[1:],
        deviance=2 * scale * (value - totals.floor),
        null_deviance=2 * scale * max(found.null_value - totals.floor, 0),
        loglik=scaled.log_likelihood(sample, family, scale * value),
        n_obs=n_obs,
        rank=found.coef.size,
        dispersion=dispersion,
        iterations=found.iterations,
        firth=False,
        _root=root,
        cov_type=cov,
        n_dropped=stream.survey.n_given - stream.survey.n_rows,
        weight_kind=weight_kind,
        _weighted=weights is not None,
        _weights_column=weights if isinstance(weights, str) else None,
    )
