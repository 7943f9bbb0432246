"""`Model.save` and `load`."""

from __future__ import annotations

from os import PathLike
from pathlib import Path

from oddsmith._model import Model
from oddsmith._saving.document import read_document, write_document
from oddsmith._saving.schema import from_content, to_content


def save(model: Model, path: str | PathLike[str]) -> None:
    write_document(_as_path(path), to_content(model))


def load(path: str | PathLike[str]) -> Model:
    """Read a model that `save` wrote. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    Model
        Of the class that was saved, such as `Fit`. Its predictions are the same, bit for bit.

    Raises
    ------
    ValueError
        If the file is truncated, edited, of a newer format or not a model.
    """
    file = _as_path(path)
    try:
        return from_content(read_document(file))
    except ValueError as error:
        raise ValueError(f"cannot load {str(file)!r}: {error}") from None


def _as_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}")
    return Path(path)
