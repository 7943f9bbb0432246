"""Go on with Newton's method after a plain run has failed, in memory or in batches."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from oddsmith._errors import ConvergenceError
from oddsmith._kernels.newton import Status

_LEAST_PIVOT = 1e-12
_ADVICE = (
    "the data may be all but separated, so that a coefficient rests on rows whose probabilities "
    "round to 0 or 1 (try firth=True), or hold extreme values, weights or offsets"
)
_FAILURES = {
    Status.NOT_FINITE: "the likelihood overflows: rescale y, the weights or the offset",
    Status.SINGULAR: f"the information matrix is singular at the fitted values: {_ADVICE}",
    Status.STALLED: f"the fit did not converge: {_ADVICE}",
}

# Has a `newton`, a `status`, and `run(want_root)`.
Attempt = TypeVar("Attempt", bound=Any)


def run_damped(attempt: Attempt, want_root: bool) -> Attempt:
    attempt.newton.pivot_tolerance, attempt.newton.damp = _LEAST_PIVOT, True
    attempt.run(want_root)
    return attempt


def persevere(
    attempt: Attempt, want_root: bool, without_separated: Callable[[Attempt], Attempt | None]
) -> Attempt:
    """Return an attempt that converged, or raise ConvergenceError.

    `without_separated` looks for separated rows, and if it finds more, starts afresh without them.
    """
    while attempt.status != Status.CONVERGED:
        fresh = None if attempt.status == Status.NOT_FINITE else without_separated(attempt)
        if fresh is not None:
            attempt = run_damped(fresh, want_root)
        elif attempt.status == Status.DIVERGING:
            # A false alarm: an outlier's probability has to become tiny before the rest can move.
            attempt.newton.watch_divergence = attempt.newton.from_null = False
            run_damped(attempt, want_root)
        else:
            raise ConvergenceError(_FAILURES[Status(attempt.status)])
    return attempt
