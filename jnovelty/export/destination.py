"""Put an export into a folder, in place of only such files as jnovelty wrote there."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from jnovelty.core.errors import ModelError, listing
from jnovelty.export import layout
from jnovelty.runtime import checksums, files

# The file whose lock a writer holds.
_LOCK = ".jnovelty-export.lock"
# The checksums of the files that are being replaced. After a kill, they show whose those are.
_OUTGOING = ".jnovelty-export.outgoing"
# An export's files. The checksums move first, so that a reader can tell a mix of two exports.
_EXPORT_FILES = (checksums.NAME, *layout.FILES)
_DRAFT_NAME = re.compile(re.escape(files.SCRATCH) + "[a-z0-9_]{8}")  # as `files.scratch` makes it


def check(folder: Path) -> None:
    """Refuse a folder that has other people's files, unless it holds an export too."""
    if not folder.exists() or layout.holds_export(folder):
        return
    if folder.is_dir() and all(map(_is_leftover, folder.iterdir())):
        return
    raise ModelError(f"{folder} exists and is not an export. Choose a new or empty folder")


@contextmanager
def replacing(folder: Path) -> Iterator[Path]:
    """Yield a new folder to write and seal an export in, and then move its files into `folder`.

    Other writers wait meanwhile. If the block fails, the earlier export stays as it was.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / _LOCK), files.naming(folder):
        _replaceable_files(folder)  # to refuse before the slow part
        _remove_drafts(folder)
        with files.scratch(folder) as draft:
            yield draft
            _move_into_place(draft, folder)


def _remove_drafts(folder: Path) -> None:
    """Delete the drafts that earlier writers left behind."""
    for path in folder.iterdir():
        if _is_draft(path):
            shutil.rmtree(path)


def _move_into_place(draft: Path, folder: Path) -> None:
    """Move a draft's files into the folder, with a record meanwhile of those that they replace."""
    outgoing = dict.fromkeys(layout.FILES, "") | _replaceable_files(folder)
    (draft / _OUTGOING).write_text(json.dumps(outgoing), "ascii")
    for name in (_OUTGOING, *_EXPORT_FILES):
        (draft / name).replace(folder / name)
    (folder / _OUTGOING).unlink()


def _replaceable_files(folder: Path) -> dict[str, str]:
    """Return the checksum of each file that a new export would replace.

    Raises ModelError if one of them is not as jnovelty wrote it, since it may be the user's.
    """
    current = layout.recorded_checksums(folder / checksums.NAME)
    outgoing = layout.recorded_checksums(folder / _OUTGOING)
    digests = {}
    foreign = []
    for name in _EXPORT_FILES:
        path = folder / name
        if not os.path.lexists(path):
            continue
        if path.is_symlink() or not path.is_file():
            is_ours = False
        elif path.stat().st_size == 0:  # as after a failed copy. There is nothing to lose
            is_ours = True
        elif name == checksums.NAME:
            is_ours = bool(current)
        else:
            digests[name] = checksums.digest(path)
            is_ours = digests[name] in (current.get(name), outgoing.get(name))
        if not is_ours:
            foreign.append(name)
    if foreign:
        raise ModelError(
            f"the export in {folder} has files that jnovelty cannot recognise as its own: "
            f"{listing(foreign)}. Move or delete those, or choose a new or empty folder"
        )
    return digests


def _is_leftover(path: Path) -> bool:
    """Tell whether an export that failed or was killed left this behind."""
    if path.name == _LOCK:
        return path.is_file()
    if path.name == _OUTGOING:
        return bool(layout.recorded_checksums(path))
    return _is_draft(path)


def _is_draft(path: Path) -> bool:
    """Tell whether this is a folder in which an export was being written."""
    if not path.name.startswith(files.SCRATCH) or path.is_symlink() or not path.is_dir():
        return False
    contents = set(path.glob("*"))
    if not contents:
        return True
    draft_files = {path / name for name in (_OUTGOING, *_EXPORT_FILES)}
    draft_files.update(path.glob(f".{checksums.NAME}.*.tmp"))
    return bool(_DRAFT_NAME.fullmatch(path.name)) and contents <= draft_files
