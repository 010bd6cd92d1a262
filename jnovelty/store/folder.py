"""A model folder: numbered versions, and one pointer file that says which count.

A change writes a new version beside the old ones, then renames a new pointer into place. So
whenever a process dies, the pointer names whole versions. Writers hold a lock; readers need none.
"""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, Field

from jnovelty import files
from jnovelty.core.errors import ModelError, listing
from jnovelty.parts import Parts
from jnovelty.progress import log
from jnovelty.store import cache, checksums, contents
from jnovelty.store.contents import NewerFormatError
from jnovelty.store.export_layout import holds_export

KEPT_VERSIONS = 5
POINTER, LOCK = "jnovelty-model.json", "jnovelty.lock"
# It tells our folder from another while there is no pointer. Some systems delete a released lock.
MARKER = "jnovelty.folder"
VERSIONS, WEIGHTS, CHECKPOINTS = "versions", "weights", "checkpoints"
REVIEW, REVIEW_LOCK = "review.json", "review.lock"  # the decisions of an unfinished `review`


class Pointer(BaseModel):
    format: int = Field(ge=1)
    versions: list[int] = Field(min_length=1)  # the last is the current one
    latest: int  # a number is never used twice, so a slow reader cannot mix two versions
    undone: list[str] = []  # the ids of the changes that were rolled back


# The pointer during a first save. It tells one that was cut short from a model that lost its own.
_UNSAVED = json.dumps({"format": contents.FORMAT, "versions": []}).encode()


def holds_model(folder: Path) -> bool:
    if (folder / POINTER).is_file():
        return (folder / POINTER).read_bytes() != _UNSAVED
    return _is_marked(folder) and bool(_numbered(folder))


def read_pointer(folder: Path) -> Pointer:
    if not holds_model(folder):
        if holds_export(folder):
            raise ModelError(
                f"{folder} is an export, which only detect, evaluate, info and serve take, and in "
                "Python jnovelty.Export. Give the model that it was made from"
            )
        unfinished = "Its training has not finished: wait, or run train again with --resume"
        fix = (
            unfinished
            if (folder / CHECKPOINTS).exists()
            else "Train one, or name its folder with --model"
        )
        raise ModelError(f"there is no model in {folder}. {fix}")
    try:
        fields = json.loads((folder / POINTER).read_bytes())
        if fields["format"] > contents.FORMAT:
            raise NewerFormatError(
                f"the model in {folder} has format {fields['format']}, newer than the "
                f"{contents.FORMAT} that this jnovelty reads. Upgrade jnovelty"
            )
        return Pointer.model_validate(fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise ModelError(
            f"the model in {folder} is damaged: {POINTER} is missing or unreadable. "
            "Restore it from a copy, or train again with --overwrite"
        ) from None


def load(
    folder: Path, version: int | None = None, earlier: Parts | None = None
) -> tuple[Parts, Pointer]:
    """Weights that an `earlier` load has read are not read again."""
    held = earlier.memo.get(contents.HELD, {}) if earlier else {}
    while True:
        pointer = read_pointer(folder)
        if version is not None and version not in pointer.versions:
            raise ModelError(
                f"the model in {folder} has no version {version!r}. "
                f"It keeps {listing(pointer.versions)}"
            )
        try:
            return _read_version(folder, int(version or pointer.versions[-1]), held), pointer
        except ModelError:
            if read_pointer(folder) == pointer:  # else a writer pruned it under us: read the new
                raise


def stamp(folder: Path) -> bytes:
    """It changes with the current version, also if another model is copied over this one."""
    number = read_pointer(folder).versions[-1]
    return b"%d %b" % (number, checksums.stamp(folder / VERSIONS / str(number)))


def _read_version(folder: Path, number: int, held: contents.Held) -> Parts:
    try:
        return contents.read(folder / VERSIONS / str(number), folder / WEIGHTS, held)
    except NewerFormatError:
        raise
    except (ModelError, FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"version {number} of the model in {folder} is damaged: {error}. Restore it from a "
            "copy, roll back to an earlier version, or train again with --overwrite"
        ) from None


def check_destination(folder: Path, overwrite: bool, successor: Parts | None = None) -> None:
    """Refuse a folder of other things, and a model that `successor` was not made from."""
    if holds_model(folder):
        current = _current_history(folder)[-1:]
        changes = [entry["id"] for entry in successor.history] if successor else []
        if overwrite:
            return
        if current and current[0] in changes:
            if set(changes[changes.index(current[0]) + 1 :]).isdisjoint(
                read_pointer(folder).undone
            ):
                return
            raise ModelError(
                f"this model has a change that was rolled back in {folder}. "
                "Load the model again, or pass overwrite=True to bring the change back"
            )
        raise ModelError(
            f"{folder} holds another model, or a later change to this one. "
            "Load it again, choose another folder, or pass overwrite=True"
            if successor
            else f"{folder} already holds a model. Choose another folder, or train with --overwrite"
        )
    if folder.exists() and not (
        folder.is_dir() and (_is_marked(folder) or not any(folder.iterdir()))
    ):
        raise ModelError(f"{folder} exists and is not a model. Choose a new or empty folder")


def _current_history(folder: Path) -> list[str]:
    """The ids of its changes. Empty if there is no model, or it is too damaged to tell."""
    try:
        current = folder / VERSIONS / str(read_pointer(folder).versions[-1])
        return [entry["id"] for entry in contents.read_manifest(current)["history"]]
    except NewerFormatError:
        raise
    except (ModelError, OSError, ValueError, LookupError, TypeError):
        return []


def _is_marked(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (MARKER, POINTER, LOCK))


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Wait for other writers, and keep them out. Check first that the folder may be written."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / MARKER).exists():
        (folder / MARKER).touch()
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for another process that is writing to %s", folder)
        lock.acquire()
    try:
        with files.naming(folder):
            yield
    finally:
        lock.release()


def reviewing(folder: Path) -> FileLock:
    """For a change to `REVIEW`. It is apart from `writing`, so that no answer waits for a refit."""
    return FileLock(folder / REVIEW_LOCK)


def commit(folder: Path, parts: Parts) -> Pointer:
    """Make `parts` the current version. Call it while `writing`."""
    try:
        pointer = read_pointer(folder)
        versions, number = pointer.versions, max(pointer.latest, *pointer.versions) + 1
        undone = pointer.undone
    except NewerFormatError:
        raise
    except ModelError:  # none yet, or a damaged one that the user chose to overwrite
        found = [int(path.name) for path in _numbered(folder)] if holds_model(folder) else []
        versions, undone, number = [], [], max(found, default=0) + 1
    version, purging = folder / VERSIONS / str(number), _asks_for_purge(folder, parts)
    kept = [number] if purging else [*versions, number][-KEPT_VERSIONS:]
    shutil.rmtree(version, ignore_errors=True)  # what a killed writer left
    try:
        if not holds_model(folder):
            _point(folder, _UNSAVED)
        contents.write(parts, version, folder / WEIGHTS)
        _point(
            folder,
            pointer := Pointer(format=contents.FORMAT, versions=kept, latest=number, undone=undone),
        )
    finally:
        _prune(folder)
    if purging:  # now a file that cannot be deleted is an error
        _delete_unused(folder)
        if (folder / CHECKPOINTS).exists():
            shutil.rmtree(folder / CHECKPOINTS)
        _delete_review(folder)
        cache.purge()
    return pointer


def _delete_review(folder: Path) -> None:
    """Its ids would show that a text was here."""
    if (folder / REVIEW).exists():
        log.info("The purge also deletes the decisions of an unfinished review.")
    if any(folder.glob(f"*{REVIEW}*")):
        with reviewing(folder):
            for path in [folder / REVIEW, *folder.glob(f".{REVIEW}.*.tmp")]:
                path.unlink(missing_ok=True)


def _asks_for_purge(folder: Path, parts: Parts) -> bool:
    saved = _current_history(folder)
    unsaved = [entry for entry in parts.history if entry["id"] not in saved]
    # Another model's versions go only if the purge is the change that is being saved.
    counted = unsaved if parts.history[0]["id"] in saved else unsaved[-1:] * bool(saved)
    return any(entry.get("purged") for entry in counted)


def save(folder: Path, parts: Parts, overwrite: bool) -> Pointer:
    check_destination(folder, overwrite, parts)
    with writing(folder):
        check_destination(folder, overwrite, parts)  # again, now that no one else can write
        # Saving twice should not push out an earlier version, but does replace a damaged one.
        if _current_history(folder)[-1:] == [parts.identity]:
            with suppress(ModelError):
                return load(folder)[1]
        return commit(folder, parts)


def rollback(folder: Path) -> tuple[Parts, Pointer]:
    """Drop the current version. Gives the one before it."""
    read_pointer(folder)
    with writing(folder):
        pointer = read_pointer(folder)
        if not (earlier := pointer.versions[:-1]):
            raise ModelError(f"the model in {folder} has no earlier version to go back to")
        parts = _read_version(folder, earlier[-1], {})
        undone = set(_current_history(folder)) - {entry["id"] for entry in parts.history}
        pointer = Pointer(
            format=contents.read_manifest(folder / VERSIONS / str(earlier[-1]))["format"],
            versions=earlier,
            latest=pointer.latest,
            undone=sorted(undone.union(pointer.undone)),
        )
        _point(folder, pointer)
        _prune(folder)
    return parts, pointer


def _point(folder: Path, pointer: Pointer | bytes) -> None:
    with files.replacing(folder / POINTER) as draft:
        draft.write_bytes(
            pointer if isinstance(pointer, bytes) else pointer.model_dump_json().encode()
        )


def _numbered(folder: Path) -> list[Path]:
    return [path for path in (folder / VERSIONS).glob("*") if path.name.isdecimal()]


def _prune(folder: Path) -> None:
    """Delete what the pointer does not lead to. Where that cannot be read, delete nothing."""
    with suppress(ModelError, OSError, ValueError, KeyError, TypeError):
        _delete_unused(folder)


def _delete_unused(folder: Path) -> None:
    numbers = read_pointer(folder).versions if holds_model(folder) else []
    kept = [folder / VERSIONS / str(number) for number in numbers]
    for version in set(_numbered(folder)) - set(kept):
        shutil.rmtree(version)
    used = {
        name for version in kept for name in contents.read_manifest(version)["weights"].values()
    }
    for path in (folder / WEIGHTS).glob("*"):
        if re.match("[0-9a-f]{16}", path.name) and path.name not in used:
            shutil.rmtree(path)
    for draft in folder.glob(f".{POINTER}.*.tmp"):
        draft.unlink()
