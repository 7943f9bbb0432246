"""Run one workload: find each contestant's tolerance, time it and judge its answer."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bench import store
from bench.process import CutOff, Failed, Local, Worker, installed
from bench.spec import Contestant, Data, Workload

_EXPONENTS = range(-16, 1)
# No peer or reference is cut off sooner than this, in seconds.
_SHORTEST_LIMIT = {"peer": 1.0, "reference": 5.0}


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    chosen: Callable[[str], bool] = lambda name: True
    cores: tuple[int, ...] = (1,)
    budget: float = 0.5
    limit: float = 120.0
    patience: float = 1.3
    tune: bool = False
    cache: Path = Path.home() / ".cache" / "oddsmith-bench"


@dataclass
class Row:
    """One contestant's result. When it is cut off, `seconds` is a lower bound."""

    contestant: str
    role: str
    cores: int
    status: str = "ok"  # or "inaccurate", "cut off", "skipped", "failed"
    seconds: float | None = None
    error: float | None = None
    memory: int | None = None
    tol: float | None = None
    ratio: float | None = None
    target: float | None = None
    note: str = ""
    parts: int = 1


@dataclass
class Result:
    workload: str
    shape: tuple[int, ...]
    input_bytes: int
    accuracy: str
    bar: float
    rows: list[Row] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


def run(workload: Workload, settings: Settings, tolerances: dict[str, float]) -> Result:
    """Run the chosen contestants, and add the tolerances that are found to `tolerances`."""
    shape = workload.small if settings.quick else workload.shape
    data, judge = workload.make(*shape), workload.judge
    result = Result(workload.name, shape, store.size(data), judge.label, judge.bar)
    chosen = [(role, each) for role, each in workload.roles() if settings.chosen(each.name)]
    result.missing = sorted({each.package for _, each in chosen if not installed(each)})
    entrants = [(role, each) for role, each in chosen if installed(each)]
    if settings.quick:
        later_peers = [each for role, each in entrants if role == "peer"][1:]
        entrants = [(role, each) for role, each in entrants if each not in later_peers]
    with TemporaryDirectory() as folder:
        store.save(Path(folder, "data"), data)
        store.save(Path(folder, "small"), workload.make(*workload.small))
        result.rows = list(
            _Contest(workload, settings, data, Path(folder), tolerances).run(entrants)
        )
    targets = {each.name: target for each, target in workload.ours}
    for row in result.rows:
        best = fastest_peer(result.rows, row.cores)
        if best and row.status == "ok" and row.seconds:
            row.ratio = best / row.seconds
        if not settings.quick and row.cores == len(os.sched_getaffinity(0)):
            row.target = targets.get(row.contestant)
    return result


def fastest_peer(rows: list[Row], cores: int) -> float | None:
    """Return the best qualifying time. A peer that is faster on fewer cores may use fewer."""
    peers = (row for row in rows if row.role == "peer" and row.status == "ok")
    return min((row.seconds for row in peers if row.seconds and row.cores <= cores), default=None)


def attempt(
    worker: Worker | Local,
    blank: Row,
    error: Callable[[Any], float],
    bar: float,
    limit: float,
    tol: float | None,
) -> Row:
    """Time one call at one tolerance, and judge its answer."""
    row = replace(blank, tol=tol)
    if row.parts > 1:
        row.note = f"timed on 1/{row.parts} of the job, and scaled"
    try:
        seconds, memory, answer = worker.measure(tol, limit)
    except CutOff:
        return replace(row, status="cut off", seconds=limit * row.parts)
    except Failed as failure:
        return replace(blank, status="failed", note=str(failure))
    found = float(error(answer))
    row.seconds, row.memory = seconds * row.parts, memory
    row.status = "ok" if found <= bar else "inaccurate"
    row.error = found if math.isfinite(found) else None
    return row


def loosest(attempt: Callable[[float], Row], start: float, trusted: bool) -> Row:
    """Search the powers of ten for the loosest tolerance that qualifies.

    A `trusted` start is only verified, and tightened if it no longer qualifies.
    """
    exponent = round(math.log10(start))
    row = attempt(float(f"1e{exponent}"))
    if row.status == "cut off" and not trusted:
        # Every try costs the whole time limit, so a slow contestant gets one long step.
        exponent += 3
        row = attempt(float(f"1e{exponent}"))
        trusted = row.status == "cut off"
    if row.status == "inaccurate":
        while row.status == "inaccurate" and (exponent := exponent - 1) in _EXPONENTS:
            looser, row = row, attempt(float(f"1e{exponent}"))
            if exponent < -11 and row.error is not None and row.error == looser.error:
                break  # Some other rule stops the solver.
    elif not trusted:
        while row.status == "ok" and (exponent := exponent + 1) in _EXPONENTS:
            looser = attempt(float(f"1e{exponent}"))
            if looser.status != "ok":
                break
            row = looser
    return row


def _hopeless(row: Row) -> bool:
    """Say whether a run on fewer cores is pointless. Some peers are twice as fast on one."""
    if row.role == "peer":
        return row.status in ("inaccurate", "failed")
    return row.role == "reference" and row.status != "ok"


class _Contest:
    def __init__(
        self,
        workload: Workload,
        settings: Settings,
        data: Data,
        folder: Path,
        tolerances: dict[str, float],
    ) -> None:
        self.workload, self.settings, self.data, self.folder = workload, settings, data, folder
        self.tolerances = tolerances
        self.trusted = set() if settings.tune else set(tolerances)

    def run(self, entrants: list[tuple[str, Contestant]]) -> Iterator[Row]:
        truth = self._truth() if entrants else None
        hopeless: set[str] = set()
        for cores in self.settings.cores:
            if cores == 1 and not self.workload.one_thread:
                continue
            rows: list[Row] = []
            for role, contestant in entrants:
                row, best = Row(contestant.name, role, cores), fastest_peer(rows, cores)
                if contestant.name in hopeless:
                    rows.append(replace(row, status="skipped"))
                else:
                    rows.append(self._enter(contestant, row, truth, self._limit(role, best)))
            hopeless = {row.contestant for row in rows if _hopeless(row)}
            yield from rows

    def _limit(self, role: str, best: float | None) -> float:
        if role == "ours" or (role == "peer" and best is None):
            return self.settings.limit
        relative = max(self.settings.patience * (best or 0), _SHORTEST_LIMIT[role])
        return min(relative, self.settings.limit)

    def _enter(self, contestant: Contestant, blank: Row, truth: Any, limit: float) -> Row:
        judge = self.workload.judge
        worker = Worker(contestant, self.folder, blank.cores, self.settings.budget)
        error = partial(judge.error, self.data, truth)
        once = partial(
            attempt, worker, replace(blank, parts=contestant.parts), error, judge.bar, limit
        )
        with closing(worker):
            if contestant.tol is None:
                return once(None)
            start = self.tolerances.get(contestant.name, contestant.tol)
            row = loosest(once, start, contestant.name in self.trusted)
        if row.tol:
            self.tolerances[contestant.name] = row.tol
            self.trusted.add(contestant.name)
        return row

    def _truth(self) -> Any:
        judge = self.workload.judge
        if not judge.cached:
            return judge.truth(self.data, self._ask)
        file = self.settings.cache / f"{self.workload.name}-{store.fingerprint(self.data)}.npy"
        if not file.exists():
            truth = judge.truth(self.data, self._ask)
            file.parent.mkdir(parents=True, exist_ok=True)
            np.save(file, truth)
        return np.load(file)

    def _ask(self, *contestants: Contestant) -> Any:
        for contestant in filter(installed, contestants):
            cores = max(self.settings.cores)
            with closing(Worker(contestant, self.folder, cores, 0)) as worker:
                return worker.measure(contestant.tol, 3600).answer
        raise Failed(f"judging it needs {' or '.join(each.package for each in contestants)}")
