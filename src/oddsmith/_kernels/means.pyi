from oddsmith._matrix import Floats

def mean_slopes(
    link: str, eta: Floats, shares: Floats, second: Floats | None, n_threads: int
) -> Floats: ...
def mean_intervals(
    link: str, eta: Floats, variance: Floats, z: float, n_threads: int
) -> Floats: ...
