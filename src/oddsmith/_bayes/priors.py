"""From a prior's name and options to what the sampler reads."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from oddsmith._options import check_choice, read_number

PRIORS = ("normal", "lasso", "elastic_net", "bridge", "horseshoe", "spike_slab")
TAIL_SCALE = 5.0
_OWNERS = {
    "l1_ratio": ("elastic_net",),
    "exponent": ("bridge",),
    "expected_size": ("horseshoe", "spike_slab"),
}


class Prior(NamedTuple):
    """`shape` is the share of the L1 term, the bridge's exponent or the odds of inclusion.

    `scale` is None when it is learned, under a half-Cauchy prior of median `typical_scale`.
    The density is multiplied by exp(-damping * b^2 / 2).
    """

    kind: str
    shape: float
    scale: float | None
    typical_scale: float
    damping: float


def positive_number(value: Any, name: str) -> float:
    if type(value) is float and 1e-100 <= value <= 1e100:
        return value
    if read_number(value, name) <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return read_number(value, name, 1e-100, 1e100)


def positive_pair(value: Any, name: str) -> tuple[float, float]:
    try:
        first, second = value
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a pair of numbers, not {value!r}") from None
    return positive_number(first, f"{name}[0]"), positive_number(second, f"{name}[1]")


def make_prior(
    name: str,
    family: str,
    n_columns: int,
    n_obs: float,
    *,
    scale: float | None = None,
    tail_scale: float | None = None,
    **options: float | None,
) -> Prior:
    check_choice(name, "prior", PRIORS)
    given = {option: value for option, value in options.items() if value is not None}
    for option in given:
        if name not in _OWNERS[option]:
            owners = " or ".join(map(repr, _OWNERS[option]))
            raise ValueError(f"{option} applies to prior={owners}, not to {name!r}")
    # The typical scale makes the signal about as large as the noise. A scale of 1 would expect
    # far more of many columns, and for p > n would drive the noise towards zero.
    kind, shape, typical = name, 0.0, 1 / math.sqrt(max(n_columns, 1))
    if name in ("normal", "lasso"):
        kind, shape = "elastic_net", float(name == "lasso")
    elif name == "elastic_net":
        shape = read_number(given.get("l1_ratio", 0.5), "l1_ratio", 0, 1)
        shape = shape if shape > 1e-50 else 0.0
    elif name == "bridge":
        shape = read_number(given.get("exponent", 0.5), "exponent", 0.1, 2)
        if shape == 2:
            raise ValueError("exponent must be below 2, which is prior='normal'")
        typical *= math.sqrt(math.gamma(1 / shape) / math.gamma(3 / shape))
    else:
        shape = _inclusion_odds(given.get("expected_size"), n_columns)
        # Piironen and Vehtari (2017), for the horseshoe.
        typical = (
            shape / math.sqrt(n_obs) if name == "horseshoe" else typical * math.sqrt(1 + 1 / shape)
        )
    if scale is not None:
        scale = read_number(positive_number(scale, "scale"), "scale", 1e-12, 1e12)
    return Prior(kind, shape, scale, typical, _damping(tail_scale, family))


def _inclusion_odds(expected_size: float | None, n_columns: int) -> float:
    if expected_size is None:
        return 1.0 if n_columns <= 20 else 10 / (n_columns - 10)
    if not 0 < read_number(expected_size, "expected_size") < n_columns:
        raise ValueError(
            f"expected_size must be above 0 and below the number of columns, {n_columns:,}, "
            f"not {expected_size}"
        )
    return max(expected_size, 1e-12) / (n_columns - expected_size)


def _damping(tail_scale: float | None, family: str) -> float:
    if family == "gaussian":
        if tail_scale is not None:
            raise ValueError("tail_scale applies to family='binomial', not to 'gaussian'")
        return 0.0
    if isinstance(tail_scale, float) and tail_scale == math.inf:
        return 0.0
    return (TAIL_SCALE if tail_scale is None else positive_number(tail_scale, "tail_scale")) ** -2
