"""The compiled kernels. Importing this package picks the build that suits the processor."""

import os
from importlib.util import find_spec

from oddsmith._cpu import instruction_sets

instruction_set = os.environ.get("ODDSMITH_INSTRUCTION_SET") or instruction_sets()[0]
if instruction_set not in instruction_sets():
    raise ImportError(
        f"ODDSMITH_INSTRUCTION_SET is {instruction_set!r}, "
        f"but this processor runs only {', '.join(instruction_sets())}"
    )

# Every build uses the same module names; the search path decides which one they mean.
_spec = find_spec(f"{__name__}.{instruction_set}.pool")
assert _spec is not None and _spec.origin is not None
__path__.append(os.path.dirname(_spec.origin))
