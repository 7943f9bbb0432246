"""A trend's value between and beyond its points."""

from __future__ import annotations

import numpy as np

from oddsmith._matrix import Floats

_CLOSEST = 1e-6  # Nodes nearer to each other than this share of the reach would amplify rounding.


def interpolate(x: Floats, values: Floats, order: int, at: Floats) -> Floats:
    """Evaluate the polynomial through the order + 1 points that end just after each position.

    That is the discrete spline whose penalty is the trend's own. Order 0 takes the nearest point.
    """
    last = len(x) - 1
    high = np.searchsorted(x, at).clip(max=last)
    if not order:
        before = (high - 1).clip(min=0)
        nearest: Floats = values[np.where(at - x[before] <= x[high] - at, before, high)]
        return nearest
    margin = _CLOSEST * np.minimum(np.abs(at - x[high]), x[last] - x[0])
    low, nodes, differences = high, [x[high]], [values[high]]
    result: Floats = values[high]
    product = np.ones(len(at))
    for _ in range(order):
        before = np.searchsorted(x, x[low] - margin) - 1
        after = np.searchsorted(x, x[high] + margin, side="right")
        chosen = np.where(before >= 0, before, after.clip(max=last))
        exists = (before >= 0) | (after <= last)
        low, high = np.minimum(low, chosen), np.maximum(high, chosen)
        # Newton's form: each new node adds one divided difference.
        difference = values[chosen]
        for node, earlier in zip(nodes, differences, strict=True):
            difference = (difference - earlier) / np.where(exists, x[chosen] - node, np.inf)
        product = product * (at - nodes[-1])
        result = result + product * difference
        nodes.append(x[chosen])
        differences.append(difference)
    return result
