"""The command line."""

import argparse
import json
import re
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

from bench.report import duration
from bench.sweep.jobs import discover
from bench.sweep.run import Cell, Settings, run

GOAL = 2


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m bench.sweep", description="Time every function in every form, beside its peers."
    )
    add = parser.add_argument
    add("filter", nargs="*", type=re.compile, help="regular expressions that pick jobs")
    add("--list", action="store_true", help="name the jobs and their peers")
    add("--sample", type=re.compile, default="", help="a regular expression that picks samples")
    add("--form", type=re.compile, default="", help="a regular expression that picks forms")
    add("--only", type=re.compile, default="", help="a regular expression that picks peers")
    add("--budget", type=float, default=Settings.budget, help="seconds to spend repeating a call")
    add("--limit", type=float, default=Settings.limit, help="cut any call off after these seconds")
    add("--worst", type=int, default=10, help="how many of the lowest ratios to repeat at the end")
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    return parser


def line(cell: Cell) -> str:
    ours, best = cell.ours, cell.fastest
    text = f"{cell.job:<24}{cell.sample:<22}{cell.form:<12}"
    if ours.status != "ok":
        return f"{text} {ours.status.upper()} {ours.note or ours.error or ''}"
    text += f"{duration(ours.seconds):>10}"
    if best:
        bound = ">" * (best.status == "cut off")
        text += f"{bound + f'{cell.ratio:.1f}x':>9}  {best.contestant} {duration(best.seconds)}"
    if cell.floor:
        text += f"  floor {duration(cell.floor)}"
    others = [row for row in cell.peers if row.status in ("failed", "inaccurate")]
    return text + "".join(
        f"  [{row.contestant} {row.status}: {row.note[:60] or f'{row.error or 0:.0e}'}]"
        for row in others
    )


def main() -> int:
    options = parser().parse_args()
    patterns = options.filter or [re.compile("")]
    jobs = [each for each in discover() if any(p.search(each.name) for p in patterns)]
    if not jobs:
        parser().error("no job matches; --list names them")
    if options.list:
        for job in jobs:
            print(f"{job.name}: {', '.join(p.name for p in [*job.peers, *job.formula_peers])}")
        return 0

    warnings.simplefilter("ignore")
    choices = options.sample.search, options.form.search, options.only.search
    settings, cells = Settings(*choices, options.budget, options.limit), []
    for job in jobs:
        for cell in run(job, settings):
            cells.append(cell)
            print(line(cell), flush=True)
        if options.json:
            results = [asdict(cell) | {"ratio": cell.ratio} for cell in cells]
            options.json.write_text(json.dumps(results, indent=1) + "\n")

    ranked = sorted((cell for cell in cells if cell.ratio), key=lambda cell: cell.ratio)
    under = sum(cell.ratio < GOAL for cell in ranked)
    print(f"\n{len(cells)} timed, {len(ranked)} beside a peer, {under} under {GOAL}x. The lowest:")
    wrong = [cell for cell in cells if cell.ours.status != "ok"]
    print(*map(line, ranked[: options.worst] + wrong), sep="\n")
    return int(bool(wrong))


if __name__ == "__main__":
    sys.exit(main())
