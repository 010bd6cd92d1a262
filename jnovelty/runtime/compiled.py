"""Keeping compiled programs between the runs of commands, in JAX's persistent cache."""

import atexit
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from jnovelty.runtime import user_cache

MOST_BYTES = 256_000_000
_FOLDER_VARIABLE = "JAX_COMPILATION_CACHE_DIR"


def keep_between_runs() -> None:
    """Have JAX keep what it compiles in the user's cache. Call it before JAX is imported.

    It does nothing if the user has given JAX a cache, or if no private folder can be had.
    """
    folder = _folder()
    if _FOLDER_VARIABLE in os.environ or "jax" in sys.modules or not _made_private(folder):
        return
    os.environ[_FOLDER_VARIABLE] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")  # ours are all quick
    # JAX compiles what it cannot read, so a full disk or a damaged file only costs time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    atexit.register(_prune_if_used)


def prune(most_bytes: int) -> None:
    """Delete the programs that were used longest ago, until the rest take at most so many bytes.

    JAX can bound its cache too, but then takes a lock for each program that it reads.
    """
    files = [(path.stat(), path) for path in _folder().rglob("*") if path.is_file()]
    files.sort(key=lambda file: max(file[0].st_atime, file[0].st_mtime), reverse=True)
    total = 0
    for status, path in files:
        total += status.st_size
        if total > most_bytes or not status.st_size:  # a killed writer leaves an empty file
            path.unlink(missing_ok=True)


def _prune_if_used() -> None:
    if "jax" in sys.modules:
        with suppress(OSError):
            prune(MOST_BYTES)


def _folder() -> Path:
    return user_cache.root() / "compiled"


def _made_private(folder: Path) -> bool:
    """Make the folder, and tell whether this user alone can write there, since it holds code."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    if sys.platform == "win32":  # where the folder has the rights of the user's profile
        return True
    return status.st_uid == os.getuid() and not status.st_mode & 0o022
