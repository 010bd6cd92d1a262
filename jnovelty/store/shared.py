"""The files and weights that versions share. Each is named by a digest of its content."""

import hashlib
import re
import shutil
from collections.abc import Collection
from pathlib import Path

import jax
import numpy as np

from jnovelty.core.errors import ModelError
from jnovelty.encoders.bert import Weights
from jnovelty.runtime import checksums, files
from jnovelty.store.layout import SHARED, WEIGHTS

_FILE_NAME = re.compile(r"\.?[0-9a-f]{32}\..+")  # also a draft that a killed writer left
_WEIGHTS_NAME = re.compile("[0-9a-f]{16}")


def write_file(folder: Path, content: bytes, suffix: str) -> str:
    """Store a file in the model's folder, unless it is there and whole, and return its name."""
    path = folder / SHARED / f"{_digest(content)}{suffix}"
    if not (path.is_file() and path.read_bytes() == content):
        path.parent.mkdir(exist_ok=True)
        with files.replacing(path) as draft:
            draft.write_bytes(content)
    return path.name


def read_file(folder: Path, name: str) -> bytes:
    """Read a shared file. Raises a ModelError with the bare fault if it is damaged."""
    path = folder / SHARED / name
    if not path.is_file():
        raise ModelError(f"{path} is missing")
    content = path.read_bytes()
    if _digest(content) != path.stem:
        raise ModelError(f"{path} has changed")
    return content


def file_paths(folder: Path, suffix: str) -> list[Path]:
    """List the shared files of one kind."""
    return sorted((folder / SHARED).glob(f"[0-9a-f]*{suffix}"))


def weights_digest(tree: Weights) -> str:
    """Return the name under which a set of weights is stored."""
    digest = hashlib.sha256()
    for path, leaf in jax.tree.leaves_with_path(tree):
        digest.update(f"{'/'.join(step.key for step in path)}{leaf.shape}".encode())
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()[:16]


def write_weights(folder: Path, tree: Weights) -> str:
    """Store a set of weights, unless it is there and whole, and return its name."""
    path = folder / WEIGHTS / weights_digest(tree)
    if checksums.damage(path):
        shutil.rmtree(path, ignore_errors=True)
        files.save_tree(path, tree)
        (path / "commit_success.txt").write_bytes(b"")  # Orbax puts the writer's full path there
        files.load_tree(path)  # a checksum cannot tell that a file was written wrong
        checksums.seal(path)
    return path.name


def read_weights(folder: Path, name: str) -> Weights:
    """Read a set of weights. Raises a ModelError with the bare fault if it is damaged."""
    path = folder / WEIGHTS / name
    fault = checksums.damage(path)
    if fault:
        raise ModelError(fault)
    return files.load_tree(path)


def delete_others(folder: Path, used: Collection[str]) -> None:
    """Delete the shared files and weights whose names are not among the `used` ones."""
    for path in (folder / SHARED).glob("*"):
        if _FILE_NAME.fullmatch(path.name) and path.name not in used:
            path.unlink()
    for path in (folder / WEIGHTS).glob("*"):
        if _WEIGHTS_NAME.match(path.name) and path.name not in used:
            shutil.rmtree(path)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
