"""The user's cache: detectors that were fitted on demand, and generated texts."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile

import platformdirs

import jnovelty
from jnovelty import files, progress
from jnovelty.parts import Fitted, Parts
from jnovelty.store import contents

KEPT_DETECTORS = 32
_TEXTS_AT_ONCE = 256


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


def _generated_file() -> Path:
    return root() / "generated" / "texts.sqlite"


def generated(
    recipe: str, texts: Sequence[str], generate: Callable[[Sequence[str]], list[list[str]]]
) -> list[list[str]]:
    """What `generate` makes of each text. Batches are saved as they come, so a rerun goes on."""
    keys = {text: hashlib.sha256(json.dumps([recipe, text]).encode()).digest() for text in texts}
    found: dict[str, list[str]] = {}
    with _tolerant(), closing(_connection()) as table:
        for text, key in keys.items():
            if row := table.execute("SELECT made FROM texts WHERE key = ?", [key]).fetchone():
                found[text] = json.loads(row[0])
    missing = [text for text in keys if text not in found]
    with progress.bar("generating", len(missing), "text") as bar:
        for start in range(0, len(missing), _TEXTS_AT_ONCE):
            batch = missing[start : start + _TEXTS_AT_ONCE]
            found.update(zip(batch, generate(batch), strict=True))
            with _tolerant(), closing(_connection()) as table, table:
                rows = [(keys[text], json.dumps(found[text])) for text in batch]
                table.executemany("REPLACE INTO texts VALUES (?, ?)", rows)
            bar.update(len(batch))
    return [found[text] for text in texts]


@contextmanager
def _tolerant() -> Iterator[None]:
    """A locked or read-only file is left alone, and a damaged one is started afresh."""
    with suppress(OSError):
        try:
            yield
        except sqlite3.OperationalError:
            pass
        except sqlite3.DatabaseError:
            _generated_file().unlink()


def _connection() -> sqlite3.Connection:
    _generated_file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    connection = sqlite3.connect(_generated_file())
    connection.execute("CREATE TABLE IF NOT EXISTS texts (key BLOB PRIMARY KEY, made TEXT)")
    return connection


def purge(parts: Parts) -> None:
    """Delete what can hold a model's texts or embeddings. All models share the generated texts."""
    for path in [*_folder().glob(f"{parts.history[0]['id']}-*.npz"), _generated_file()]:
        path.unlink(missing_ok=True)
