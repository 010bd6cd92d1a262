"""Find each text's n-grams: its spelling and punctuation, which an encoder throws away."""

import re
import zlib
from collections.abc import Callable, Sequence
from itertools import chain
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
# About how many characters are hashed in one go, which bounds the memory used.
_CHARACTERS_AT_ONCE = 1 << 18
_WORD = re.compile(r"\w+|[^\w\s]+")


def _characters(text: str) -> UInt32[np.ndarray, " symbols"]:
    """Return a text's code points, between a start mark (2) and an end mark (3)."""
    return np.frombuffer(f"\2{text}\3".encode("utf-32-le"), "<u4")


def _words(text: str) -> UInt32[np.ndarray, " symbols"]:
    """Return a checksum of each word and each run of punctuation, between the same two marks."""
    checksums = [zlib.crc32(word.encode()) for word in _WORD.findall(text)]
    return np.array([2, *checksums, 3], np.uint32)


def _outline(text: str) -> UInt32[np.ndarray, " symbols"]:
    """Return the characters of a text's outline: the habits that remain when the topic changes.

    `Oh, WOW 42!` becomes `Aa, B 00!`.
    """
    kinds = {}
    for character in set(text):
        if not character.isalnum():
            continue
        if character.isdigit():
            kinds[ord(character)] = "0"
        elif character.isupper():
            kinds[ord(character)] = "A"
        else:
            kinds[ord(character)] = "a"
    outline = re.sub("a+", "a", text.translate(kinds))
    outline = re.sub("AA+", "B", outline)
    return _characters(outline)


class View(NamedTuple):
    """One way of reading a text as a sequence of symbols, whose n-grams are taken."""

    symbols: Callable[[str], UInt32[np.ndarray, " symbols"]]
    longest: int  # the most symbols in an n-gram
    share: float  # of a text's squared length


VIEWS = (
    View(_characters, longest=4, share=0.55),
    View(_words, longest=2, share=0.25),
    View(_outline, longest=6, share=0.2),
)
COLUMNS = len(VIEWS) << HASH_BITS


def ngrams(texts: Shaped[np.ndarray, " texts"]) -> sparse.csr_array:
    """Return a matrix of texts by `COLUMNS`, which is true where a text has an n-gram.

    How often it has one is left out, since that does not help.
    """
    lengths = [len(text) + 2 for text in texts]  # with the start and end marks
    chunk_of_text = np.cumsum(lengths) // _CHARACTERS_AT_ONCE
    chunk_starts = np.flatnonzero(np.diff(chunk_of_text)) + 1
    blocks = []
    with progress.bar("finding n-grams", len(texts), "text") as bar:
        for chunk in np.split(texts, chunk_starts):
            blocks.append(_matrix([plain(text) for text in chunk]))
            bar.update(len(chunk))
    return sparse.vstack(blocks, format="csr")


def _matrix(texts: Sequence[str]) -> sparse.csr_array:
    """Return the rows of `ngrams` for one chunk of texts."""
    if not texts:
        return sparse.csr_array((0, COLUMNS), dtype=bool)
    keys = _distinct_keys(texts)
    first_key_of_row = np.arange(len(texts) + 1, dtype=np.uint64) << 32
    row_starts = np.searchsorted(keys, first_key_of_row).astype(np.int32)
    columns = keys.astype(np.int32)  # the low half
    values = np.ones(len(keys), bool)
    return sparse.csr_array((values, columns, row_starts), shape=(len(texts), COLUMNS))


def _distinct_keys(texts: Sequence[str]) -> UInt64[np.ndarray, " keys"]:
    """Return the keys of the n-grams of all views, sorted and each once."""
    keys_by_view = (_keys(texts, view) for view in range(len(VIEWS)))
    keys = np.concatenate(list(chain.from_iterable(keys_by_view)))
    keys.sort()
    differs_from_previous = np.r_[True, keys[1:] != keys[:-1]]
    return keys[differs_from_previous]


def _keys(texts: Sequence[str], view: int) -> list[UInt64[np.ndarray, " occurrences"]]:
    """Return a key for every occurrence of an n-gram in one view, in an array for each length.

    A key has the text's row in its high half, and the n-gram's column in its low half.
    """
    symbols_by_text = [VIEWS[view].symbols(text) for text in texts]
    lengths = [len(symbols) for symbols in symbols_by_text]
    row_bits = np.repeat(np.arange(len(texts), dtype=np.uint64) << 32, lengths)
    view_bits = view << HASH_BITS
    symbols = np.concatenate(symbols_by_text).astype(np.uint64) + 1
    hashes = np.zeros(len(symbols), np.uint64)
    keys_by_length = []
    # Each round extends the n-gram that starts at each symbol by the symbol `offset` further on.
    for offset in range(min(VIEWS[view].longest, len(symbols))):
        count = len(symbols) - offset
        hashes = (hashes[:count] + symbols[offset:]) * _MIXER
        hashes ^= hashes >> 29
        keys = row_bits[:count] | view_bits | (hashes >> (64 - HASH_BITS))
        within_one_text = row_bits[:count] == row_bits[offset:]
        keys_by_length.append(keys[within_one_text])
    return keys_by_length
