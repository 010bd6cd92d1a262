"""The three parts of a NoveltyTask, drawn from a labelled table of any size."""

import hashlib
import math
import sqlite3
import zlib
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jnovelty.core.errors import InputError, counted
from jnovelty.core.inputs import folded
from jnovelty.core.notices import notify
from jnovelty.runtime import files, progress
from jnovelty.tables.reading import Chunk
from jnovelty.tables.records import Record

# The paper's D^T, Eval_Det and Eval_Acc.
PARTS = ("train", "detection", "accommodation")


class Setting(NamedTuple):
    """How many classes, and how many rows of each in each part."""

    known: int
    novel: int
    train_rows: int
    detection_rows: int
    accommodation_rows: int
    imbalance: float = 1.0  # the largest class's size over the smallest's
    seed: int = 0


class Split(NamedTuple):
    known: list[str]
    novel: list[str]
    parts: dict[str, list[Record]]


def quotas(setting: Setting) -> Int[np.ndarray, "classes parts"]:
    """The rows that each class gives to each part. The known classes come first."""

    def tail(largest: int, classes: int) -> Int[np.ndarray, " classes"]:
        return np.maximum(1, np.round(largest / np.geomspace(1, setting.imbalance, classes)))

    known, novel = setting.known, setting.novel
    # The last part stays balanced, so that every class's figures are equally sure.
    return np.column_stack(
        [
            np.r_[tail(setting.train_rows, known), np.zeros(novel)],
            np.r_[tail(setting.detection_rows, known), tail(setting.detection_rows, novel)],
            np.full(known + novel, setting.accommodation_rows),
        ]
    ).astype(int)


def split(source: str, chunks: Iterable[Chunk], setting: Setting) -> Split:
    """The result depends on the rows and the seed, and not on the rows' order."""
    rng, wanted = np.random.default_rng(setting.seed), quotas(setting)
    parts: dict[str, list[Record]] = {name: [] for name in PARTS}
    try:
        # On disk, since a file of reviews can have more authors than fit in memory.
        with (
            files.scratch() as scratch,
            closing(sqlite3.connect(Path(scratch, "rows"))) as db,
        ):
            _index(db, source, chunks, setting.seed)
            classes = _choose(db, source, wanted.sum(axis=1), rng)
            for label, quota in zip(classes, wanted.tolist(), strict=True):
                found = db.execute(
                    "SELECT text FROM usable JOIN texts ON texts.rowid = usable.row "
                    "WHERE label = ? ORDER BY hash LIMIT ?",
                    (label, sum(quota)),
                )
                for name, count in zip(PARTS, quota, strict=True):
                    parts[name] += [{"text": next(found)[0], "label": label} for _ in range(count)]
    except sqlite3.OperationalError as error:
        raise OSError(
            f"cannot index {source} ({error}). Set TMPDIR to a disk with room for it"
        ) from None
    # Shuffled, so that nothing downstream can profit from the order.
    shuffled = {name: [rows[i] for i in rng.permutation(len(rows))] for name, rows in parts.items()}
    return Split(sorted(classes[: setting.known]), sorted(classes[setting.known :]), shuffled)


def _hash(text: str, seed: int) -> int:
    """Equal for texts that differ only in case and spacing. It is also the text's random rank."""
    plain = folded(text)
    digest = hashlib.blake2b(plain.encode(), digest_size=8, salt=seed.to_bytes(8)).digest()
    return int.from_bytes(digest, signed=True)


def _index(db: sqlite3.Connection, source: str, chunks: Iterable[Chunk], seed: int) -> None:
    """Fills `usable` with one copy of each text that has a single label."""
    db.executescript(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        "CREATE TABLE texts (text TEXT); CREATE TABLE given (hash INT, exact INT, label TEXT);"
    )
    total = 0
    with progress.bar("reading", None, "row") as bar:
        for chunk in chunks:
            pairs = zip(chunk.inputs, chunk.labels, strict=True)
            rows = [(text, label) for text, label in pairs if text.strip() and label.strip()]
            db.executemany("INSERT INTO texts VALUES (?)", [(text,) for text, _ in rows])
            db.executemany(
                "INSERT INTO given VALUES (?, ?, ?)",
                [(_hash(text, seed), zlib.crc32(text.encode()), label) for text, label in rows],
            )
            total += len(chunk.labels)
            bar.update(len(chunk.labels))
    # Beside MIN, SQLite takes `rowid` from that very row: the copy kept does not depend on order.
    db.executescript(
        "CREATE TABLE usable AS SELECT hash, label, rowid AS row, MIN(exact) FROM given "
        "GROUP BY hash HAVING COUNT(DISTINCT label) = 1;"
        "CREATE INDEX by_class ON usable (label, hash);"
    )
    if unused := total - db.execute("SELECT COUNT(*) FROM usable").fetchone()[0]:
        notify(
            "left-out",
            f"{source}: left out {counted(unused, 'row')} with no text or no label, "
            "or whose text is a repeat or has several labels",
        )


def _choose(
    db: sqlite3.Connection,
    source: str,
    needs: Int[np.ndarray, " classes"],
    rng: np.random.Generator,
) -> list[str]:
    """For each place, a random class with enough rows."""
    db.execute("CREATE TABLE sizes AS SELECT label, COUNT(*) AS size FROM usable GROUP BY label")
    _check_enough(db, source, needs)
    # Only some can be drawn, so a table of millions of small classes is never loaded.
    eligible = db.execute(
        "SELECT label, size FROM sizes WHERE size >= ? ORDER BY label", (int(needs.min()),)
    ).fetchall()
    pool = [eligible[index] for index in rng.permutation(len(eligible))]
    chosen = {}
    for place in np.argsort(-needs, kind="stable").tolist():  # the choosiest first
        index = next(index for index, (_, size) in enumerate(pool) if size >= needs[place])
        chosen[place] = pool.pop(index)[0]
    return [chosen[place] for place in range(len(needs))]


def _check_enough(db: sqlite3.Connection, source: str, needs: Int[np.ndarray, " classes"]) -> None:
    largest = db.execute("SELECT size FROM sizes ORDER BY size DESC LIMIT ?", (len(needs),))
    sizes, asked = np.array([size for (size,) in largest]), np.sort(needs)[::-1]
    if len(sizes) < len(needs):
        raise InputError(
            f"{source} has {counted(len(sizes), 'class')}, and the setting needs {len(needs):,}. "
            "Lower --known and --novel"
        )
    if (short := np.flatnonzero(sizes < asked)).size:
        rows = int(asked[short[0]])
        raise InputError(
            f"{source} has {counted(int((sizes >= rows).sum()), 'class')} of {rows:,} distinct "
            f"texts or more, and the setting needs {int((asked >= rows).sum()):,}. "
            f"With {len(needs):,} classes, it supports {math.floor(100 * (sizes / asked).min())}% "
            "of the rows asked for. Lower --known and --novel, or the rows in each part"
        )
