"""Covariances other than the inverse of the information: the sandwiches, and Firth's."""

from __future__ import annotations

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from oddsmith._errors import require_memory
from oddsmith._families import total_weights
from oddsmith._glm.influence import Influence
from oddsmith._input import Problem
from oddsmith._input.columns import read_column
from oddsmith._input.factors import as_factor, factor_of_objects
from oddsmith._kernels.cholesky import factor_with_gaps
from oddsmith._kernels.design import Design
from oddsmith._kernels.estimate import Basis, Estimate
from oddsmith._kernels.firth import Firth
from oddsmith._kernels.gram import weighted_gram
from oddsmith._kernels.newton import Newton
from oddsmith._matrix import Block, Codes, Floats, Matrix

SANDWICHES = ("HC0", "HC1", "HC2", "HC3")
_CLEAR_PIVOT = 1e-6  # Below this share of the largest, eigenvalues decide the rank.


class Sandwich(NamedTuple):
    """`copies` says that a weight counts independent copies of its row."""

    kind: str
    copies: bool
    clusters: Codes | None = None
    n_clusters: int | None = None  # Those that carry any weight.

    @staticmethod
    def of(problem: Problem, cov: str, weight_kind: str) -> Sandwich:
        kind, copies = "HC0" if cov == "model" else cov, weight_kind == "frequency"
        if "cluster" not in problem.aligned:
            return Sandwich(kind, copies)
        labels = problem.aligned["cluster"]
        if labels.dtype.kind == "O":
            codes, levels = factor_of_objects(labels.tolist(), "cluster")
        else:
            codes, levels = as_factor(read_column(labels, "cluster"))
        count = int(np.count_nonzero(np.bincount(codes, total_weights(problem))))
        if count < 2:
            raise ValueError("cluster holds only one cluster; at least two are needed")
        return Sandwich(kind, copies, Codes(codes, len(levels)), count)

    def check_size(self, n_obs: float, rank: int) -> None:
        if n_obs <= rank:
            raise ValueError(
                f"cov={self.kind!r} needs more observations than coefficients, but there are "
                f"{n_obs:g} for {rank:,}; weights count as observations unless "
                "weight_kind='sampling'"
            )

    def summed_meat(self, influence: Influence, problem: Problem) -> Floats:
        """Sum the squares of the rows' scores."""
        design, score, weights = influence.design, influence.score, problem.weights
        share: Floats | float = 1.0
        if self.copies and weights is not None:
            share = np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0)
        if self.kind in ("HC2", "HC3"):
            score = influence.inflated_score(0.5 if self.kind == "HC2" else 1, share)
            if np.count_nonzero(undefined := np.isnan(score)):
                row = undefined.any(axis=0).argmax()
                raise ValueError(
                    f"cov={self.kind!r} is undefined, because row "
                    f"{row if problem.rows is None else problem.rows[row]} has leverage 1: it "
                    "alone decides a coefficient; 'HC0' and 'HC1' are defined"
                )
        n_outputs, width = len(score), design.n_columns
        meat = np.empty((n_outputs, width, n_outputs, width))
        for k, m in combinations_with_replacement(range(n_outputs), 2):
            meat[k, :, m] = meat[m, :, k] = weighted_gram(design, score[k] * share * score[m])
        return meat.reshape(n_outputs * width, -1)

    def root(self, bread: Floats, meat: Floats, n_obs: float, n_threads: int) -> Floats:
        """Return a root of the covariance, given `bread`, a root of the inverse information."""
        rank, n_clusters = len(bread), self.n_clusters
        scale = 1.0 if n_clusters is None else n_clusters / (n_clusters - 1)
        if self.kind == "HC1":
            scale *= (n_obs - (n_clusters is not None)) / (n_obs - rank)
        inner = bread.T @ meat @ bread
        inner *= scale
        # With few clusters the meat is singular, and tests must be able to see that.
        n_lacking = 0 if n_clusters is None else max(rank - n_clusters + 1, 0)
        factor = factor_with_gaps(inner, _CLEAR_PIVOT, n_threads)
        pivots = factor.diagonal().tolist()
        if n_lacking or not min(pivots) ** 2 > _CLEAR_PIVOT * max(pivots) ** 2:
            values, axes = np.linalg.eigh(inner)
            values[values < 1e-14 * values[-1]] = 0
            values[:n_lacking] = 0
            factor = axes * np.sqrt(values)
        return bread @ factor


def sandwich_root(found: Estimate, problem: Problem, sandwich: Sandwich, n_obs: float) -> Floats:
    """Return a root of bread @ meat @ bread, in the coordinates of `found.basis`."""
    sandwich.check_size(n_obs, found.coef.size)
    influence = Influence.at(found)
    if sandwich.clusters is None:
        meat = sandwich.summed_meat(influence, problem)
    else:
        meat = _clustered_meat(found.basis, influence.score, sandwich.clusters)
    return sandwich.root(influence.root, meat, n_obs, influence.design.n_threads)


def augmented_root(found: Estimate) -> Floats:
    """For Firth's logit: each trial gains its leverage as extra weight, as in R's logistf."""
    newton = Newton(Firth(found.basis.design, found.loss, augmented=True), found.coef.copy())
    newton.pivot_tolerance = 0
    newton.minimise(want_hessian=True)
    return newton.covariance_root()[0]


def _clustered_meat(basis: Basis, score: Floats, clusters: Codes) -> Floats:
    """Sum the scores within clusters, keeping sparse columns sparse, and square the sums."""
    from scipy.sparse import csc_array

    design, n_clusters = basis.design, clusters.n_columns
    n_dense = design.n_columns - design.n_sparse
    require_memory(8 * n_clusters * n_dense * len(score), "summing the scores by cluster")
    starts = np.arange(design.n_rows + 1)
    sums: list[Block] = []
    for weights in score:
        adder = csc_array((weights, clusters.codes, starts), shape=(n_clusters, design.n_rows))
        totals = np.bincount(clusters.codes, weights, n_clusters).astype(np.float64)[:, None]
        sums += [totals] * design.intercept
        shifts = design.shift[design.intercept :]
        for block in basis.matrix.blocks:
            if isinstance(block, Codes):
                rows = np.flatnonzero(block.codes >= 0)
                values = np.ones(len(rows)) if block.values is None else block.values[rows]
                block = csc_array(
                    (values, (rows, block.codes[rows])), shape=(design.n_rows, block.n_columns)
                )
            shift, shifts = shifts[None, : block.shape[1]], shifts[block.shape[1] :]
            if not isinstance(block, np.ndarray):
                summed = adder @ block - csc_array(totals) @ csc_array(shift)
                sums.append(csc_array(summed).sorted_indices())
            elif block.flags.c_contiguous and block.dtype == np.float64:
                sums.append(adder @ block - totals * shift)
            else:
                sums.append(np.array([adder @ column for column in block.T]).T - totals * shift)
    matrix = Matrix(tuple(sums), n_clusters, len(score) * design.n_columns)
    return weighted_gram(Design(matrix, False, design.n_threads), None)
