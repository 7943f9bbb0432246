"""Every module here lists its jobs in `JOBS`, and imports libraries only on use."""

from bench.spec import declared
from bench.sweep.spec import Job


def discover() -> list[Job]:
    return declared(__name__, "JOBS")
