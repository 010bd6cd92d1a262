"""Writing to disk so that a kill or a full disk never leaves half a result under the real name."""

import errno
import hashlib
import io
import json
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

SCRATCH = ".jnovelty-"  # how the name of a scratch folder starts
_FILE_OVERHEAD = 16_384  # bytes of disk that are allowed for each saved array, beyond its data
_DIGEST_BYTES = 32  # of a SHA-256
_TEMPORARY: set[Path] = set()  # the drafts and scratch folders in use


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Add `path` to an `OSError` that names no file, as that of a write to a full disk."""
    try:
        yield
    except OSError as error:
        if error.strerror and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a new file to write, which takes the place of `path` only if all goes well."""
    path = path.resolve()
    draft_name = f".{path.name}.{uuid.uuid4().hex[:8]}.tmp"
    with _temporary(path.with_name(draft_name)) as draft:
        draft.touch()
        if path.exists():
            shutil.copymode(path, draft)
        with naming(path):
            yield draft
            sync(draft)
        draft.replace(path)


def scratch(parent: Path | None = None) -> AbstractContextManager[Path]:
    """Make a private folder, which lasts as long as the `with` block."""
    return _temporary(Path(tempfile.mkdtemp(prefix=SCRATCH, dir=parent)).resolve())


@contextmanager
def _temporary(path: Path) -> Iterator[Path]:
    """Yield `path`, and remove it after the block, or when `remove_temporary` is called."""
    _TEMPORARY.add(path)
    try:
        yield path
    finally:
        _remove(path)
        _TEMPORARY.discard(path)


def remove_temporary() -> None:
    """Remove every draft and scratch folder, for a process that ends inside their blocks."""
    for path in list(_TEMPORARY):
        _remove(path)


def _remove(path: Path) -> None:
    """Remove a file or a folder, ignoring any failure."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def sync(path: Path) -> None:
    """Wait until a file's content is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_sealed(path: Path, arrays: Mapping[str, Any]) -> None:
    """Write an .npz file, followed by its digest.

    The format's own checksums do not cover its list of contents.
    """
    import numpy as np

    with replacing(path) as draft, draft.open("w+b") as file:
        np.savez(file, allow_pickle=False, **arrays)
        file.seek(0)
        file.write(hashlib.file_digest(file, "sha256").digest())


def read_sealed(path: Path) -> dict[str, Any] | None:
    """Read the arrays of `write_sealed`, or return None if the file is missing or has changed."""
    import numpy as np

    with suppress(OSError):
        content = path.read_bytes()
        archive = memoryview(content)[:-_DIGEST_BYTES]
        if hashlib.sha256(archive).digest() == content[-_DIGEST_BYTES:]:
            return dict(np.load(io.BytesIO(content), allow_pickle=False))
    return None


def save_tree(path: Path, tree: dict[str, Any]) -> None:
    """Save nested dicts of arrays in a new folder, which Orbax renames into place when whole."""
    import jax

    path.parent.mkdir(parents=True, exist_ok=True)
    _check_space(path.parent, jax.tree.leaves(tree))
    for name in ("absl", "asyncio"):
        logging.getLogger(name).addFilter(_not_orbax_noise)
    try:
        _checkpointer().save(path.resolve(), jax.device_get(tree))
    except ValueError as error:  # how its storage layer reports a failed write
        raise OSError(f"cannot write {path}: {_short_message(error)}") from None


def _check_space(folder: Path, arrays: list[Any]) -> None:
    """Raise `OSError` if the disk has no room for these arrays.

    This is asked first, since a write that fails inside Orbax's threads prints their tracebacks.
    """
    needed = sum(array.nbytes + _FILE_OVERHEAD for array in arrays)
    if shutil.disk_usage(folder).free < needed:
        reason = f"No space left on device for {math.ceil(needed / 1e6):,} MB of weights"
        raise OSError(errno.ENOSPC, reason, str(folder))


def _short_message(error: Exception) -> str:
    """Return an Orbax error's message without the details in brackets that follow it."""
    return str(error).partition(" [")[0]


def _checkpointer() -> Any:
    """Build an Orbax checkpointer that works in this process alone."""
    import jax
    import orbax.checkpoint as ocp

    from jnovelty.runtime import devices

    devices.claim()
    # Alone, or it would wait for the other hosts of a job to save too.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    # Its default layout, OCDBT, comes out unreadable under a path with [brackets].
    # Weights hardly shrink, and are quicker to read as they are.
    handler = ocp.PyTreeCheckpointHandler(
        use_ocdbt=False, use_compression=False, multiprocessing_options=alone
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _not_orbax_noise(record: logging.LogRecord) -> bool:
    """Return whether a log record is worth showing.

    Orbax warns of OCDBT files that it must not write, and logs failures that it also raises.
    """
    message = record.getMessage()
    return "Skipping merge of OCDBT" not in message and "orbax-checkpoint-tmp" not in message


def load_tree(path: Path) -> dict[str, Any]:
    """Load the arrays of `save_tree`. A damaged folder raises `ModelError`.

    They are read by TensorStore, in which Orbax writes them, since Orbax is slow to import.
    """
    import jax
    import tensorstore

    from jnovelty.runtime import devices

    devices.claim()
    tree: dict[str, Any] = {}
    try:
        for leaf in json.loads((path / "_METADATA").read_bytes())["tree_metadata"].values():
            *parents, name = keys = [level["key"] for level in leaf["key_metadata"]]
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            if leaf["value_metadata"]["skip_deserialize"]:  # as Orbax marks an empty dict
                branch[name] = {}
            else:
                store = tensorstore.open(_array_spec(path / ".".join(keys))).result()
                branch[name] = store.read()
        return jax.tree.map(lambda pending: pending.result(), tree)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelError(f"{path} is damaged ({_short_message(error)})") from None


def _array_spec(path: Path) -> dict[str, Any]:
    """Describe a saved array to TensorStore. A missing part is to be an error, and not zeros."""
    store = {"driver": "file", "path": str(path.resolve())}
    return {"driver": "zarr", "kvstore": store, "fill_missing_data_reads": False}
