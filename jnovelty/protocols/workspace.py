"""A benchmark's output folder, where each finished piece of work is kept for the next run."""

import hashlib
import json
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import jax
import numpy as np
from filelock import FileLock, Timeout

import jnovelty
from jnovelty.core.config import Config
from jnovelty.core.errors import InputError, listing
from jnovelty.encoders.pretrained import file_digests
from jnovelty.runtime import files
from jnovelty.runtime.progress import log

Arrays: TypeAlias = dict[str, Any]

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "numpy", "scipy", "tokenizers")


def digest(*contents: Any) -> str:
    """Return a short hash of arrays, and of anything that JSON can hold."""
    hashed = hashlib.sha256()
    for content in contents:
        hashed.update(_as_bytes(content))
    return hashed.hexdigest()[:16]


def _as_bytes(content: Any) -> bytes:
    if not isinstance(content, np.ndarray):
        return json.dumps(content).encode()
    if content.dtype == object:
        return json.dumps(content.tolist()).encode()
    return str(content.shape).encode() + content.tobytes()


def versions() -> dict[str, str]:
    """Return the versions of the software, and the devices, that a result was made with."""
    return {
        "jnovelty": jnovelty.__version__,
        "python": platform.python_version(),
        **{name: version(name) for name in _LIBRARIES},
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
    }


class Workspace:
    """A folder that keeps arrays by name. Each file appears whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.npz"

    def has(self, name: str) -> bool:
        """Tell whether there is a file under this name."""
        return self._path(name).is_file()

    def cached(self, name: str, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays kept under this name. If they are missing or damaged, compute them."""
        path = self._path(name)
        arrays = files.read_sealed(path)
        if arrays is None:
            arrays = {key: np.asarray(value) for key, value in compute().items()}
            files.write_sealed(path, arrays)
        return arrays

    def require(self, facts: dict[str, Any], name: str) -> None:
        """Refuse to go on unless the facts are as when first recorded under this name."""
        digests = {fact: digest(value) for fact, value in facts.items()}
        if self.has(name) and files.read_sealed(self._path(name)) is None:
            raise InputError(
                f"{self.folder.parent} holds a run that is damaged, or by an earlier jnovelty. "
                "Name a new folder with --output"
            )
        earlier = self.cached(name, lambda: digests)
        changed = [fact for fact, value in earlier.items() if digests.get(fact) != value]
        if changed:
            raise InputError(
                f"{self.folder.parent} holds a run that differs in {listing(changed)}. "
                "Repeat that run's data and settings, or name a new folder with --output"
            )


@contextmanager
def opened(output: Path, config: Config, data: dict[str, str]) -> Iterator[Workspace]:
    """Open and lock the workspace in `output`, for one process.

    All its work rests on this config and data, so one that was begun with others is refused.
    """
    work = output / "work"
    basis = work / "basis.npz"
    if output.exists() and not basis.exists() and set(output.iterdir()) - {work}:
        raise InputError(f"{output} holds other files. Name a new folder with --output")
    facts = config.training_settings | data | {"jnovelty version": jnovelty.__version__}
    facts["encoder files"] = file_digests(config.encoder)

    lock_path = work / "lock"
    try:
        lock = FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another benchmark is running in {output}. Wait for it") from None
    with lock:
        if set(work.iterdir()) <= {basis, lock_path}:  # an earlier run failed at the start
            basis.unlink(missing_ok=True)
        workspace = Workspace(work)
        workspace.require(facts, basis.stem)
        yield workspace


def publish(output: Path, results: dict[str, Any], texts: dict[str, str]) -> None:
    """Write results.json, and each of the texts under its file name, into `output`."""
    texts = {"results.json": json.dumps(results) + "\n"} | texts
    for name, text in texts.items():
        files.write_text(output / name, text)
    log.info("wrote %s to %s", ", ".join(texts), output)
