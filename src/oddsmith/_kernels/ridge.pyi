from oddsmith._matrix import Floats, Indices

def scaled_products(
    gram: Floats, means: Floats, table: Floats, columns: Indices, intercept: bool
) -> tuple[Floats, Floats, Floats, float]: ...
def unscaled(values: Floats, frame: Floats, level: float, intercept: bool) -> Floats: ...
def measures(
    solved: Floats,
    target: Floats,
    lams: Floats,
    null_loss: float,
    is_wide: bool,
    least: float,
    largest: float,
) -> tuple[Floats, Floats, Floats]: ...
def spanning(vectors: Floats, scales: Floats, tolerance: float) -> tuple[Floats, Floats]: ...
