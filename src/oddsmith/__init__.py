"""Logistic and regularised regression, and tools for judging classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from oddsmith._kernels import instruction_set as instruction_set

if TYPE_CHECKING:
    pass

__version__ = "0.1.0"

# Public name -> its module. Modules load on first use, which keeps the import cheap.
_HOMES: dict[str, str] = {}

__all__ = ["instruction_set"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'oddsmith' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"oddsmith.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
