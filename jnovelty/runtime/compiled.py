"""Keeping compiled programs between the runs of commands, in JAX's persistent cache."""

import atexit
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 256_000_000
_is_wanted = False


def keep_between_runs() -> None:
    """Ask that JAX keep what it compiles in the user's cache, should this process come to use JAX.

    Only a command asks. A library leaves JAX's settings to its program.
    """
    global _is_wanted
    _is_wanted = True


def start_if_wanted() -> None:
    """Give JAX the cache, unless the user has given it one or no private folder can be had."""
    import jax

    has_own_cache = jax.config.values["jax_compilation_cache_dir"]
    if not _is_wanted or has_own_cache or not _made_private(_folder()):
        return
    jax.config.update("jax_compilation_cache_dir", str(_folder()))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)  # ours are all quick
    # JAX compiles what it cannot read, so a full disk or a damaged file only costs time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")
    atexit.register(_prune_at_exit)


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


def _prune_at_exit() -> None:
    with suppress(OSError):
        prune(MOST_BYTES)


def _folder() -> Path:
    from jnovelty.runtime import user_cache  # `--help` does without what that imports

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
