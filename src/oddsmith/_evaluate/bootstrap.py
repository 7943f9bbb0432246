"""The stratified bootstrap of a curve, drawn from its counts with no rows and no second sort."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._evaluate.interval import Interval
from oddsmith._kernels import resample
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats
from oddsmith._options import check_choice, read_count, read_share

if TYPE_CHECKING:
    from oddsmith._evaluate.curve import Roc

MAX_REPLICATES = 10_000_000
# Drawing row by row beats a multinomial draw for each point until points hold many rows each.
_MAX_ROWS_PER_POINT = 32
_ROWS_PER_CALL = 30_000  # What the calls that make a multinomial draw cost, in rows.


def bootstrap(
    curve: Roc,
    statistic: str | Callable[[Roc], Any],
    replicates: int,
    level: float,
    seed: int,
    n_threads: int,
) -> Interval:
    if not callable(statistic):
        check_choice(statistic, "statistic", ("auc", "average_precision", "ks"))
    measure = statistic if callable(statistic) else attrgetter(statistic)
    tail = (1 - read_share(level, "level")) / 2
    shape = read_count(replicates, "replicates", 2, MAX_REPLICATES), 2
    seeds = np.random.default_rng(read_count(seed, "seed", 0)).integers(
        2**64, size=shape, dtype=np.uint64
    )
    if not 2 <= min(curve.n_positive, curve.n_negative) <= curve.n_rows < 2**53:
        raise ValueError(
            "the bootstrap needs from 2 to 2**53 rows of each class, with weights read as counts, "
            f"but there are {curve.n_positive:g} positives and {curve.n_negative:g} negatives"
        )
    estimate = np.array(measure(curve), np.float64)
    by_rank = _drawn_by_rank(curve.tp) and _drawn_by_rank(curve.fp)
    if by_rank and statistic == "auc":
        values = _replicate_aucs(curve.tp, curve.fp, seeds, n_threads)
    else:
        sampler = _rank_sampler if by_rank else _multinomial_sampler
        draw_tp, draw_fp = sampler(curve.tp), sampler(curve.fp)

        def measure_replicate(pair: list[int]) -> Any:
            return measure(curve._with_counts(draw_tp(pair[0]), draw_fp(pair[1])))

        values = np.array(parallel_map(measure_replicate, seeds.tolist(), n_threads), np.float64)
    return Interval(estimate[()], *_spread(values, tail), level, "bootstrap", values)


def _spread(values: Floats, tail: float) -> tuple[Any, Any, Any]:
    """The standard error and the percentiles. A replicate may be infinite, as a cutoff can be."""
    method: Any = "linear" if np.isfinite(values).all() else "nearest"
    with np.errstate(invalid="ignore"):
        low, high = np.quantile(values, [tail, 1 - tail], axis=0, method=method)
        return values.std(axis=0, ddof=1), low, high


def _drawn_by_rank(counts: Floats) -> bool:
    limit = min(_MAX_ROWS_PER_POINT * len(counts) + _ROWS_PER_CALL, 2**32 - 1)
    return bool(counts[-1] <= limit and np.array_equal(counts, np.floor(counts)))


def _rank_sampler(counts: Floats) -> Callable[[int], Floats]:
    ranks = counts.astype(np.intp)
    return lambda seed: resample.replicate(ranks, seed)


def _multinomial_sampler(counts: Floats) -> Callable[[int], Floats]:
    shares, size = np.diff(counts) / counts[-1], round(counts[-1])
    # NumPy gives the last point whatever rounding leaves over, so it must be one of this class's.
    points = np.flatnonzero(shares)
    shares = shares[points]

    def draw(seed: int) -> Floats:
        drawn = np.zeros(len(counts))
        drawn[points + 1] = np.random.default_rng(seed).multinomial(size, shares)
        return drawn.cumsum()

    return draw


def _replicate_aucs(tp: Floats, fp: Floats, seeds: NDArray[np.uint64], n_threads: int) -> Floats:
    # Points inside a run of one class leave the area as it is in every replicate.
    corners = np.ones(len(tp), bool)
    corners[1:-1] = (tp[2:] > tp[:-2]) & (fp[2:] > fp[:-2])
    areas = resample.replicate_areas(
        tp[corners].astype(np.intp), fp[corners].astype(np.intp), seeds, n_threads
    )
    return areas / float(2 * tp[-1] * fp[-1])
