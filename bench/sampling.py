"""Effective samples per second of the horseshoe: `python -m bench.sampling`."""

import argparse
import os
import re
import subprocess
import sys
import time
import warnings
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench import ROOT
from bench.samplers import SAMPLERS, Sampler

JOBS = {
    "gaussian-tall": (1_000, 100, "gaussian"),
    "logit-tall": (1_000, 100, "binomial"),
    "gaussian-wide": (200, 2_000, "gaussian"),
    "logit-wide": (200, 2_000, "binomial"),
}
_LINE = "  {:<20}{:>11}{:>9}{:>7}{:>9}{:>9}{:>9}{:>9}{:>9}{:>8}{:>7}"
_HEADER = ("", "draws", "time", "R-hat", "ESS", "least/s", "ratio", "median/s", "ratio", "target")


def run_chain(name: str, file: str, family: str, draws: str, seed: str) -> None:
    """In a process of its own. A peer is charged processor time: it has one core."""
    warnings.simplefilter("ignore")
    data, sampler = np.load(file), SAMPLERS[name]
    call = sampler.prepare(data["X"], data["y"], family, int(draws), int(seed))
    clock = time.process_time if sampler.target else time.perf_counter
    start = clock()
    values = call()
    np.savez(f"{file}.{seed}.npz", seconds=clock() - start, draws=values)


def measure(name: str, file: Path, family: str, draws: int) -> tuple[float, np.ndarray]:
    """Run a peer's chains side by side, one on each core; oddsmith gets all the cores."""
    cores, sampler = sorted(os.sched_getaffinity(0)), SAMPLERS[name]
    teams = [[core] for core in cores] if sampler.target else [cores]
    code = "import sys, bench.sampling; bench.sampling.run_chain(*sys.argv[1:])"
    command = [_python(sampler), "-c", code, name, str(file), family, str(draws)]
    processes = [
        subprocess.Popen(
            [*command, str(seed)],
            cwd=ROOT,
            stdout=subprocess.DEVNULL,
            preexec_fn=lambda team=team: os.sched_setaffinity(0, team),
        )
        for seed, team in enumerate(teams)
    ]
    if any([process.wait() for process in processes]):  # noqa: C419 - wait for every one
        sys.exit(f"{name} failed")
    results = [np.load(f"{file}.{seed}.npz") for seed in range(len(teams))]
    seconds = max(float(each["seconds"]) for each in results)
    return seconds, np.concatenate([each["draws"] for each in results])


def run_job(job: str, names: list[str], quick: bool, length: float) -> None:
    from bench.synthetic import regression
    from oddsmith._bayes.diagnostics import diagnose

    n, p, family = JOBS[job]
    n, p = (n // 10, p // 10) if quick else (n, p)
    data, ours = regression(n, p, family=family), None
    print(f"horseshoe-{job}: {n:,} x {p:,}\n{_LINE.format(*_HEADER, 'gap')}", flush=True)
    with TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "data.npz"), X=data.X, y=data.y)
        for name in names:
            sampler = SAMPLERS[name]
            count = max(round(length * sampler.draws[p > n]), 10)
            seconds, draws = measure(name, file, family, count)
            rhat, ess = diagnose(draws, 1)
            rates = np.array([ess.min(), np.median(ess)]) / seconds
            mean, sd = draws.mean(axis=(0, 1)), draws.std(axis=(0, 1))
            ours = (rates, mean, sd) if name == "oddsmith" else ours
            ratios, gap = ["", ""], ""
            if ours and sampler.target:
                ratios = [f"{ratio:.1f}x" for ratio in ours[0] / rates]
                gap = f"{np.max(np.abs(mean - ours[1]) / np.maximum(sd, ours[2])):.2f}"
            cells = (
                name,
                f"{len(draws)} x {count:,}",
                f"{seconds:.2f} s",
                f"{rhat.max():.2f}",
                f"{ess.min():.0f}",
                f"{rates[0]:,.2f}" if rates[0] < 100 else f"{rates[0]:,.0f}",
                ratios[0],
                f"{rates[1]:,.0f}",
                ratios[1],
                f"{sampler.target}x" if sampler.target else "",
            )
            print(_LINE.format(*cells, gap).rstrip(), flush=True)


def _python(sampler: Sampler) -> str:
    return os.environ.get(f"BENCH_{sampler.package.upper()}_PYTHON", sys.executable)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.sampling", description=__doc__)
    parser.add_argument("jobs", nargs="?", default="", help="a regular expression")
    parser.add_argument("--only", default="", help="a regular expression for the samplers")
    parser.add_argument("--quick", action="store_true", help="a tenth of the rows and columns")
    parser.add_argument("--length", type=float, default=1, help="multiplies the number of draws")
    options = parser.parse_args()
    chosen = [name for name in SAMPLERS if re.search(options.only, name)]
    missing = [
        name
        for name in chosen
        if _python(SAMPLERS[name]) == sys.executable and not find_spec(SAMPLERS[name].package)
    ]
    for job in JOBS:
        if re.search(options.jobs, job):
            names = [name for name in chosen if name not in missing]
            run_job(job, names, options.quick, options.length)
    if missing:
        print(f"Not installed: {', '.join(missing)}")


if __name__ == "__main__":
    main()
