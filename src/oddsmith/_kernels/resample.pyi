import numpy as np
from numpy.typing import NDArray

from oddsmith._matrix import Floats, Indices

def replicate(ranks: Indices, seed: int) -> Floats: ...
def replicate_areas(
    positive_ranks: Indices, negative_ranks: Indices, seeds: NDArray[np.uint64], n_threads: int
) -> Floats: ...
