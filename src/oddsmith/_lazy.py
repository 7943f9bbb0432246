"""A cached property for objects that are built on several threads at once.

Before Python 3.12, `functools.cached_property` holds one lock for all instances of a class.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

_Value = TypeVar("_Value")


class lazy(Generic[_Value]):
    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> _Value:
        if instance is None:
            return cast("_Value", self)
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value
