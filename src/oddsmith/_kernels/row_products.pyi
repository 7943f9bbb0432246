from oddsmith._kernels.design import Design
from oddsmith._matrix import Floats, Indices

def row_products(design: Design, columns: Indices, scales: Floats) -> Floats: ...
def centred_products(
    products: Floats, shares: Floats | None, rows: Indices, roots: Floats
) -> Floats: ...
