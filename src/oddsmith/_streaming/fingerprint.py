"""A hash of a set of rows that does not depend on their order, or on how they are cut up."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oddsmith._input import Problem
from oddsmith._kernels.hashes import hash_rows
from oddsmith._matrix import Codes

MODULUS = 2**64


@lru_cache(maxsize=8)
def _keys(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(0).integers(MODULUS, size=count, dtype=np.uint64)


def fingerprint(problem: Problem, n_threads: int) -> int:
    """Add this up over the batches, modulo `MODULUS`."""
    n_rows = problem.matrix.n_rows
    blocks: list[Any] = []
    for block in problem.matrix.blocks:
        if isinstance(block, Codes):
            blocks += [block.codes, block.values]
        elif isinstance(block, np.ndarray):
            blocks.append(block)
        else:
            blocks.append(block @ (_keys(block.shape[1]) / MODULUS))
    blocks += problem.y, problem.weights, problem.offset, problem.trials
    dense = [block.reshape(n_rows, -1) for block in blocks if block is not None]
    return hash_rows(dense, _keys(sum(block.shape[1] for block in dense)), n_threads)
