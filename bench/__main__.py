"""The command line."""

import argparse
import json
import os
import re
import sys
from dataclasses import asdict
from pathlib import Path

from bench import ROOT, contest, report
from bench.process import Failed
from bench.workloads import discover

_TOLERANCES = ROOT / "bench" / "tolerances.json"


def parser() -> argparse.ArgumentParser:
    defaults = contest.Settings()
    parser = argparse.ArgumentParser(
        "python -m bench", description="Time oddsmith, its NumPy references and installed peers."
    )
    add = parser.add_argument
    add("filter", nargs="*", type=re.compile, help="regular expressions that pick workloads")
    add("--list", action="store_true", help="name the workloads and their contestants")
    add("--quick", action="store_true", help="small sizes, one peer each, all cores only")
    add("--only", type=re.compile, default="", help="a regular expression that picks contestants")
    add("--cores", choices=["all", "one", "both"], help="default: both")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--budget", type=float, help="repeat each call until this many seconds are spent")
    add("--limit", type=float, default=defaults.limit, help="cut any call off after these seconds")
    add(
        "--patience",
        type=float,
        default=defaults.patience,
        help="cut a peer off at this multiple of the fastest peer's time",
    )
    add("--tune", action="store_true", help="search again for the loosest tolerances")
    add("--record", action="store_true", help="keep the tolerances in bench/tolerances.json")
    add("--cache", type=Path, default=defaults.cache, help="the folder for exact solutions")
    return parser


def settings_from(options: argparse.Namespace) -> contest.Settings:
    every = len(os.sched_getaffinity(0))
    cores = {"all": {every}, "one": {1}, "both": {every, 1}}
    wanted = cores[options.cores or ("all" if options.quick else "both")]
    usual_budget = 0.05 if options.quick else contest.Settings.budget
    return contest.Settings(
        quick=options.quick,
        chosen=lambda name: bool(options.only.search(name)),
        cores=tuple(sorted(wanted, reverse=True)),
        budget=usual_budget if options.budget is None else options.budget,
        limit=options.limit,
        patience=options.patience,
        tune=options.tune,
        cache=options.cache,
    )


def main() -> int:
    options = parser().parse_args()
    patterns = options.filter or [re.compile("")]
    workloads = [each for each in discover() if any(p.search(each.name) for p in patterns)]
    if not workloads:
        parser().error("no workload matches; --list names them")
    if options.list:
        for workload in workloads:
            print(f"{workload.name}: {', '.join(each.name for _, each in workload.roles())}")
        return 0

    settings, results = settings_from(options), []
    tolerances = json.loads(_TOLERANCES.read_text())
    for workload in workloads:
        known = tolerances.setdefault(workload.name + " (quick)" * options.quick, {})
        try:
            results.append(contest.run(workload, settings, known))
        except Failed as failure:
            print(f"{workload.name}: not run: {failure}\n")
            continue
        print(report.table(results[-1]), flush=True)
        if options.json:
            options.json.write_text(json.dumps([asdict(each) for each in results], indent=1) + "\n")
        if options.record:
            found = sorted(item for item in tolerances.items() if item[1])
            lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(tols)}" for name, tols in found)
            _TOLERANCES.write_text(f"{{\n{lines}\n}}\n")
    print(report.summary(results))
    return int(bool(report.wrong(results)))


if __name__ == "__main__":
    sys.exit(main())
