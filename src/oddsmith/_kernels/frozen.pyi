from typing import Any, TypeVar

from numpy.typing import NDArray

_Array = TypeVar("_Array", bound=NDArray[Any])

def read_only(array: _Array) -> _Array: ...
def lock_arrays(fields: dict[str, Any]) -> None: ...
