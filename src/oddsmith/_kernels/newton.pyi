from collections.abc import Callable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from oddsmith._kernels.likelihood import Likelihood
from oddsmith._matrix import Floats

class Status(IntEnum):
    CONVERGED = 0
    NOT_FINITE = 1
    SINGULAR = 2
    DIVERGING = 3
    STALLED = 4

class Newton:
    likelihood: Likelihood
    value: float
    start_value: float
    iterations: int
    hessians: int
    pivot_tolerance: float
    watch_divergence: bool
    damp: bool
    rough: bool
    from_null: bool
    remainder: Callable[[Floats, Floats], Floats] | None
    def __init__(
        self, likelihood: Likelihood, coef: Floats, frozen: NDArray[np.bool_] | None = None
    ) -> None: ...
    def minimise(self, want_hessian: bool) -> int: ...
    def covariance_root(self) -> tuple[Floats, float]: ...
