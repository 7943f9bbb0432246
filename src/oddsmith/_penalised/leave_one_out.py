"""Gaussian ridge's residuals with each row left out in turn, from the one fit to all rows."""

from __future__ import annotations

import numpy as np

from oddsmith._input import Problem
from oddsmith._kernels.ridge import ClosedForm, Tall, Wide
from oddsmith._matrix import Floats


def leave_one_out(form: ClosedForm, problem: Problem, lams: Floats) -> Floats:
    """Return each row's residual in the fit to all the others, by lambda and row.

    Leaving a row out lowers the total weight, and with it the penalty on the summed loss.
    """
    y = (problem.y if problem.offset is None else problem.y - problem.offset) - form.level
    vectors, weights = _rows(form), problem.weights
    if weights is None:
        return _left_out(form, vectors, y, 1.0, lams)
    live, residuals = np.flatnonzero(weights), np.zeros((len(lams), len(y)))
    rows = live[weights[live].argsort(kind="stable")]
    for alike in np.split(rows, np.flatnonzero(np.diff(weights[rows])) + 1):
        chosen = vectors.take(live.searchsorted(alike) if form.is_wide else alike, axis=1)
        residuals[:, alike] = _left_out(form, chosen, y[alike], weights[alike[0]], lams)
    return residuals


def _rows(form: ClosedForm) -> Floats:
    """Return a column for each row, in the reduced basis."""
    basis = np.eye(form.reduced.size)
    if isinstance(form, Tall):
        return form.along(basis)
    assert isinstance(form, Wide)
    if form.intercept:
        basis -= form.roots[:, None] * (form.roots / form.weight)
    return np.ascontiguousarray(form.reduced.rotate(basis).T)


def _left_out(form: ClosedForm, vectors: Floats, y: Floats, weight: float, lams: Floats) -> Floats:
    share = weight / form.weight
    squares, products = form.reduced.forms(vectors, form.target, lams * (1 - share))
    if form.is_wide:
        squares *= np.sqrt(weight)
    else:  # The residual, over 1 less the leverage.
        np.subtract(y, products, out=products)
        squares *= -weight
        squares += 1 - share * form.intercept
    products /= squares
    return products
