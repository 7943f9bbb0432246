"""A versioned, strict JSON file that is written atomically and notices any change."""

from __future__ import annotations

import hashlib
import json
import math
import os
import shutil
from contextlib import suppress
from typing import Any

FORMAT = "oddsmith model"
VERSION = 2

_BETWEEN_LINES = b",\n "
_CONSTANTS = {None: b"null", False: b"false", True: b"true"}
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False).encode


def checksum(content: dict[str, Any]) -> str:
    """Hash the values, so that line endings, indentation and key order do not matter."""
    return hashlib.sha256(_encode(content).encode()).hexdigest()


def _seal(lines: list[bytes]) -> bytes:
    """Return the last line of a file. This is `checksum`, of values that are already encoded."""
    digest = hashlib.sha256(b"{%b}" % b",".join(sorted(lines))).hexdigest()
    return b'"sha256":"%b"' % digest.encode()


def write_document(path: str, content: dict[str, Any], version: int) -> None:
    content = {"format": FORMAT, "version": version, **content}
    lines = [b'"%b":%b' % (key.encode(), _spell(value)) for key, value in content.items()]
    _replace(path, b"{\n %b\n}\n" % _BETWEEN_LINES.join([*lines, _seal(lines)]))


def _spell(value: Any) -> bytes:
    """Encode a value as `_encode` does, which would take long to set up, or to scan base64."""
    if value is None or type(value) is bool:
        return _CONSTANTS[value]
    if type(value) is int or (type(value) is float and math.isfinite(value)):
        return b"%r" % value
    if type(value) is dict and "base64" in value:
        return b'{"base64":"%b","shape":%b}' % (value["base64"], _spell(value["shape"]))
    return _encode(value).encode()


def _replace(path: str, text: bytes) -> None:
    target = os.path.realpath(path) if os.path.islink(path) else path
    is_there = os.path.exists(target)
    if is_there and not os.path.isfile(target):
        raise ValueError(f"path must name a file, but {path!r} is not one")
    draft = os.path.join(os.path.dirname(target), f".oddsmith-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if is_there:
                shutil.copymode(target, draft)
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
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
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
    # A file that was not reformatted need not be encoded again.
    *lines, last = text.removeprefix(b"{\n ").removesuffix(b"\n}\n").split(_BETWEEN_LINES)
    try:
        is_intact = version in range(1, VERSION + 1) and (
            last == _seal(lines) or recorded == checksum(content)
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
