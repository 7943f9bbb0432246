"""Every module here lists its workloads in `WORKLOADS`, and imports libraries only on use."""

from bench.spec import Workload, declared


def discover() -> list[Workload]:
    return declared(__name__, "WORKLOADS")
