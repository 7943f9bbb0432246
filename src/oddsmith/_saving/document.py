"""A versioned, strict JSON file that is written atomically and notices any change."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from pathlib import Path
from typing import Any

FORMAT = "oddsmith model"
VERSION = 1


def checksum(content: dict[str, Any]) -> str:
    """Hash the values, so that line endings, indentation and key order do not matter."""
    text = json.dumps(content, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def write_document(path: Path, content: dict[str, Any]) -> None:
    content = {"format": FORMAT, "version": VERSION, **content}
    content["sha256"] = checksum(content)
    lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    text = "{\n" + ",\n".join(lines) + "\n}\n"

    target = path.resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name a file, but {str(path)!r} is not one")
    draft = target.with_name(f".oddsmith-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="ascii") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        # The caller has never heard of the draft.
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read_document(path: Path) -> dict[str, Any]:
    """Return what `write_document` was given. A ValueError says why that is impossible."""
    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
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
        is_intact = version == VERSION and recorded == checksum(content)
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
