import numpy as np
from numpy.typing import NDArray

from oddsmith._kernels.design import Design
from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

def refit(design: Design, loss: Loss, start: Floats, weights: Floats) -> Floats: ...
def tally(seeds: NDArray[np.uint64], n: int) -> Floats: ...
