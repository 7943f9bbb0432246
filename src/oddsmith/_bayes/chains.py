"""Start chains, warm them up and collect their draws."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from oddsmith._bayes.setup import Setup
from oddsmith._errors import require_memory
from oddsmith._kernels.gibbs import Chain
from oddsmith._kernels.gibbs_joint import JointMove, TallMove, WideMove
from oddsmith._kernels.pool import parallel_map
from oddsmith._matrix import Floats

BATCH = 25


def is_wide(setup: Setup) -> bool:
    return len(setup.columns) > setup.loss.n_rows


def joint_period(setup: Setup) -> int:
    """The steps between two joint moves, chosen so that they take about as long as the sweeps."""
    size, n_rows = setup.columns.shape
    width, is_gaussian = float(size), setup.loss.quadratic
    if setup.prior.kind == "spike_slab":
        width = min(width, 10 + 4 * size * setup.prior.shape / (1 + setup.prior.shape))
    # Rough nanoseconds. Only the ratio matters, and it must not depend on the machine.
    sweep = 1 + size * (50 + 0.3 * n_rows) + (0 if is_gaussian else 70 * n_rows)
    if is_wide(setup):
        joint = n_rows * width * (1 + n_rows / 35) + (4 if is_gaussian else 1) * n_rows**3 / 50
    else:
        joint = width**3 / 50 + (0 if is_gaussian else 0.7 * n_rows * width)
    if setup.prior.kind in ("horseshoe", "spike_slab") and (is_wide(setup) or not is_gaussian):
        joint *= 2  # Sparse priors mix mostly by their local scales, which only the sweeps move.
    return max(round(joint / sweep), 1)


def default_thin(setup: Setup) -> int:
    """Two steps a draw where a sweep is cheap beside the joint move."""
    return 1 if joint_period(setup) <= (1 if setup.loss.quadratic else 2) else 2


def new_chain(setup: Setup, bit_generator: np.random.BitGenerator) -> Chain:
    """Return a chain at a random starting point, so that R-hat can tell chains apart."""
    size, n_rows = setup.columns.shape
    is_gaussian = setup.loss.quadratic
    joint: JointMove
    if is_wide(setup):
        joint = WideMove(n_rows, is_gaussian)
    else:
        joint = TallMove(n_rows, size, None if is_gaussian else setup.loss)
    chain = Chain(setup, joint, joint_period(setup), bit_generator)
    rng, first = np.random.Generator(bit_generator), setup.intercept_variance is not None
    scale = setup.prior.scale or setup.prior.typical_scale * math.exp(rng.uniform(-1, 2))
    sigma = math.sqrt(setup.noise) if setup.noise else math.exp(rng.uniform(-2, 0))
    chain.scales = scale, sigma
    chain.coef[:] = min(scale, 1 / math.sqrt(size + 1)) * sigma * rng.standard_normal(size)
    chain.coef[:first] += setup.start
    if setup.prior.kind == "spike_slab":
        chain.coef[first:] = chain.local[first:] = 0
    return chain


def run_chains(
    setup: Setup,
    seeds: list[np.random.SeedSequence],
    warmup: int,
    draws: int,
    thin: int,
    n_threads: int,
    report: Callable[[int], object],
) -> Floats:
    """Return (chain, draw, value): the coefficients, then the global scale and the noise's sd."""
    size, side = len(setup.columns), min(setup.columns.shape)
    require_memory(
        24.0 * len(seeds) * draws * (size + 2) + 16.0 * side * side * min(n_threads, len(seeds)),
        f"sampling {len(seeds):,} x {draws:,} draws of {size:,} coefficients",
    )
    result = np.empty((len(seeds), draws, size + 2))

    def run(index: int) -> None:
        chain = new_chain(setup, np.random.SFC64(seeds[index]))
        discarded = np.empty((BATCH, size + 2))
        for start in range(0, warmup, BATCH):
            chain.advance(batch := discarded[: warmup - start], thin, True)
            report(len(batch))
        for start in range(0, draws, BATCH):
            chain.advance(batch := result[index, start : start + BATCH], thin, False)
            report(len(batch))

    parallel_map(run, range(len(seeds)), n_threads)
    return result
