from oddsmith._kernels.design import Design
from oddsmith._kernels.likelihood import Likelihood
from oddsmith._kernels.loss import Loss

class Firth(Likelihood):
    def __init__(self, design: Design, loss: Loss, augmented: bool = False) -> None: ...
