"""Tell which frame library a value comes from, without importing any. Every call asks this."""

from functools import lru_cache

cimport numpy as cnp

cnp.import_array()


@lru_cache(maxsize=256)
def library_of_class(own):
    for kind in own.__mro__:
        library = kind.__module__.partition(".")[0]
        if library in ("pandas", "polars", "pyarrow", "narwhals", "scipy"):
            return library
    return ""


cpdef str library_of(value):
    """Name the library whose class `value` has or inherits."""
    return "" if value is None or type(value) is cnp.ndarray else library_of_class(type(value))


def unequal_indexes(dict inputs not None):
    """Pair the name of the first input that has a pandas index with each that differs."""
    cdef list names = []
    first = None
    for name, value in inputs.items():
        index = getattr(value, "index", None) if library_of(value) == "pandas" else None
        if index is None:
            continue
        if first is None:
            first, first_name = index, name
        elif index is not first and not index.equals(first):
            names.append((first_name, name))
    return names


def types_in(list values not None):
    """`set(map(type, values))`, several times quicker for a wide frame's runs of one dtype."""
    cdef set kinds = set()
    last = kinds
    for value in values:
        if value is not last:
            kinds.add(type(value))
            last = value
    return kinds
