"""Find each text's n-grams: its spelling and punctuation, which an encoder throws away."""

import re
import zlib
from collections.abc import Callable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped, UInt32, UInt64

from jnovelty.core.inputs import plain
from jnovelty.runtime import progress

if TYPE_CHECKING:
    from scipy import sparse

# An n-gram's column is its view's number, then this many bits of its hash. Saved models hold
# these columns, so the views and the hash must never change.
HASH_BITS = 29
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# About how many characters are hashed in one go, which bounds the memory used.
_CHARACTERS_AT_ONCE = 1 << 18
_WORD = re.compile(r"\w+|[^\w\s]+")


class Symbols(NamedTuple):
    """Some texts as numbers, one text after another, each between two marks."""

    values: UInt32[np.ndarray, " symbols"]
    rows: UInt64[np.ndarray, " symbols"]  # the text of each


def _marked(values: UInt32[np.ndarray, " inner"], lengths: Sequence[int]) -> Symbols:
    """Put a start mark (2) and an end mark (3) around each text's values."""
    sizes = np.add(lengths, 2)
    ends = np.cumsum(sizes)
    is_inner = np.ones(ends[-1], bool)
    is_inner[ends - sizes] = is_inner[ends - 1] = False
    marked = np.full(len(is_inner), 2, np.uint32)
    marked[ends - 1], marked[is_inner] = 3, values
    return Symbols(marked, np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes))


def _characters(texts: Sequence[str]) -> Symbols:
    """Return the texts' code points."""
    return _marked(np.frombuffer("".join(texts).encode("utf-32-le"), "<u4"), [*map(len, texts)])


def _words(texts: Sequence[str]) -> Symbols:
    """Return a checksum of each word and each run of punctuation."""
    words = list(map(_WORD.findall, texts))
    checksums = map(zlib.crc32, map(str.encode, chain.from_iterable(words)))
    return _marked(np.fromiter(checksums, np.uint32), [*map(len, words)])


def _outline(texts: Sequence[str]) -> Symbols:
    """Return the characters of the texts' outlines: the habits that remain when the topic changes.

    `Oh, WOW 42!` becomes `Aa, B 00!`.
    """
    characters, rows = _characters(texts)
    kinds = np.zeros(characters.max() + 1, np.uint32)
    for code in np.flatnonzero(np.bincount(characters)).tolist():
        kinds[code] = ord(_kind_of(chr(code)))
    outline = kinds[characters]
    is_letter = (outline == ord("a")) | (outline == ord("A"))
    is_repeat = is_letter & (outline == np.roll(outline, 1))
    outline[(outline == ord("A")) & np.roll(is_repeat, -1)] = ord("B")
    return Symbols(outline[~is_repeat], rows[~is_repeat])


def _kind_of(character: str) -> str:
    if not character.isalnum():
        return character
    if character.isdigit():
        return "0"
    return "A" if character.isupper() else "a"


class View(NamedTuple):
    """One way of reading a text as a sequence of symbols, whose n-grams are taken."""

    symbols: Callable[[Sequence[str]], Symbols]
    longest: int  # the most symbols in an n-gram
    share: float  # of a text's squared length


VIEWS = (
    View(_characters, longest=4, share=0.55),
    View(_words, longest=2, share=0.25),
    View(_outline, longest=6, share=0.2),
)
COLUMNS = len(VIEWS) << HASH_BITS


def ngrams(texts: Shaped[np.ndarray, " texts"]) -> "sparse.csr_array":
    """Return a matrix of texts by `COLUMNS`, which is true where a text has an n-gram.

    How often it has one is left out, since that does not help.
    """
    from scipy import sparse  # the gate needs only `entries`, and starts quicker without SciPy

    lengths = [len(text) + 2 for text in texts]  # with the start and end marks
    chunk_of_text = np.cumsum(lengths) // _CHARACTERS_AT_ONCE
    chunk_starts = np.flatnonzero(np.diff(chunk_of_text)) + 1
    blocks = []
    with progress.bar("finding n-grams", len(texts), "text") as bar:
        for chunk in np.split(texts, chunk_starts):
            columns, starts = entries(chunk.tolist())
            values = np.ones(len(columns), bool)
            blocks.append(sparse.csr_array((values, columns, starts), (len(chunk), COLUMNS)))
            bar.update(len(chunk))
    return sparse.vstack(blocks, format="csr")


def entries(texts: Sequence[str]) -> tuple[Int[np.ndarray, " ngrams"], Int[np.ndarray, " starts"]]:
    """Return the columns of each text's n-grams in turn, and where each text's start and end."""
    keys = _distinct_keys(list(map(plain, texts))) if texts else np.empty(0, np.uint64)
    first_key_of_row = np.arange(len(texts) + 1, dtype=np.uint64) << 32
    starts = np.searchsorted(keys, first_key_of_row).astype(np.int32)
    return keys.astype(np.int32), starts  # a column is the low half of its key


def _distinct_keys(texts: Sequence[str]) -> UInt64[np.ndarray, " keys"]:
    """Return the keys of the n-grams of all views, sorted and each once."""
    keys_by_view = (_keys(texts, view) for view in range(len(VIEWS)))
    keys = np.concatenate(list(chain.from_iterable(keys_by_view)))
    keys.sort()
    differs_from_previous = np.append(True, keys[1:] != keys[:-1])
    return keys[differs_from_previous]


def _keys(texts: Sequence[str], view: int) -> list[UInt64[np.ndarray, " occurrences"]]:
    """Return a key for every occurrence of an n-gram in one view, in an array for each length.

    A key has the text's row in its high half, and the n-gram's column in its low half.
    """
    values, rows = VIEWS[view].symbols(texts)
    symbols, row_bits, view_bits = values.astype(np.uint64) + 1, rows << 32, view << HASH_BITS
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
