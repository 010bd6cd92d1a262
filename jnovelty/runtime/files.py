"""Writing to disk so that a kill or a full disk never leaves half a result under the real name."""

import errno
import hashlib
import io
import logging
import math
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from jnovelty.core.errors import ModelError

SCRATCH = ".jnovelty-"
_FILE_OVERHEAD = 16_384
_TEMPORARY: set[Path] = set()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write, as on a full disk, does not say where it was."""
    try:
        yield
    except OSError as error:
        if error.strerror and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A new file to write, which takes the place of `path` only if all goes well."""
    path = path.resolve()
    with _temporary(path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")) as draft:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        with naming(path):
            yield draft
            sync(draft)
        draft.replace(path)


def scratch(parent: Path | None = None) -> AbstractContextManager[Path]:
    """A private folder, for as long as the block lasts."""
    return _temporary(Path(tempfile.mkdtemp(prefix=SCRATCH, dir=parent)).resolve())


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    _TEMPORARY.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _TEMPORARY.discard(path)


def remove_temporary() -> None:
    """For a process that is about to end without leaving its blocks."""
    for path in list(_TEMPORARY):
        _remove(path)


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def sync(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_sealed(path: Path, arrays: Mapping[str, Any]) -> None:
    """An .npz, and then its digest: its own checksums do not cover its list of contents."""
    import numpy as np

    with replacing(path) as draft, draft.open("w+b") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.seek(0)
        file.write(hashlib.file_digest(file, "sha256").digest())


def read_sealed(path: Path) -> dict[str, Any] | None:
    """None unless the file is there, and just as it was written."""
    import numpy as np

    with suppress(OSError):
        content = path.read_bytes()
        if hashlib.sha256(memoryview(content)[:-32]).digest() == content[-32:]:
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
    return None


def save_tree(path: Path, tree: dict[str, Any]) -> None:
    """Nested dicts of arrays into a new folder, which Orbax renames into place when whole."""
    import jax

    # Asked first, since a write that fails inside Orbax's threads prints their tracebacks.
    path.parent.mkdir(parents=True, exist_ok=True)
    needed = sum(leaf.nbytes + _FILE_OVERHEAD for leaf in jax.tree.leaves(tree))
    if shutil.disk_usage(path.parent).free < needed:
        reason = f"No space left on device for {math.ceil(needed / 1e6):,} MB of weights"
        raise OSError(errno.ENOSPC, reason, str(path.parent))
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(_not_orbax_noise)
    try:
        _checkpointer().save(path.resolve(), jax.device_get(tree))
    except ValueError as error:  # how its storage layer reports a failed write
        raise OSError(f"cannot write {path}: {str(error).partition(' [')[0]}") from None


def _checkpointer() -> Any:
    import jax
    import orbax.checkpoint as ocp

    from jnovelty.runtime import devices

    devices.claim()
    # Alone, or it would wait for the other hosts of a job to save too.
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    # Its default layout, OCDBT, comes out unreadable under a path with [brackets].
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _not_orbax_noise(record: logging.LogRecord) -> bool:
    """It warns of OCDBT files that it must not write, and logs failures that it also raises."""
    message = record.getMessage()
    return "Skipping merge of OCDBT" not in message and "orbax-checkpoint-tmp" not in message


def load_tree(path: Path) -> dict[str, Any]:
    checkpointer = _checkpointer()
    try:
        return checkpointer.restore(path.resolve())
    except Exception as error:  # Orbax raises a bare Exception for an unreadable array
        raise ModelError(f"{path} is damaged ({str(error).partition(' [')[0]})") from None
