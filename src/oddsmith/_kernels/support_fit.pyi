from oddsmith._kernels.likelihood import Likelihood
from oddsmith._matrix import Floats, Indices

def fit_support(
    likelihood: Likelihood, columns: Indices, ridge: Floats, coef: Floats, to_beat: float
) -> tuple[float, bool]: ...
