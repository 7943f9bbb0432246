"""The library's own errors and warnings."""

import os


class ConvergenceError(RuntimeError):
    """A solver could not reach its stated accuracy."""


class SeparationWarning(UserWarning):
    """Some coefficients have no finite estimate."""


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_memory(n_bytes: float, job: str, advice: str = "") -> None:
    """Refuse a job before it starts, if this machine cannot hold it."""
    if n_bytes > 1e8 and n_bytes > physical_memory():
        raise ValueError(
            f"{job} needs {n_bytes / 1e9:,.1f} GB: more memory than this machine has{advice}"
        )
