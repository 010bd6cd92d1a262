"""The runs of four characters in a text and in its subject, and their part of `kernel`'s outputs.

It needs only NumPy, so that an export scores them just as its model does. The richer n-grams of
the `authorship` preset are in `ngrams`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeAlias
from unicodedata import normalize

import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty.core.inputs import BETWEEN_COLUMNS

Texts: TypeAlias = Sequence[str] | Shaped[np.ndarray, " texts"]

# Saved models and exports hold hashes, so the next four and `_WORD` must never change.
_LENGTH = 4  # characters in an n-gram. Adding those of 3 and 5 triples the cost, and gains nothing
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_HASH_BITS = 30
SUBJECT = 1 << _HASH_BITS  # added to the hash of an n-gram of the subject
_WORD = re.compile(r"\w+")
_CHARACTERS_AT_ONCE = 1 << 16  # about how many are hashed in one go, which bounds the memory used
_ARRAY_PREFIX = "ngram_"


class Counts(NamedTuple):
    """How often texts have n-grams. There is an entry for each pair, in the order of the texts."""

    rows: Int[np.ndarray, " entries"]
    hashes: Int[np.ndarray, " entries"]
    counts: Int[np.ndarray, " entries"]


class Bags(NamedTuple):
    """The TF-IDF of texts. There is an entry for each pair, in the order of the texts."""

    rows: Int[np.ndarray, " entries"]
    places: Int[np.ndarray, " entries"]  # in the vocabulary
    values: Float[np.ndarray, " entries"]


class Vocabulary(NamedTuple):
    """The n-grams that have weights. There is at least one."""

    hashes: Int[np.ndarray, " ngrams"]  # ascending, so the subject's come last
    idf: Float[np.ndarray, " ngrams+1"]  # the last entry is for every other n-gram

    def bags(self, found: Counts) -> Bags:
        """Weigh the counts, so that each text and each subject has the length 1.

        Other n-grams count in that length and are then left out, so an unfamiliar text is short.
        """
        places = np.searchsorted(self.hashes, found.hashes)
        is_known = self.hashes.take(places, mode="clip") == found.hashes
        idf = self.idf[np.where(is_known, places, -1)]
        values = (1 + np.log(found.counts, dtype=np.float32)) * idf
        fields = 2 * found.rows + (found.hashes >= SUBJECT)
        values /= np.sqrt(np.bincount(fields, values**2))[fields]
        return Bags(found.rows[is_known], places[is_known], values[is_known])


class NgramWeights(NamedTuple):
    """What each n-gram adds to each class's output."""

    vocabulary: Vocabulary
    weights: Float[np.ndarray, "ngrams classes"]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self | None:
        """Undo `to_arrays`. Other arrays are ignored, and with only those the result is None."""
        if f"{_ARRAY_PREFIX}hashes" not in arrays:
            return None
        names = ("hashes", "idf", "weights")
        hashes, idf, weights = (np.asarray(arrays[_ARRAY_PREFIX + name]) for name in names)
        return cls(Vocabulary(hashes, idf), weights)

    def to_arrays(self) -> dict[str, Any]:
        """Return its arrays by name, for a detector's state or an export's file."""
        arrays = self.vocabulary._asdict() | {"weights": self.weights}
        return {_ARRAY_PREFIX + name: array for name, array in arrays.items()}

    def outputs(self, texts: Texts) -> Float[np.ndarray, "texts classes"]:
        """Return the n-grams' part of each class's output, for prepared texts."""
        outputs = np.empty((len(texts), self.weights.shape[1]), np.float32)
        with_subjects = bool(self.vocabulary.hashes[-1] >= SUBJECT)
        for first, chunk in _chunks(texts):
            bags = self.vocabulary.bags(_count_chunk(chunk, with_subjects))
            starts = np.searchsorted(bags.rows, np.arange(len(chunk) + 1)).tolist()
            for row in range(len(chunk)):
                entries = slice(starts[row], starts[row + 1])
                weights = self.weights.take(bags.places[entries], axis=0)
                outputs[first + row] = bags.values[entries] @ weights
        return outputs


def count(texts: Texts, with_subjects: bool) -> Counts:
    """Count the n-grams of one text or more, and `with_subjects` those of their subjects too.

    A text's subject is its first column. A text of one column is its own subject.
    """
    chunks = []
    for first, chunk in _chunks(texts):
        found = _count_chunk(chunk, with_subjects)
        chunks.append(found._replace(rows=found.rows + first))
    return Counts(*map(np.concatenate, zip(*chunks, strict=True)))


def _chunks(texts: Texts) -> Iterator[tuple[int, Texts]]:
    """Cut the texts into runs of a bounded length, and yield each after its first row's number."""
    first, characters = 0, 0
    for stop, text in enumerate(texts, start=1):
        characters += len(text) + 1
        if characters >= _CHARACTERS_AT_ONCE or stop == len(texts):
            yield first, texts[first:stop]
            first, characters = stop, 0


def _count_chunk(texts: Texts, with_subjects: bool) -> Counts:
    keys = _keys(texts)
    if with_subjects:
        subjects = [text.partition(BETWEEN_COLUMNS)[0] for text in texts]
        keys = np.concatenate([keys, _keys(subjects) + SUBJECT])
    keys, counts = np.unique(keys, return_counts=True)
    return Counts((keys >> 32).astype(np.int32), keys.astype(np.int32), counts.astype(np.int32))


def _keys(texts: Texts) -> Int[np.ndarray, " occurrences"]:
    """Return a key for each occurrence of an n-gram: its text's row, and in the low half its hash.

    A text is read as its words in lower case, with one space around each.
    """
    lines = [f" {' '.join(_WORD.findall(normalize('NFC', text).lower()))} " for text in texts]
    characters = np.frombuffer("".join(lines).encode("utf-32-le"), "<u4")
    rows = np.repeat(np.arange(len(lines), dtype=np.int64), [len(line) for line in lines])
    starts = max(len(characters) - _LENGTH + 1, 0)
    hashes = np.zeros(starts, np.uint64)
    for offset in range(_LENGTH):
        hashes += characters[offset : offset + starts]
        hashes *= _MIXER
    keys = (rows[:starts] << 32) | (hashes >> (64 - _HASH_BITS)).astype(np.int64)
    return keys[rows[:starts] == rows[_LENGTH - 1 :]]
