"""Every module here lists its workloads in `WORKLOADS`, and imports libraries only on use."""

from importlib import import_module
from pkgutil import iter_modules

from bench.spec import Workload


def discover() -> list[Workload]:
    return [each for module in _modules() for each in import_module(module).WORKLOADS]


def home(workload: Workload) -> str:
    """Name the module that declares a workload."""
    return next(
        module
        for module in _modules()
        if any(each.name == workload.name for each in import_module(module).WORKLOADS)
    )


def _modules() -> list[str]:
    return [module.name for module in iter_modules(__path__, f"{__name__}.")]
