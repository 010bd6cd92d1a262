"""Telling a whole folder from a damaged one."""

import hashlib
import json
from pathlib import Path

from jnovelty.runtime import files

NAME = "checksums.json"  # the file that seals a folder


def digest(path: Path) -> str:
    """Return a file's SHA-256."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def seal(folder: Path) -> None:
    """Record every file's checksum, once the file is safely on the disk."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    for path in paths:
        files.sync(path)
    digests = {path.relative_to(folder).as_posix(): digest(path) for path in paths}
    with files.replacing(folder / NAME) as draft:
        draft.write_text(json.dumps(digests), "ascii")


def damage(folder: Path) -> str | None:
    """Return what is wrong with a sealed folder, or None. Extra files are ignored."""
    try:
        digests = dict(json.loads((folder / NAME).read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return f"{folder / NAME} is missing or unreadable"
    for name, recorded in digests.items():
        if not (folder / name).is_file():
            return f"{folder / name} is missing"
        if digest(folder / name) != recorded:
            return f"{folder / name} has changed"
    return None


def stamp(folder: Path) -> bytes:
    """Return bytes that change whenever a sealed folder's content does."""
    try:
        return (folder / NAME).read_bytes()
    except OSError:
        return b""
