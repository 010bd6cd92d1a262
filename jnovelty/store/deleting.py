"""Deleting what a model's folder no longer keeps."""

import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from jnovelty.core.errors import ModelError
from jnovelty.runtime.progress import log
from jnovelty.store import cache, contents, layout, shared
from jnovelty.store.pointer import holds_model, read_pointer


def prune(folder: Path) -> None:
    """Delete what the pointer does not lead to. Where that cannot be read, delete nothing."""
    with suppress(ModelError, *layout.DAMAGE):
        _delete_unused(folder)


def purge(folder: Path) -> None:
    """Delete all else that can hold a purged text. A file that cannot be deleted is an error."""
    _delete_unused(folder)
    if (folder / layout.CHECKPOINTS).exists():
        shutil.rmtree(folder / layout.CHECKPOINTS)
    _delete_review(folder)
    cache.purge()


def _delete_review(folder: Path) -> None:
    """Delete an unfinished review, whose ids would show that a text was here."""
    if (folder / layout.REVIEW).exists():
        log.info("The purge also deletes the decisions of an unfinished review.")
    if any(folder.glob(f"*{layout.REVIEW}*")):
        with FileLock(folder / layout.REVIEW_LOCK):
            for path in [folder / layout.REVIEW, *folder.glob(f".{layout.REVIEW}.*.tmp")]:
                path.unlink(missing_ok=True)


def _delete_unused(folder: Path) -> None:
    numbers = read_pointer(folder).versions if holds_model(folder) else []
    kept = [layout.version_folder(folder, number) for number in numbers]
    for version in set(layout.numbered_folders(folder)) - set(kept):
        shutil.rmtree(version)
    used = {name for number in numbers for name in contents.shared_names(folder, number)}
    shared.delete_others(folder, used)
    for draft in folder.glob(f".{layout.POINTER}.*.tmp"):
        draft.unlink()
