"""The process that runs one Python contestant. `bench.process` describes the exchange."""

import ctypes
import gc
import pickle
import re
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from bench import store
from bench.spec import Data, Entry


def main(folder: str, seconds: str, first_tol: str) -> None:
    warnings.simplefilter("ignore")
    prepare = pickle.loads(Path(folder, "contestant.pickle").read_bytes())
    data, small = store.load(Path(folder, "data")), Path(folder, "small")
    prepare(store.load(small) if small.exists() else data, float(first_tol))[0]()
    for line in sys.stdin:
        measure(prepare(data, float(line)), float(seconds), Path(folder, "answer"))


def measure(entry: Entry, budget: float, answer: Path) -> None:
    call, read = entry
    gc.collect()
    # Hand freed pages back, or the call could reuse them unseen; then reset the high-water mark.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    say("started")
    start = perf_counter()
    result = call()
    first = perf_counter() - start
    memory = max(resident("VmHWM") - before, 0)
    say("returned")
    store.save(answer, Data(answer=read(result)))
    del result
    say(f"measured {fastest(call, first, budget)} {memory}")


def fastest(call: Callable[[], Any], first: float, budget: float) -> float:
    """Repeat a call that took `first` seconds until the budget is spent; return its best time."""
    best = spent = first
    while spent < budget:
        start = perf_counter()
        call()
        elapsed = perf_counter() - start
        best, spent = min(best, elapsed), spent + elapsed
    return best


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def say(message: str) -> None:
    print(f"\n@bench {message}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
