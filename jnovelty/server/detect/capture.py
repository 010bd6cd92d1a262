"""A bounded random sample of the traffic, in a table that the other commands read."""

import random
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from jnovelty.core.errors import InputError
from jnovelty.tables import reading, writing
from jnovelty.tables.source import Source

SIZE = 5_000  # as many as `adapt` keeps
MOST_CHARACTERS = 20_000
# Up to this many texts all have the same chance. After that old ones fade, or a week's drift
# would be lost in a year's traffic.
HORIZON = 100_000
_COLUMNS = {"text": "string", "received": "string", "number": "int64"}


def _row(text: str, received: str, number: int) -> dict[str, Any]:
    """Its number in the traffic tells a restart how many texts the sample stands for."""
    return {"text": text[:MOST_CHARACTERS], "received": received, "number": number}


class Capture:
    """It goes on from the file's sample. Once the file is moved or emptied, it starts a new one."""

    def __init__(self, path: Path) -> None:
        writing.check_output(path)
        self._path, self._random, self._lock = path, random.Random(), threading.Lock()
        self._owner = FileLock(path.with_name(f".{path.name}.lock"), thread_local=False)
        try:
            self._owner.acquire(blocking=False)
        except Timeout:
            raise InputError(f"another server captures to {path}. Give each its own file") from None
        self._rows, self._unsaved, self._saved = self._earlier(), 0, 0
        self._seen = max((row["number"] for row in self._rows), default=0)
        self._write(self._rows)

    @property
    def _is_gone(self) -> bool:
        return not (self._path.exists() and self._path.stat().st_size)

    def _earlier(self) -> list[dict[str, Any]]:
        if self._is_gone:
            return []
        table = reading.read_table(Source(str(self._path)))
        if table.rows > SIZE or set(table.columns) not in (set(), set(_COLUMNS)):
            raise InputError(f"{self._path} holds other data than a capture. Choose another file")
        columns = (reading.column_of(table, name, "") for name in _COLUMNS) if table.rows else ()
        return [
            _row(text, at, int(n) if n.isdecimal() else 0)
            for text, at, n in zip(*columns, strict=True)
        ]

    def add(self, texts: Iterable[str]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._lock:
            for text in texts:
                self._seen += 1
                full = len(self._rows) == SIZE
                at = self._random.randrange(min(self._seen, HORIZON)) if full else len(self._rows)
                if at < SIZE:
                    self._rows[at : at + 1] = [_row(text, now, self._seen)]
                    self._unsaved += 1

    def save(self) -> None:
        with self._lock:
            if gone := self._is_gone and (self._saved or not self._path.exists()):
                unsaved_rows = (row for row in self._rows if row["number"] > self._saved)
                self._rows = [row | {"number": at} for at, row in enumerate(unsaved_rows, 1)]
                self._seen, self._saved = len(self._rows), 0
            rows, unsaved = list(self._rows), self._unsaved
        if gone or unsaved:
            self._write(rows)
            with self._lock:
                self._unsaved -= unsaved

    def _write(self, rows: list[dict[str, Any]]) -> None:
        if not self._path.exists():
            self._path.touch(0o600)  # each later file takes this one's permissions
        writing.write_table(self._path, dict(_COLUMNS), rows)
        self._saved = max((row["number"] for row in rows), default=0)
