"""What a workload file declares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from types import SimpleNamespace
from typing import Any

# Arrays, sparse arrays, numbers and strings, by name.
Data = SimpleNamespace
# The call to time, and an untimed function from its result to an array for the judge.
Entry = tuple[Callable[[], Any], Callable[[Any], Any]]


@dataclass(frozen=True)
class Contestant:
    """One way to do a workload's job.

    `prepare(data, tol)` is untimed. It imports the library, puts the data in the form that the
    library likes best, and returns an `Entry`. For an R package it is R code, which sees the
    data's fields and `tol` as variables and gives ``list(call, read)``.
    """

    name: str
    package: str
    prepare: Callable[[Data, Any], Entry] | str
    # Where the search for the loosest qualifying tolerance starts; None if there is no setting.
    tol: float | None = None
    # The call does one part in this many of the job, and its time is multiplied to match.
    parts: int = 1


@dataclass(frozen=True)
class Judge:
    """A measure of accuracy: an answer qualifies when `error(data, truth, answer) <= bar`.

    `truth(data, ask)` returns an array. It may call `ask(*contestants)` for the answer of the
    first one that is installed. It is kept on disk, under a hash of the data, if `cached`.
    """

    label: str
    bar: float
    truth: Callable[[Data, Callable[..., Any]], Any]
    error: Callable[[Data, Any, Any], float]
    cached: bool = True


@dataclass(frozen=True)
class Workload:
    """A job, whose data is `make(*shape)`; `make(*small)` serves quick mode and warming up."""

    name: str
    make: Callable[..., Data]
    shape: tuple[int, ...]
    small: tuple[int, ...]
    judge: Judge
    # Each way to call oddsmith, with its target ratio to the fastest peer (None for no target).
    ours: Sequence[tuple[Contestant, float | None]]
    # The likely fastest first: it sets the time limit of the rest, and quick mode runs it alone.
    peers: Sequence[Contestant] = ()
    reference: Contestant | None = None
    one_thread: bool = True

    def roles(self) -> list[tuple[str, Contestant]]:
        return [
            *(("ours", contestant) for contestant, _ in self.ours),
            *(("peer", contestant) for contestant in self.peers),
            *([("reference", self.reference)] if self.reference else []),
        ]


def judged_by(judge: Judge, reference: Contestant) -> Callable[..., Workload]:
    """Return a shorthand for workloads that share these two, with the peers last."""
    return lambda name, make, shape, small, ours, *peers: Workload(
        name, make, shape, small, judge, ours, peers, reference
    )


def declared(package: str, name: str) -> list[Any]:
    """Join the lists called `name` in the modules of a package."""
    modules = iter_modules(import_module(package).__path__, f"{package}.")
    return [each for module in modules for each in getattr(import_module(module.name), name)]
