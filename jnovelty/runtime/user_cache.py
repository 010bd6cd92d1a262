"""The user's cache folder, with its files of arrays and its generated texts."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from jnovelty.runtime import files, progress

_TEXTS_AT_ONCE = 256


def root() -> Path:
    """Return the folder of the user's cache."""
    return Path(os.environ.get("JNOVELTY_CACHE") or platformdirs.user_cache_dir("jnovelty"))


def keep(path: Path, arrays: Mapping[str, Any], most: int) -> None:
    """Write a file of the cache, and delete all but the newest `most` of its kind."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_sealed(path, arrays)
        for old in sorted(path.parent.glob("*-*-*.npz"), key=os.path.getmtime)[:-most]:
            old.unlink()


def delete(kind: str) -> None:
    """Delete the files of one kind that `keep` wrote, and any drafts of them."""
    for path in (root() / kind).glob("*.npz*"):
        path.unlink(missing_ok=True)


def generated(
    recipe: str, texts: Sequence[str], generate: Callable[[Sequence[str]], list[list[str]]]
) -> list[list[str]]:
    """Return what `generate` makes of each text, or has made of it before by the same recipe.

    Batches are saved as they come, so a run that was stopped goes on where it was.
    """
    keys = {text: hashlib.sha256(json.dumps([recipe, text]).encode()).digest() for text in texts}
    made: dict[str, list[str]] = {}
    with _tolerant(), closing(_connect()) as database:
        for text, key in keys.items():
            row = database.execute("SELECT made FROM texts WHERE key = ?", [key]).fetchone()
            if row:
                made[text] = json.loads(row[0])
    missing = [text for text in keys if text not in made]
    with progress.bar("generating", len(missing), "text") as bar:
        for start in range(0, len(missing), _TEXTS_AT_ONCE):
            batch = missing[start : start + _TEXTS_AT_ONCE]
            made.update(zip(batch, generate(batch), strict=True))
            with _tolerant(), closing(_connect()) as database, database:
                rows = [(keys[text], json.dumps(made[text])) for text in batch]
                database.executemany("REPLACE INTO texts VALUES (?, ?)", rows)
            bar.update(len(batch))
    return [made[text] for text in texts]


def delete_generated() -> None:
    """Delete the generated texts, with the database's journal."""
    for path in _database_file().parent.glob("texts.sqlite*"):
        path.unlink(missing_ok=True)


def _database_file() -> Path:
    return root() / "generated" / "texts.sqlite"


@contextmanager
def _tolerant() -> Iterator[None]:
    """Leave a locked or read-only database alone, and start a damaged one afresh."""
    with suppress(OSError):
        try:
            yield
        except sqlite3.OperationalError:
            pass
        except sqlite3.DatabaseError:
            _database_file().unlink()


def _connect() -> sqlite3.Connection:
    _database_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    connection = sqlite3.connect(_database_file())
    connection.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, made TEXT)")
    return connection
