from oddsmith._kernels.loss import Loss
from oddsmith._matrix import Floats

def losses_at(loss: Loss, eta: Floats) -> Floats: ...
