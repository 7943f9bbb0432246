"""`glm` for data in batches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oddsmith._families import Family
from oddsmith._glm.covariance import Sandwich
from oddsmith._glm.estimate import limits
from oddsmith._glm.fit import Fit
from oddsmith._matrix import Floats, Matrix
from oddsmith._model import read_only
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
    basis, totals, root = found.basis, stream.totals, None if cov is None else found.root
    scale = totals.n_counted / totals.n_obs if is_sampling else 1.0
    n_obs = totals.n_counted if is_sampling else totals.n_obs
    value = max(found.value, totals.floor)

    coef = finite = basis.to_user(found.coef[..., None].copy())[..., 0]
    finite[:, 0] += coordinates.level
    direction = None
    if proof is not None:
        # `limits` needs only the columns' lengths, which one row can hold.
        lengths = np.sqrt(proof.squares / (proof.squares[0] if sample.recipe.intercept else 1))
        row = Matrix((lengths[None, sample.recipe.intercept :],), 1, sample.matrix.n_columns)
        direction, is_free = limits(found, sample._replace(matrix=row, weights=None))
        coef = np.where(is_free, np.copysign(np.inf, direction), coef)
    if basis.aliased is not None:
        coef = np.where(basis.aliased, np.nan, coef)

    spare = n_obs - found.coef.size if family.name == "gaussian" else None
    dispersion = 1.0 if spare is None else 2 * scale * value / spare if spare > 0 else math.nan
    if cov == "model" and is_sampling:
        cov = "HC0"
    if cov not in ("model", None):
        root = sandwich_root(stream, coordinates, found, Sandwich(str(cov), not is_sampling), n_obs)
    if root is not None:
        root = basis.to_user(root.reshape(*found.coef.shape, -1)).reshape(coef.size, -1)
        root *= math.sqrt(dispersion) if cov == "model" else 1
    scaled = totals._replace(n_obs=n_obs, constant=scale * totals.constant)

    def public(by_output: Floats) -> Floats:
        return read_only(by_output.T if family.name == "multinomial" else by_output[0])

    return Fit(
        public(coef),
        sample.recipe,
        family,
        None if coef is finite else public(finite),
        None if direction is None else public(direction),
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
