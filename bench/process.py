"""Run a contestant in a process of its own, so that none disturbs another.

The worker warms up on the small data, or on the data itself. Then, for each tolerance that it is
sent, it says "started", makes the call, says "returned", saves the answer, repeats the call while
its budget lasts, and says "measured", with the best time and the peak memory of the first call.
"""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Timer
from time import monotonic, perf_counter
from typing import Any, NamedTuple

from bench import ROOT, store
from bench.spec import Contestant, Data, Entry
from bench.worker import fastest

# For each step that is not the timed call: loading, compiling, repeating.
_STEP_LIMIT = 600.0


class CutOff(BaseException):
    """The call passed its time limit. No ``except Exception`` in a peer can swallow this."""


class Failed(Exception):
    """The contestant raised an error or crashed."""


class Measurement(NamedTuple):
    seconds: float
    memory: int | None
    answer: Any


def installed(contestant: Contestant) -> bool:
    if isinstance(contestant.prepare, str):
        return contestant.package in _r_packages()
    return bool(_own_python(contestant) or find_spec(contestant.package))


class Worker:
    """A contestant's process, confined to the first `cores` cores and started when needed."""

    def __init__(self, contestant: Contestant, folder: Path, cores: int, budget: float) -> None:
        self._folder, self._cores = folder, sorted(os.sched_getaffinity(0))[:cores]
        self._process: subprocess.Popen[str] | None = None
        arguments = [str(folder), str(budget), str(contestant.tol or 0.0)]
        if isinstance(contestant.prepare, str):
            (folder / "contestant.R").write_text(contestant.prepare)
            self._command = ["Rscript", str(ROOT / "bench" / "worker.R"), *arguments]
        else:
            python = _own_python(contestant) or sys.executable
            (folder / "contestant.pickle").write_bytes(pickle.dumps(contestant.prepare))
            self._command = [python, "-m", "bench.worker", *arguments]

    def measure(self, tol: float | None, limit: float) -> Measurement:
        shutil.rmtree(self._folder / "answer", ignore_errors=True)
        # Thread pools size themselves by the affinity mask, so no library needs a setting.
        self._process = self._process or subprocess.Popen(
            self._command,
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: os.sched_setaffinity(0, self._cores),
        )
        print(tol or 0.0, file=self._process.stdin, flush=True)
        self._expect("started", _STEP_LIMIT, Failed("timed out before the call"))
        self._expect("returned", limit, CutOff())
        seconds, memory = self._expect("measured", _STEP_LIMIT, Failed("timed out after the call"))
        answer = store.load(self._folder / "answer").answer
        return Measurement(float(seconds), int(float(memory)), answer)

    def close(self) -> None:
        if self._process:
            self._kill()
            self._process.communicate()
            self._process = None

    def _kill(self) -> None:
        """Stop the worker's children too: R's forked ones would hold its pipe open."""
        assert self._process
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _expect(self, word: str, limit: float, late: Exception) -> list[str]:
        assert self._process and self._process.stdout
        deadline = monotonic() + limit
        timer = Timer(limit, self._kill)
        timer.start()
        chatter: deque[str] = deque(maxlen=3)
        try:
            for line in self._process.stdout:
                if line.startswith(f"@bench {word}"):
                    return line.split()[2:]
                if line.strip():
                    chatter.append(line.strip())
            overdue = monotonic() >= deadline
        finally:
            timer.cancel()
        self.close()
        raise late if overdue else Failed(" | ".join(chatter) or "crashed")


class Local:
    """A stand-in for `Worker` in this process: no start-up to pay for, and no memory figure."""

    def __init__(self, prepare: Callable[[Data, Any], Entry], data: Data, budget: float) -> None:
        self._prepare, self._data, self._budget = prepare, data, budget

    def measure(self, tol: float | None, limit: float) -> Measurement:
        try:
            call, read = self._prepare(self._data, tol)
            loaded = len(sys.modules)
            signal.signal(signal.SIGALRM, _cut_off)
            signal.setitimer(signal.ITIMER_REAL, limit)
            try:
                start = perf_counter()
                result = call()
                first = perf_counter() - start
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
            answer = read(result)
            # A short call gets more tries, and so does one that had code to load.
            again = first < 1 or len(sys.modules) > loaded
            budget = max(self._budget, first + min(1.5 * first, 0.5) * again)
            return Measurement(fastest(call, first, budget), None, answer)
        except Exception as error:
            raise Failed(f"{type(error).__name__}: {error}") from error

    def close(self) -> None:
        pass


def runs_here(contestant: Contestant) -> bool:
    return not isinstance(contestant.prepare, str) and not _own_python(contestant)


def _cut_off(*_: Any) -> None:
    raise CutOff


def _own_python(contestant: Contestant) -> str | None:
    return os.environ.get(f"BENCH_{contestant.package.upper()}_PYTHON")


@cache
def _r_packages() -> list[str]:
    if not shutil.which("Rscript"):
        return []
    command = ["Rscript", "-e", "cat(.packages(all.available = TRUE))"]
    return subprocess.check_output(command, text=True).split()
