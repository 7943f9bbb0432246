"""The process that runs one Python contestant. `bench.process` describes the exchange."""

import ctypes
import gc
import re
import sys
import warnings
from importlib import import_module
from pathlib import Path
from time import perf_counter

from bench import store
from bench.spec import Data, Entry


def main(folder: str, seconds: str, first_tol: str, module: str, job: str, name: str) -> None:
    warnings.simplefilter("ignore")
    (workload,) = (each for each in import_module(module).WORKLOADS if each.name == job)
    (prepare,) = (each.prepare for _, each in workload.roles() if each.name == name)
    prepare(store.load(Path(folder, "small")), float(first_tol))[0]()
    data = store.load(Path(folder, "data"))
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
    best = spent = perf_counter() - start
    memory = max(resident("VmHWM") - before, 0)
    say("returned")
    store.save(answer, Data(answer=read(result)))
    del result
    while spent < budget:
        start = perf_counter()
        call()
        elapsed = perf_counter() - start
        best, spent = min(best, elapsed), spent + elapsed
    say(f"measured {best} {memory}")


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def say(message: str) -> None:
    print(f"\n@bench {message}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
