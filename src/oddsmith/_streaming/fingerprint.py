"""A hash of a set of rows that does not depend on their order, or on how they are cut up."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input import Problem
from oddsmith._kernels.summed import hash_rows
from oddsmith._matrix import Codes

MODULUS = 2**64


@lru_cache(maxsize=8)
def _keys(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(MODULUS, size=count, dtype=np.uint64)


def fingerprint(problem: Problem) -> int:
    """Add this up over the batches, modulo `MODULUS`."""
    n_rows = problem.matrix.n_rows
    blocks: list[Any] = []
    for block in problem.matrix.blocks:
        if isinstance(block, Codes):
            blocks += [block.codes.astype(np.float64), block.values]
        elif isinstance(block, np.ndarray):
            blocks.append(block)
        else:
            blocks.append(block @ (_keys(block.shape[1]) / MODULUS))
    blocks += problem.y, problem.weights, problem.offset, problem.trials
    dense = [block.reshape(n_rows, -1) for block in blocks if block is not None]
    keys, hashes = _keys(sum(block.shape[1] for block in dense)), np.zeros(n_rows, np.uint64)
    for block in dense:
        hash_rows(block, keys[: block.shape[1]], hashes)
        keys = keys[block.shape[1] :]
    # Mixing each row's sum ties its values together, so shuffling one column shows.
    hashes ^= hashes >> np.uint64(32)
    hashes *= np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)
    return int(hashes.sum())
