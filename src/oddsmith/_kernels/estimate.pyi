from typing import Any, TypeVar

from oddsmith._families import Family
from oddsmith._glm.separation import Separation
from oddsmith._input import Problem
from oddsmith._kernels.attempt import Attempt
from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._kernels.target import Target
from oddsmith._matrix import Floats, Mask, Matrix

_Result = TypeVar("_Result")

MAX_INFLATION: float

class Basis:
    matrix: Matrix
    design: Design
    transform: Floats | None
    aliased: Mask | None
    n_computed: int
    def __init__(
        self,
        matrix: Matrix,
        design: Design,
        transform: Floats | None = None,
        aliased: Mask | None = None,
        n_computed: int = 0,
    ) -> None: ...
    def to_user(self, coef: Floats) -> Floats: ...
    def user_coefficients(self, coef: Floats) -> Floats: ...

class Estimate:
    basis: Basis
    loss: Loss
    coef: Floats
    root: Floats | None
    value: float
    null_value: float
    iterations: int
    separation: Separation | None
    is_regular: bool
    def __init__(
        self,
        basis: Basis,
        loss: Loss,
        coef: Floats,
        root: Floats | None,
        value: float,
        null_value: float,
        iterations: int,
        separation: Separation | None = None,
    ) -> None: ...
    def root_for_user(self, root: Floats) -> Floats: ...
    def coefficients(self, level: float) -> Floats: ...
    def fields(
        self,
        problem: Problem,
        family: Family,
        level: float,
        floor: float,
        n_obs: float,
        other_root: Floats | None = None,
        scale: float = 1,
    ) -> dict[str, Any]: ...

def with_fields(kind: type[_Result], fields: dict[str, Any]) -> _Result: ...
def null_intercepts(target: Target) -> Floats | float: ...
def first_estimate(
    problem: Problem,
    target: Target,
    firth: bool,
    want_root: bool,
    n_threads: int | None,
    whole: bool,
    as_bread: bool,
) -> tuple[Estimate, Attempt | None]: ...
