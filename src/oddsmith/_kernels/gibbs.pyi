from numpy.random import BitGenerator

from oddsmith._bayes.setup import Setup
from oddsmith._kernels.gibbs_joint import JointMove
from oddsmith._matrix import Floats

class Chain:
    coef: Floats
    local: Floats
    scales: tuple[float, float]
    def __init__(
        self, setup: Setup, joint: JointMove, period: int, bit_generator: BitGenerator
    ) -> None: ...
    def advance(self, out: Floats, thin: int, adapt: bool) -> None: ...
