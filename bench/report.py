"""Print results as text."""

from bench.contest import Result, Row

_LINE = "  {:<28}{:>5}{:>11}{:>9}{:>11}{:>9}{:>10}{:>7}  {}"


def table(result: Result) -> str:
    title = (
        f"{result.workload}: {' x '.join(f'{size:,}' for size in result.shape)}, "
        f"{_megabytes(result.input_bytes)} of input; {result.accuracy} <= {result.bar:.0e}"
    )
    header = ("", "cores", "time", "ratio", "target", "error", "memory", "tol", "")
    lines = [_LINE.format(*cells).rstrip() for cells in [header, *map(_cells, result.rows)]]
    return "\n".join([title, *lines, ""])


def summary(results: list[Result]) -> str:
    judged = [(each, row) for each in results for row in each.rows if row.target and row.ratio]
    missed = [f"{each.workload} ({row.contestant})" for each, row in judged if not _met(row)]
    missing = sorted({package for each in results for package in each.missing})
    lines = [f"Targets met: {len(judged) - len(missed)} of {len(judged)} measured"] * bool(judged)
    for label, names in ("Missed", missed), ("Not installed", missing), ("Wrong", wrong(results)):
        if names:
            lines.append(f"{label}: {', '.join(names)}")
    return "\n".join(lines)


def wrong(results: list[Result]) -> list[str]:
    """Name the workloads where oddsmith gave no qualifying answer."""
    return [
        each.workload
        for each in results
        if any(row.role == "ours" and row.status != "ok" for row in each.rows)
    ]


def _cells(row: Row) -> tuple[str, ...]:
    verdict = "" if row.ratio is None else " met" if _met(row) else " MISSED"
    return (
        row.contestant,
        str(row.cores),
        "" if row.seconds is None else "> " * (row.status == "cut off") + duration(row.seconds),
        "" if row.ratio is None else f"{row.ratio:.2f}x",
        "" if row.target is None else f"{row.target:g}x{verdict}",
        "" if row.error is None else f"{row.error:.1e}",
        "" if row.memory is None else _megabytes(row.memory),
        "" if row.tol is None else f"{row.tol:.0e}",
        ": ".join(filter(None, [row.status * (row.status != "ok"), row.note])),
    )


def _met(row: Row) -> bool:
    return (row.ratio or 0) >= (row.target or 0)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
