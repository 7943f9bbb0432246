from numpy.random import BitGenerator

from oddsmith._matrix import Floats

def sample(
    name: str, bit_generator: BitGenerator, size: int, first: float, second: float = 0
) -> Floats: ...
