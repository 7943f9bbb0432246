from oddsmith._kernels.design import Design
from oddsmith._matrix import Indices

def distinct_rows(design: Design) -> tuple[Indices, Indices]: ...
