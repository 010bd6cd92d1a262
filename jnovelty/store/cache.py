"""Detectors that were fitted on demand, kept in the user's cache and never in the model."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import platformdirs

import jnovelty
from jnovelty import files
from jnovelty.parts import Fitted, Parts
from jnovelty.store import contents

KEPT_DETECTORS = 32


def root() -> Path:
    return Path(os.environ.get("JNOVELTY_CACHE") or platformdirs.user_cache_dir("jnovelty"))


def _folder() -> Path:
    return root() / "detectors"


def cached(parts: Parts, method: str, fit: Callable[[Parts, str], Fitted]) -> Fitted:
    """A cache that cannot be read or written only costs time."""
    path = (
        _folder() / f"{parts.history[0]['id']}-{parts.identity}-{jnovelty.__version__}-{method}.npz"
    )
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
        return contents.read_fitted(path)
    fitted = fit(parts, method)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with files.replacing(path) as draft:
            contents.write_fitted(draft, fitted)
        for old in sorted(path.parent.glob("*-*-*-*.npz"), key=os.path.getmtime)[:-KEPT_DETECTORS]:
            old.unlink()
    return fitted


def purge(parts: Parts) -> None:
    """Delete the detectors of every version of this model: they can hold its embeddings."""
    for path in _folder().glob(f"{parts.history[0]['id']}-*.npz"):
        path.unlink(missing_ok=True)
