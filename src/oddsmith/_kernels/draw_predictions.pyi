from oddsmith._matrix import Floats

def predict_each(
    columns: Floats, offset: Floats | None, terms: Floats, link: str, out: Floats, n_threads: int
) -> Floats: ...
