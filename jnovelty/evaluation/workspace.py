"""A benchmark's output folder, where each finished piece of work is kept for the next run."""

import hashlib
import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile

import jax
import numpy as np
from filelock import FileLock, Timeout

import jnovelty
from jnovelty import files
from jnovelty.errors import InputError, listing

Arrays: TypeAlias = dict[str, Any]

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "tokenizers")


def digest(*contents: Any) -> str:
    """Of arrays, and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for content in contents:
        is_array = isinstance(content, np.ndarray)
        if is_array and content.dtype != object:
            hashed.update(str(content.shape).encode() + content.tobytes())
        else:
            hashed.update(json.dumps(content.tolist() if is_array else content).encode())
    return hashed.hexdigest()[:16]


def versions() -> dict[str, str]:
    return {
        "jnovelty": jnovelty.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
    }


class Workspace:
    """Arrays by name. Each file appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def has(self, name: str) -> bool:
        return (self.folder / f"{name}.npz").is_file()

    def cached(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        path = self.folder / f"{name}.npz"
        with suppress(OSError, ValueError, EOFError, BadZipFile), path.open("rb") as saved:
            return dict(np.load(saved, allow_pickle=False))
        arrays = {key: np.asarray(value) for key, value in compute().items()}
        with files.replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        return arrays


@contextmanager
def opened(output: Path, basis: dict[str, Any]) -> Iterator[Workspace]:
    """The workspace in `output`, for one process. `basis` is what all of its work rests on."""
    work, basis = output / "work", basis | {"jnovelty version": jnovelty.__version__}
    if output.exists() and not (work / "lock").exists() and set(output.iterdir()) - {work}:
        raise InputError(f"{output} holds other files. Name a new folder with --output")
    try:
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another benchmark is running in {output}. Wait for it") from None
    with lock:
        workspace = Workspace(work)
        digests = {name: digest(value) for name, value in basis.items()}
        earlier = workspace.cached("basis", lambda: digests)
        if changed := [name for name, value in earlier.items() if digests.get(name) != value]:
            raise InputError(
                f"{output} holds a run that differs in {listing(changed)}. "
                "Repeat that run's data and settings, or name a new folder with --output"
            )
        yield workspace
