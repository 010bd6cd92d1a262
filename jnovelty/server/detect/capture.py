"""A bounded random sample of the traffic, in a table that the other commands read."""

import random
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from jnovelty.core.errors import InputError
from jnovelty.tables import reading, writing
from jnovelty.tables.source import Source

SIZE = 5_000  # as many as `adapt` keeps
MOST_CHARACTERS = 20_000
# Up to this many texts all have the same chance. After that old ones fade, or a week's drift
# would be lost in a year's traffic.
HORIZON = 100_000
_COLUMNS = {"text": "string", "received": "string"}


class Capture:
    """It goes on from the file's sample. Once the file is moved away, it starts a new one."""

    def __init__(self, path: Path) -> None:
        writing.check_output(path)
        self._path, self._random, self._lock = path, random.Random(), threading.Lock()
        self._owner = FileLock(path.with_name(f".{path.name}.lock"), thread_local=False)
        try:
            self._owner.acquire(blocking=False)
        except Timeout:
            raise InputError(f"another server captures to {path}. Give each its own file") from None
        self._rows: list[dict[str, str]] = self._earlier()
        self._seen, self._unsaved = len(self._rows), 0
        self._write(self._rows)

    def _earlier(self) -> list[dict[str, str]]:
        if not (self._path.exists() and self._path.stat().st_size):
            return []
        table = reading.read_table(Source(str(self._path)))
        if table.rows > SIZE or set(table.columns) not in (set(), set(_COLUMNS)):
            raise InputError(f"{self._path} holds other data than a capture. Choose another file")
        columns = (reading.column_of(table, name, "") for name in _COLUMNS) if table.rows else ()
        return [dict(zip(_COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]

    def add(self, texts: Iterable[str]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        with self._lock:
            for text in texts:
                self._seen = min(self._seen + 1, HORIZON)
                full = len(self._rows) == SIZE
                at = self._random.randrange(self._seen) if full else len(self._rows)
                if at < SIZE:
                    self._rows[at : at + 1] = [{"text": text[:MOST_CHARACTERS], "received": now}]
                    self._unsaved += 1

    def save(self) -> None:
        with self._lock:
            if gone := not self._path.exists():
                self._rows = [row for row in self._rows if id(row) not in self._saved]
                self._seen = len(self._rows)
            rows, unsaved = list(self._rows), self._unsaved
        if gone or unsaved:
            self._write(rows)
            with self._lock:
                self._unsaved -= unsaved

    def _write(self, rows: list[dict[str, str]]) -> None:
        if not self._path.exists():
            self._path.touch(0o600)  # each later file takes this one's permissions
        writing.write_table(self._path, dict(_COLUMNS), rows)
        self._saved = {id(row): row for row in rows}
