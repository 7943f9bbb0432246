"""A versioned, strict JSON file that is written atomically and notices any change."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from contextlib import suppress
from typing import Any

FORMAT = "oddsmith model"
VERSION = 3

_ENDING = b',"sha256":"%b"}\n'
_ENDING_SIZE = len(_ENDING % bytes(64))
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def checksum(content: dict[str, Any]) -> str:
    """Hash the values, so that line endings, indentation and key order do not matter."""
    return hashlib.sha256(_encode(content).encode()).hexdigest()


def _ending(opened: bytes | memoryview) -> bytes:
    """Close an encoded object, which lacks its last brace, with its `checksum`."""
    digest = hashlib.sha256(opened)
    digest.update(b"}")
    return _ENDING % digest.hexdigest().encode()


def write_document(path: str, content: dict[str, Any], version: int) -> None:
    opened = _encode({"format": FORMAT, "version": version, **content})[:-1].encode()
    _replace(path, opened + _ending(opened))


def _replace(path: str, text: bytes) -> None:
    target = os.path.realpath(path) if os.path.islink(path) else path
    mode = os.stat(target).st_mode if os.path.exists(target) else None
    if mode is not None and not stat.S_ISREG(mode):
        raise ValueError(f"path must name a file, but {path!r} is not one")
    draft = os.path.join(os.path.dirname(target), f".oddsmith-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.chmod(draft, stat.S_IMODE(mode))
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(draft)
        if isinstance(error, OSError):
            # The caller has never heard of the draft.
            raise OSError(error.errno, error.strerror, path) from None
        raise


def read_document(path: str) -> dict[str, Any]:
    """Return what `write_document` was given. A ValueError says why that is impossible."""
    with open(path, "rb", buffering=0) as file:
        text = file.read()
    # A file that is just as it was written need not be encoded again.
    is_sealed = text.endswith(_ending(memoryview(text)[:-_ENDING_SIZE]))
    try:
        content = json.loads(text, object_pairs_hook=None if is_sealed else _without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is truncated, or is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError("it is not a saved oddsmith model")
    version = content.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"it has format version {version}, which is newer than the version {VERSION} that "
            "this release reads; upgrade oddsmith"
        )
    recorded = content.pop("sha256", None)
    try:
        is_intact = version in range(1, VERSION + 1) and (
            is_sealed or recorded == checksum(content)
        )
    except (ValueError, RecursionError):
        is_intact = False
    if not is_intact:
        raise ValueError("it was edited or damaged after it was saved: its checksum is wrong")
    del content["format"], content["version"]
    return content


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping
