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
        if (arrays := files.read_sealed(path)) is None:
            arrays = {key: np.asarray(value) for key, value in compute().items()}
            files.write_sealed(path, arrays)
        return arrays

    def require(self, facts: dict[str, Any], name: str) -> None:
        """Refuse to go on unless these are as they were when first recorded under this name."""
        digests = {fact: digest(value) for fact, value in facts.items()}
        if self.has(name) and files.read_sealed(self.folder / f"{name}.npz") is None:
            raise InputError(
                f"{self.folder.parent} holds a run that is damaged, or by an earlier jnovelty. "
                "Name a new folder with --output"
            )
        earlier = self.cached(name, lambda: digests)
        if changed := [fact for fact, value in earlier.items() if digests.get(fact) != value]:
            raise InputError(
                f"{self.folder.parent} holds a run that differs in {listing(changed)}. "
                "Repeat that run's data and settings, or name a new folder with --output"
            )


@contextmanager
def opened(output: Path, config: Config, data: dict[str, str]) -> Iterator[Workspace]:
    """The workspace in `output`, for one process. All its work rests on this config and data."""
    work = output / "work"
    basis = work / "basis.npz"
    if output.exists() and not basis.exists() and set(output.iterdir()) - {work}:
        raise InputError(f"{output} holds other files. Name a new folder with --output")
    facts = config.training_settings | data | {"jnovelty version": jnovelty.__version__}
    facts["encoder files"] = file_digests(config.encoder)
    try:
        lock = FileLock(work / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another benchmark is running in {output}. Wait for it") from None
    with lock:
        if set(work.iterdir()) <= {basis, work / "lock"}:  # an earlier run failed at the start
            basis.unlink(missing_ok=True)
        workspace = Workspace(work)
        workspace.require(facts, basis.stem)
        yield workspace


def publish(output: Path, results: dict[str, Any], texts: dict[str, str]) -> None:
    texts = {"results.json": json.dumps(results) + "\n"} | texts
    for name, text in texts.items():
        files.write_text(output / name, text)
    log.info("wrote %s to %s", ", ".join(texts), output)
