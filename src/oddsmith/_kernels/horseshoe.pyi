from oddsmith._matrix import Floats

def weigh_scales(
    sizes: Floats, counts: Floats, top: float, log_scales: Floats, want_shares: bool
) -> tuple[Floats, Floats]: ...
