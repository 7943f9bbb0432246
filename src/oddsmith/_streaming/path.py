"""`path` and `elastic_net` for tall data in batches."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from oddsmith._families import find_family, total_weights
from oddsmith._matrix import Floats
from oddsmith._penalised.compress import Moments, compress, is_sound, moments_of, restore
from oddsmith._penalised.fitter import SINGLE_TOLERANCE, Fitter
from oddsmith._penalised.grid import Grid
from oddsmith._penalised.objective import Objective
from oddsmith._penalised.path import Path, assemble
from oddsmith._penalised.penalty import read_penalty
from oddsmith._penalised.solutions import Solutions
from oddsmith._results import read_only
from oddsmith._streaming.newton import null_fit
from oddsmith._streaming.pieces import Coordinates, Piece
from oddsmith._streaming.refine import Refiner
from oddsmith._streaming.start import rough_path
from oddsmith._streaming.stream import Stream

MAX_COEFFICIENTS = 5000
_TOLERANCE = 1e-16  # On the last step's gain, which is then taken.


def streamed_path(stream: Stream, grid: Grid, penalty_options: tuple[Any, ...]) -> Path:
    """`penalty_options` are `read_penalty`'s."""
    return _path(stream, grid, penalty_options, stream.survey.moments)


def _path(
    stream: Stream, grid: Grid, penalty_options: tuple[Any, ...], surveyed: Moments | None
) -> Path:
    sample, family, threads = stream.sample, stream.family, stream.n_threads
    recipe, intercept = sample.recipe, sample.recipe.intercept
    n_outputs = len(sample.classes or ()) if family.name == "multinomial" else 1
    if (size := (recipe.n_columns + intercept) * n_outputs) > MAX_COEFFICIENTS:
        raise ValueError(
            f"a penalised fit in batches is limited to {MAX_COEFFICIENTS:,} coefficients, but "
            f"this one has {size:,}; wider data must be an array, which may be mapped or sparse"
        )
    penalty = read_penalty(recipe, *penalty_options)
    rough = Objective(sample, family, penalty, threads)
    coordinates = Coordinates(family, rough.design.shift, rough.level, baseline=False)
    moments = _without_rounding(surveyed or stream.sum(coordinates, _moments, Moments.merged))
    # These few rows have the data's scales, and for a Gaussian response its whole path.
    fitter = Fitter(compress(moments, recipe, threads), find_family("gaussian"), penalty, threads)
    null, null_loss = null_fit(stream, coordinates)
    if grid.given is None and grid.min_ratio is None:
        grid = grid._replace(
            min_ratio=1e-2 if stream.totals.n_counted <= recipe.n_columns else 1e-4
        )

    solver, found = _Solver(stream, coordinates, rough, fitter, null), None
    if family.name == "gaussian":
        lams = grid.lams(fitter.lam_max, sample)
        found = fitter.solve(lams, SINGLE_TOLERANCE, grid.max_nonzero)
        df, lams = found.df, lams[: len(found.loss)]
        if is_sound(found, moments, intercept, 1e-9):
            found = restore(found, moments, intercept)
        elif surveyed:  # More passes are needed, and none could be checked against the survey.
            return _path(stream, grid, penalty_options, None)
        else:  # A nearly exact fit leaves less than the rounding in the cross-products.
            found = solver.solve(lams)._replace(df=df)
    else:
        lam_max = solver.find_top() if grid.given is None else 0.0
        lams = grid.lams(lam_max or 1.0, sample)
        found = solver.solve(lams)
        if grid.max_nonzero is not None:
            fits = found.in_use(intercept).sum(axis=1) <= grid.max_nonzero
            found = found.part(slice(None if fits.all() else fits.argmin()))
    totals = stream.totals
    return replace(
        assemble(sample, family, lams, found, fitter.scales, 0.0),
        deviance=read_only(2 * np.maximum(found.loss - totals.floor, 0)),
        null_deviance=2 * max(null_loss - totals.floor, 0),
        n_obs=totals.n_obs,
        _saturated_loglik=totals.log_likelihood(sample, family, totals.floor),
    )


def _moments(piece: Piece) -> Moments:
    problem = piece.problem
    if not piece.loss.quadratic:
        problem = problem._replace(weights=total_weights(problem), offset=None)
    return moments_of(problem, piece.n_threads)


def _without_rounding(moments: Moments) -> Moments:
    """What varies by no more than rounding is constant, which centred rows could not show."""
    if not np.isfinite(moments.scatter).all():
        raise ValueError("a column holds values too large to square: rescale it")
    noise = moments.weight * (2e-15 * (moments.origin + moments.mean)) ** 2
    varies = moments.scatter.diagonal() > noise
    return moments._replace(scatter=moments.scatter * np.outer(varies, varies))


class _Solver:
    """The penalties come from `fitter`'s rows, and the coordinates from the sample's `rough`."""

    def __init__(
        self,
        stream: Stream,
        coordinates: Coordinates,
        rough: Objective,
        fitter: Fitter,
        null: Floats,
    ) -> None:
        self.stream, self.coordinates, self.rough, self.top = stream, coordinates, rough, null
        self.scales = fitter.objective
        self.table = np.tile(self.scales.table, (len(null), 1))
        self.movable = np.tile(self.scales.usable, len(null))
        if rough.loss.coupled and rough.design.intercept:
            self.movable[0] = False  # One number added to every class's intercept changes nothing.
        self.lam_max, self.top_loss = np.inf, 0.0

    def find_top(self) -> float:
        """Fit the unpenalised columns alone, and return the lambda at which another enters."""
        free = self.movable & ~np.tile(self.scales.penalised, len(self.top))
        found = self._refine(self.top.reshape(1, -1).copy(), np.zeros(1), free, 1e-20)
        self.top, self.top_loss = found.safe.reshape(self.top.shape), found.objective[0]
        screen = self.scales.screen(len(self.top))
        lam_max = screen.top(found.gradient)
        self.lam_max = np.inf if screen.is_dense else lam_max
        return lam_max

    def solve(self, lams: Floats) -> Solutions:
        rest = slice(np.count_nonzero(lams >= self.lam_max * (1 - 1e-12)), None)
        coef, excess = np.tile(self.top, (len(lams), 1, 1)), np.zeros(len(lams))
        loss = np.full(len(lams), self.top_loss)
        if len(lams[rest]):
            share = self.rough.loss.total_weight / self.scales.loss.total_weight
            start = rough_path(self.rough, self.scales.table * [share, share, 1, 1], lams[rest])
            start = np.where(self.movable, start.reshape(len(start), -1), self.top.ravel())
            found = self._refine(start, lams[rest], self.movable, _TOLERANCE)
            coef[rest] = found.coef.reshape(coef[rest].shape)
            loss[rest], excess[rest] = found.loss, found.excess
        columns = np.arange(coef.shape[2])
        return Solutions(columns, self.rough.to_user(columns, coef), loss, excess)

    def _refine(self, start: Floats, lams: Floats, movable: Any, tolerance: float) -> Refiner:
        def table_at(i: int) -> Floats:
            return np.asarray(self.table * [lams[i], lams[i], 1, 1])

        refiner = Refiner(self.stream, self.coordinates, start, movable, table_at)
        refiner.run(tolerance, self.top.ravel())
        return refiner
