from oddsmith._kernels.likelihood import Likelihood
from oddsmith._matrix import Floats, Indices

def laplace_integral(
    likelihood: Likelihood, columns: Indices, ridge: Floats, level: Floats, coef: Floats
) -> float: ...
