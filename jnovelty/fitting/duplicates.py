"""Finding duplicates: copies, and rows of one class that nearly repeat each other.

A row whose twin stays in the fit looks far more familiar than a new text will, so the threshold
is set with all of them left out.
"""

import math
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jnovelty.core import sampling
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.core.rows import Embeddings, Keys, Reading, Rows

_Pairs: TypeAlias = Bool[np.ndarray, "chunk chunk"]
# The keys that `find` gave to the distinct rows of each class, by those rows' copies and ids.
Found: TypeAlias = Mapping[tuple[bytes, bytes], Keys]


class _Nearness(NamedTuple):
    """Near-copies lie within a `share` of the squared distance to their neighbour of a `rank`."""

    share: float
    rank: int


_NEAR_TEXTS = _Nearness(share=0.5, rank=4)
_NEAR_VECTORS = _Nearness(share=0.35, rank=4)
_MANY_NEAR_VECTORS = _Nearness(share=0.02, rank=64)  # finds larger sets
_ALWAYS_NEAR = 0.1  # texts whose cosine is this close to 1 are near, which finds sets of any size
_SHARED_WORDS = 0.7  # two texts are much alike if they share more than this of the longer's words
_AT_ONCE = 1_024  # rows that are compared with each other, so that the time is linear
_TEMPLATE_SETS = 2  # a class that is all one pattern has at most so many sets of near-copies
_TEMPLATE_ROWS = 10  # and more rows than this
_NUMBER = re.compile(r"(?<![a-z])[a-z]*+\d[a-z\d]*")  # also as part of a code, like INC0042
_WORD = re.compile(r"[^\W_]+")


def find(reading: Reading, targets: sampling.Labels, earlier: Found | None = None) -> Keys:
    """Return a key for each row that its duplicates share: the least of their `copies`.

    A class that has the same rows as it had `earlier` is not searched again.
    """
    distinct, copy_of = np.unique(reading.copies, return_inverse=True)
    shared_keys = distinct.copy()
    for members in _distinct_by_class(reading, targets):
        keys = (earlier or {}).get(_identity(reading, members))
        if keys is None:
            keys = reading.copies[members][_leaders(reading.inputs[members])]
        shared_keys[copy_of[members]] = keys
    return shared_keys[copy_of]


def found_in(rows: Rows, targets: sampling.Labels) -> Found:
    """Return what `find` gave for these rows, for a later search to reuse.

    Copies in two classes are searched with the first of them. The rows may have been reordered
    since, so such classes are left out.
    """
    unsure = set(targets[sampling.disputed(targets, rows.copies)].tolist())
    return {
        _identity(rows, members): rows.duplicates[members]
        for members in _distinct_by_class(rows, targets)
        if targets[members[0]] not in unsure
    }


def _distinct_by_class(
    reading: Reading, targets: sampling.Labels
) -> list[Int[np.ndarray, " members"]]:
    """Return the first of any copies, class by class, in the order of their `copies`."""
    _, first = np.unique(reading.copies, return_index=True)
    by_class = first[np.argsort(targets[first], kind="stable")]
    return np.split(by_class, np.flatnonzero(np.diff(targets[by_class])) + 1)


def _identity(reading: Reading, members: Int[np.ndarray, " members"]) -> tuple[bytes, bytes]:
    return reading.copies[members].tobytes(), reading.ids[members].tobytes()


def much_like(inputs: Inputs, others: Inputs) -> Bool[np.ndarray, " rows"]:
    """Tell which texts have most of the words of one of the others, and few more, in any class."""
    alike = np.zeros(len(inputs), bool)
    if not are_texts(inputs):
        return alike
    from sklearn.feature_extraction.text import CountVectorizer  # takes a second to import

    vectorizer = CountVectorizer(binary=True, token_pattern=_WORD.pattern)
    # The last text keeps the vocabulary from being empty.
    bags = vectorizer.fit_transform([*inputs, *others, "a"])
    word_counts = np.diff(bags.indptr)
    input_bags = bags[: len(inputs)]
    for other in range(len(inputs), len(inputs) + len(others)):
        shared = input_bags @ bags[other].toarray()[0]
        longer = np.maximum(word_counts[: len(inputs)], word_counts[other])
        alike |= shared > _SHARED_WORDS * longer
    return alike


def _leaders(inputs: Inputs) -> Int[np.ndarray, " rows"]:
    """Return the first of each row's near-copies, among the distinct rows of one class."""
    rows = _Texts(inputs) if are_texts(inputs) else _Vectors(inputs)
    order = np.argsort(rows.sort_keys(), kind="stable")
    leaders = np.arange(len(inputs))
    for unsorted in np.array_split(order, math.ceil(len(inputs) / _AT_ONCE)):
        chunk = np.sort(unsorted)
        set_count, sets = connected_components(sparse.csr_array(rows.near_copies(chunk)))
        # A class that is all one pattern, like "error 4012", will go on being so.
        is_template = set_count <= _TEMPLATE_SETS and _TEMPLATE_ROWS < len(inputs) <= _AT_ONCE
        if not is_template:
            _, first_of_set = np.unique(sets, return_index=True)
            leaders[chunk] = chunk[first_of_set][sets]
    return leaders


class _Texts:
    """The texts of a class, compared by their words and pairs of words, without numbers.

    What the whole class has counts for little.
    """

    def __init__(self, texts: Shaped[np.ndarray, " rows"]) -> None:
        vocabulary: dict[str | tuple[str, str], int] = {}
        columns = []
        row_starts = [0]
        for text in texts:
            words = _WORD.findall(_NUMBER.sub(" ", text.casefold()))
            terms = dict.fromkeys([*words, *pairwise(words)])
            columns += [vocabulary.setdefault(term, len(vocabulary)) for term in terms]
            row_starts.append(len(columns))
        # The texts that have each term. A spare column keeps the table from being empty.
        self._counts = np.bincount(np.array(columns, int), minlength=len(vocabulary) + 1)
        idf = np.log((len(texts) + 1) / self._counts[columns])
        bags = sparse.csr_array((idf, columns, row_starts), (len(texts), len(self._counts)))
        inverse_lengths = (bags.power(2).sum(axis=1) + 1e-12) ** -0.5
        self._bags = sparse.diags_array(inverse_lengths) @ bags

    def sort_keys(self) -> Float[np.ndarray, " rows"]:
        """Return keys by which near-copies sort together: each text's rarest shared term."""
        tie_breaks = np.linspace(0, 0.5, len(self._counts))
        rarity = np.where(self._counts > 1, 1 / np.maximum(self._counts + tie_breaks, 1), 0)
        return (self._bags.sign() @ sparse.diags_array(rarity)).max(axis=1).toarray()

    def near_copies(self, chunk: Int[np.ndarray, " chunk"]) -> _Pairs:
        """Tell which pairs of these rows are near-copies."""
        bags = self._bags[chunk]
        distances = 1 - (bags @ bags.T).toarray()
        return (distances < _ALWAYS_NEAR) | _unusually_near(distances, _NEAR_TEXTS)


class _Vectors:
    """The vectors of a class, compared by their squared distances."""

    def __init__(self, vectors: Embeddings) -> None:
        self._centred = vectors - vectors.mean(axis=0, dtype=np.float64)

    def sort_keys(self) -> Float[np.ndarray, " rows"]:
        """Return keys by which near-copies sort together: a fixed random projection."""
        direction = np.random.default_rng(0).standard_normal(self._centred.shape[1])
        return self._centred @ direction

    def near_copies(self, chunk: Int[np.ndarray, " chunk"]) -> _Pairs:
        """Tell which pairs of these rows are near-copies."""
        vectors = self._centred[chunk]
        squares = np.sum(vectors**2, axis=1)
        distances = squares[:, None] + squares - 2 * vectors @ vectors.T
        in_small_sets = _unusually_near(distances, _NEAR_VECTORS)
        return in_small_sets | _unusually_near(distances, _MANY_NEAR_VECTORS)


def _unusually_near(distances: Float[np.ndarray, "chunk chunk"], nearness: _Nearness) -> _Pairs:
    """Tell which pairs are much nearer than both rows are to their other neighbours.

    Where a class is crowded, rows come close by chance, and so must come closer to count.
    """
    rank = min(nearness.rank, len(distances) // 2)
    usual = np.partition(distances, rank, axis=1)[:, rank]
    return distances < nearness.share * np.minimum(usual[:, None], usual)
