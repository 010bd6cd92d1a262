"""Chunks parked in a temporary file, so that passes over a long input take little memory."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")

CHUNK_ROWS = 4096  # the most rows in a chunk
_CHUNK_CHARACTERS = 16_000_000  # a chunk ends once its rows pass this size


def chunked(items: Iterable[T]) -> Iterator[list[T]]:
    """Yield the items in lists of bounded size. Long texts make for fewer rows."""
    chunk = []
    size = 0
    for item in items:
        chunk.append(item)
        size += _size(item)
        if size > _CHUNK_CHARACTERS or len(chunk) == CHUNK_ROWS:
            yield chunk
            chunk = []
            size = 0
    if chunk:
        yield chunk


def _size(value: object) -> int:
    """Estimate the memory that a value takes, in characters."""
    if isinstance(value, str | bytes):
        return len(value) + 50
    if isinstance(value, dict):
        return 100 + sum(map(_size, value.values())) + sum(map(len, value))
    if isinstance(value, list | tuple):
        return 50 + sum(map(_size, value))
    return 50


class Spool(Generic[T]):
    """Chunks in a temporary file, which can be gone through any number of times.

    The file has no name and holds only what this process wrote, so pickle is safe here.
    """

    def __init__(self, chunks: Iterable[T]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = []
        for chunk in chunks:
            self._offsets.append(self._file.tell())
            pickle.dump(chunk, self._file)

    def __iter__(self) -> Iterator[T]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield pickle.load(self._file)
