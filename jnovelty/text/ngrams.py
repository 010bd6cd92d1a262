"""Which n-grams each text has: its spelling and punctuation, which an encoder throws away."""

import re
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt32, UInt64
from scipy import sparse

from jnovelty.core.inputs import plain
from jnovelty.runtime import progress

# An n-gram's column is its view's number, then this many bits of its hash. Saved models hold
# these columns, so the views and the hash must never change.
HASH_BITS = 29
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_CHARACTERS_AT_ONCE = 1 << 18
_WORD = re.compile(r"\w+|[^\w\s]+")


def _characters(text: str) -> UInt32[np.ndarray, " symbols"]:
    return np.frombuffer(f"\2{text}\3".encode("utf-32-le"), "<u4")


def _words(text: str) -> UInt32[np.ndarray, " symbols"]:
    return np.array([2, *(zlib.crc32(word.encode()) for word in _WORD.findall(text)), 3], np.uint32)


def _outline(text: str) -> UInt32[np.ndarray, " symbols"]:
    """`Oh, WOW 42!` becomes `Aa, B 00!`: the habits that remain when the topic changes."""
    kinds = {
        ord(c): "0" if c.isdigit() else "A" if c.isupper() else "a"
        for c in set(text)
        if c.isalnum()
    }
    return _characters(re.sub("AA+", "B", re.sub("a+", "a", text.translate(kinds))))


class View(NamedTuple):
    symbols: Callable[[str], UInt32[np.ndarray, " symbols"]]
    longest: int
    share: float  # of a text's squared length


VIEWS = (View(_characters, 4, 0.55), View(_words, 2, 0.25), View(_outline, 6, 0.2))
COLUMNS = len(VIEWS) << HASH_BITS


def ngrams(texts: Shaped[np.ndarray, " texts"]) -> sparse.csr_array:
    """Texts by `COLUMNS`, true where a text has an n-gram. How often does not help."""
    ends = np.cumsum([len(text) + 2 for text in texts]) // _CHARACTERS_AT_ONCE
    blocks = []
    with progress.bar("finding n-grams", len(texts), "text") as bar:
        for chunk in np.split(texts, np.flatnonzero(np.diff(ends)) + 1):
            blocks.append(_block([plain(text) for text in chunk]))
            bar.update(len(chunk))
    return sparse.vstack(blocks, format="csr")


def _block(texts: Sequence[str]) -> sparse.csr_array:
    if not texts:
        return sparse.csr_array((0, COLUMNS), dtype=bool)
    keys = np.sort(np.concatenate([k for view in range(len(VIEWS)) for k in _keys(texts, view)]))
    keys = keys[np.r_[True, keys[1:] != keys[:-1]]]
    starts = np.searchsorted(keys, np.arange(len(texts) + 1, dtype=np.uint64) << 32)
    parts = np.ones(len(keys), bool), keys.astype(np.int32), starts.astype(np.int32)
    return sparse.csr_array(parts, shape=(len(texts), COLUMNS))


def _keys(texts: Sequence[str], view: int) -> list[UInt64[np.ndarray, " found"]]:
    """For each length of n-gram, every occurrence: its text in the high half, its column below."""
    each = [VIEWS[view].symbols(text) for text in texts]
    rows = np.repeat(np.arange(len(each), dtype=np.uint64) << 32, [len(own) for own in each])
    symbols = np.concatenate(each).astype(np.uint64) + 1
    hashes, keys = np.zeros(len(symbols), np.uint64), []
    for extra in range(min(VIEWS[view].longest, len(symbols))):
        count = len(symbols) - extra
        hashes = (hashes[:count] + symbols[extra:]) * _MIXER
        hashes ^= hashes >> 29
        found = rows[:count] | view << HASH_BITS | hashes >> (64 - HASH_BITS)
        keys.append(found[rows[:count] == rows[extra:]])
    return keys
