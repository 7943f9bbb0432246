import numpy as np
import pytest
from numpy.testing import assert_allclose

from oddsmith._kernels.tridiagonal import Tridiagonal


@pytest.mark.parametrize("size", [1, 2, 3, 13, 50, 301])
@pytest.mark.parametrize("rank", [1, 400])
def test_shifted_systems_match_numpy(size, rank):
    rng = np.random.default_rng(size)
    root, target, vectors = (rng.normal(size=(count, size)) for count in (rank, 1, 29))
    matrix, shifts = root.T @ root, np.array([50.0, 0.1])
    reduced = Tridiagonal(matrix.copy(), 2)
    rotated = reduced.rotate(target.copy())[0]
    solved, traces = reduced.solve(rotated, shifts)
    squares, products = reduced.forms(reduced.rotate(vectors.copy()).T.copy(), rotated, shifts)
    inverses = np.linalg.inv(matrix + shifts[:, None, None] * np.eye(size))
    assert_allclose(reduced.rotate(solved, back=True), inverses @ target[0], atol=1e-9)
    assert_allclose(traces, np.einsum("sij,ij->s", inverses, matrix), atol=1e-8)
    assert_allclose(squares, (vectors @ inverses * vectors).sum(axis=2), rtol=1e-9)
    assert_allclose(products, inverses @ target[0] @ vectors.T, atol=1e-8)
    (least, largest), values = reduced.extremes(), np.linalg.eigvalsh(matrix)
    assert values[-1] * (1 - 1e-12) <= largest <= 3 * values[-1]
    assert 0.8 * values[0] - 1e-13 * largest <= least <= values[0] + 1e-13 * largest
    assert (Tridiagonal(matrix.copy(), 1).rotate(target.copy())[0] == rotated).all()
