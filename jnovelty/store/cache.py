"""The user's cache: detectors fitted on demand, pools' embeddings, and generated texts."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

import jnovelty
from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Encoded
from jnovelty.detectors.base import Method
from jnovelty.encoders.base import encode
from jnovelty.encoders.cached import cached as looking_up
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.runtime import files, progress
from jnovelty.store import contents

KEPT_DETECTORS, KEPT_POOLS = 32, 4
_OTHER_TEXTS = 50_000  # of earlier pools, that stay beside the latest
_TEXTS_AT_ONCE = 256


def root() -> Path:
    return Path(os.environ.get("JNOVELTY_CACHE") or platformdirs.user_cache_dir("jnovelty"))


def cached(parts: Parts, method: Method, fit: Callable[[Parts, Method], Fitted]) -> Fitted:
    """A cache that cannot be read or written only costs time."""
    path = root() / "detectors" / f"{parts.identity}-{jnovelty.__version__}-{method.name}.npz"
    if arrays := files.read_sealed(path):
        return contents.unpacked(method, arrays)
    fitted = fit(parts, method)
    _keep(path, contents.packed(fitted), KEPT_DETECTORS)
    return fitted


def encoded(parts: Parts, inputs: Inputs, keep: bool) -> Encoded:
    """Texts that a model with the same weights has kept are looked up. `keep` adds these."""
    if not isinstance(encoder := parts.encoder, TextEncoder):
        return encode(encoder, inputs)
    weights = f"{parts.history[0]['id']}-{contents.digest(encoder.tuned)}"
    path = root() / "pools" / f"{weights}-{jnovelty.__version__}.npz"
    old = files.read_sealed(path) or {
        "copies": np.empty(0, np.uint64),
        "embeddings": parts.rows.embeddings[:0],
    }
    given = encode(looking_up(encoder, **old), inputs)
    if keep and not np.isin(given.copies, old["copies"]).all():
        new = given.take(~parts.erased.contains(given.ids))
        others = np.flatnonzero(~np.isin(old["copies"], given.copies))[:_OTHER_TEXTS]
        both = {name: np.concatenate([getattr(new, name), old[name][others]]) for name in old}
        _keep(path, both, KEPT_POOLS)
    return given


def _keep(path: Path, arrays: dict[str, Any], most: int) -> None:
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_sealed(path, arrays)
        for old in sorted(path.parent.glob("*-*-*.npz"), key=os.path.getmtime)[:-most]:
            old.unlink()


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


def purge() -> None:
    """Delete what can hold texts or embeddings. Any model's may: they can share a text."""
    arrays = (path for kind in ("detectors", "pools") for path in (root() / kind).glob("*.npz*"))
    for path in [*arrays, *_generated_file().parent.glob("texts.sqlite*")]:
        path.unlink(missing_ok=True)
