"""`Model.save` and `load`."""

from __future__ import annotations

from os import PathLike, fsdecode

from oddsmith._model import Model
from oddsmith._saving.document import read_document, write_document
from oddsmith._saving.schema import from_content, to_content, version_of


def save(model: Model, path: str | PathLike[str]) -> None:
    file, content = _as_path(path), to_content(model)
    write_document(file, content, version_of(content))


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
        raise ValueError(f"cannot load {file!r}: {error}") from None


def _as_path(path: object) -> str:
    if not isinstance(path, (str, PathLike)):
        raise TypeError(f"path must be a string or a path, not {type(path).__name__}")
    return fsdecode(path)
