"""Time one job on each of its samples, in each form, with the fastest peer beside it."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import timeit
from typing import Any

from bench import contest, store
from bench.contest import Row
from bench.process import Local, Worker, installed, runs_here
from bench.spec import Contestant, Data
from bench.sweep import forms, samples
from bench.sweep.spec import Job
from bench.worker import fastest

# BLAS threads spin for a while after a call, which would slow whoever is timed next.
_SETTLING_SECONDS = 0.12
_SHORTEST_LIMIT = 0.3


@dataclass(frozen=True)
class Settings:
    sample: Callable[[str], bool] = lambda name: True
    form: Callable[[str], bool] = lambda name: True
    peer: Callable[[str], bool] = lambda name: True
    budget: float = 0.03
    limit: float = 10.0
    patience: float = 1.3


@dataclass
class Cell:
    """Our time for one job, sample and form, the rows of its peers, and the floor's seconds."""

    job: str
    sample: str
    form: str
    ours: Row
    peers: list[Row]
    floor: float | None = None

    @property
    def fastest(self) -> Row | None:
        """The best qualifying peer or, failing that, the lowest bound on one that was cut off."""
        timed = [row for row in self.peers if row.status == "ok"]
        timed = timed or [row for row in self.peers if row.status == "cut off"]
        return min(timed, key=lambda row: row.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        judged = self.fastest and self.ours.status == "ok"
        return self.fastest.seconds / self.ours.seconds if judged else None


def plan(job: Job) -> Iterator[tuple[str, Callable[[], tuple[Data, Any]], list[str]]]:
    """Yield each sample's name, maker and forms.

    The first kind goes through every dense form at every shape, and so do sparse samples through
    theirs. The other kinds vary the values, not the container, so one form and shape will do.
    """
    dense = [form for form in job.forms if form not in forms.SPARSE]
    stored = [form for form in job.forms if form in forms.SPARSE]
    usual = job.shapes[len(job.shapes) // 2]
    for kind in job.kinds:
        shapes, chosen = [usual], dense[:1]
        if kind == "sparse":
            shapes, chosen = job.shapes[len(job.shapes) // 2 :], stored
        elif kind == job.kinds[0]:
            shapes, chosen = job.shapes, dense
        for n, p in shapes:
            make = partial(_synthetic, kind, n, p, job.family)
            yield f"{kind} {n}x{p * 10 if kind == 'sparse' else p}", make, chosen
    most_rows = max(n for n, _ in job.shapes)
    for name in job.real:
        make = partial(samples.real, name, most_rows, job.family)
        yield name, make, dense[:1] + [form for form in dense[1:] if form == "formula"]


def _synthetic(kind: str, n: int, p: int, family: str) -> tuple[Data, None]:
    return samples.synthetic(kind, n, p, family), None


def run(job: Job, settings: Settings) -> Iterator[Cell]:
    tolerances: dict[Contestant, float] = {}
    for name, make, chosen in plan(job):
        wanted = [form for form in chosen if settings.form(form)]
        if wanted and settings.sample(name):
            data, predictors = make()
            job.extend(data)
            framed = data
            if "formula" in wanted:
                framed = forms.with_formula(data, predictors if job.factors else None)
            sitting = _Sitting(job, settings, data, tolerances)
            ours = {form: sitting.ours(forms.FORMS[form](framed)) for form in wanted}
            apart = "formula" in wanted and job.formula_peers
            by_formula = sitting.peers(job.formula_peers, framed) if apart else None
            by_array = sitting.peers(job.peers, data) if wanted != ["formula"] or not apart else []
            for form, (row, floor) in ours.items():
                peers = by_formula if form == "formula" and apart else by_array
                yield Cell(job.name, name, form, row, peers, floor)


class _Sitting:
    """Everyone's attempts at one sample."""

    def __init__(
        self, job: Job, settings: Settings, data: Data, tolerances: dict[Any, float]
    ) -> None:
        self.job, self.settings, self.data = job, settings, data
        self.tolerances, self.cores = tolerances, len(os.sched_getaffinity(0))
        self.answers: list[Any] = []

    def _error(self, answer: Any) -> float:
        self.answers = self.answers or [answer]
        return self.job.error(self.data, self.answers[0], answer)

    def _attempt(self, worker: Any, blank: Row, limit: float, tol: float | None) -> Row:
        return contest.attempt(worker, blank, self._error, self.job.bar, limit, tol)

    def ours(self, data: Data) -> tuple[Row, float | None]:
        worker = Local(lambda data, tol: self.job.ours(data), data, self.settings.budget)
        time.sleep(_SETTLING_SECONDS * (not self.answers))
        row = self._attempt(worker, Row("oddsmith", "ours", self.cores), self.settings.limit, None)
        if self.job.floor is None:
            return row, None
        call = self.job.floor(data)
        first = timeit(call, number=1)
        return row, fastest(call, first, self.settings.budget + 2 * first)

    def peers(self, contestants: Sequence[Contestant], data: Data) -> list[Row]:
        rows: list[Row] = []
        for peer in contestants:
            if self.answers and self.settings.peer(peer.name) and installed(peer):
                best = contest.fastest_peer(rows, self.cores)
                limit = self.settings.limit
                if best:
                    limit = min(limit, max(self.settings.patience * best, _SHORTEST_LIMIT))
                with TemporaryDirectory() as folder:
                    rows.append(self._peer(peer, data, Path(folder), limit))
        return rows

    def _peer(self, peer: Contestant, data: Data, folder: Path, limit: float) -> Row:
        if runs_here(peer):
            worker = Local(peer.prepare, data, self.settings.budget)
        else:
            store.save(folder / "data", data)
            worker = Worker(peer, folder, self.cores, self.settings.budget)
        blank = Row(peer.name, "peer", self.cores, parts=peer.parts)
        attempt = partial(self._attempt, worker, blank, limit)
        with closing(worker):
            if peer.tol is None:
                return attempt(None)
            # The last sample's tolerance is a good start, and seldom far from the loosest.
            row = contest.loosest(attempt, self.tolerances.get(peer, peer.tol), trusted=False)
        if row.status == "ok":
            self.tolerances[peer] = row.tol
        return row
