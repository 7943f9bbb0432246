"""Pass data between processes as .npy files, which R and every NumPy version can read."""

import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bench.spec import Data

_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def save(folder: Path, data: Data) -> None:
    folder.mkdir()
    for name, array in _arrays(data).items():
        np.save(folder / f"{name}.npy", array)


def load(folder: Path) -> Data:
    arrays = {file.stem: np.load(file) for file in folder.glob("*.npy")}
    fields = {name: a if a.ndim else a.item() for name, a in arrays.items() if "." not in name}
    for name in {name.partition(".")[0] for name in arrays if "." in name}:
        *parts, shape = (arrays[f"{name}.{part}"] for part in _SPARSE_PARTS)
        fields[name] = sparse.csc_array(tuple(parts), shape=tuple(shape))
    return Data(**fields)


def size(data: Data) -> int:
    return sum(array.nbytes for array in _arrays(data).values())


def fingerprint(data: Data) -> str:
    """Hash the data in single precision, since its last bits vary with the BLAS thread count."""
    checksum = 0
    for name, array in _arrays(data).items():
        values = array.astype(np.float32) if array.dtype == float else array
        checksum = zlib.crc32(values.ravel("K"), zlib.crc32(name.encode(), checksum))
    return f"{size(data)}-{checksum:08x}"


def _arrays(data: Data) -> dict[str, Any]:
    arrays = {}
    for name, value in vars(data).items():
        if sparse.issparse(value):
            matrix = sparse.csc_array(value)
            arrays |= {f"{name}.{part}": getattr(matrix, part) for part in _SPARSE_PARTS}
        else:
            arrays[name] = value
    return {name: np.asarray(value) for name, value in arrays.items()}
