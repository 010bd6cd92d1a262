"""Finding duplicates: copies, and rows of one class that nearly repeat each other.

A row whose twin stays in the fit looks far more familiar than a new text will, so the threshold
is set with all of them left out.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jnovelty.core import sampling
from jnovelty.core.inputs import Inputs, are_texts
from jnovelty.core.rows import Embeddings, Keys, Reading

# A key for each row, by which near-copies sort together, and which of some rows are near-copies.
_Likeness: TypeAlias = tuple[np.ndarray, Callable[[Any], Bool[np.ndarray, "some some"]]]

# Near-copies lie within such a share of the squared distance to their neighbour of such a rank.
_TEXTS, _VECTORS, _MANY_VECTORS = (0.5, 4), (0.35, 4), (0.02, 64)
_MANY_TEXTS = 0.1  # or their cosine is this close to 1, which finds sets of any size
_SHARED_WORDS = 0.7
_AT_ONCE = 1_024  # rows that are compared with each other, so that the time is linear
_TEMPLATE_SETS, _TEMPLATE_ROWS = 2, 10
_NUMBER = re.compile(r"(?<![a-z])[a-z]*+\d[a-z\d]*")  # also as part of a code, like INC0042
_WORD = re.compile(r"[^\W_]+")


@dataclass(eq=False)
class DuplicatesCache:
    """The near-copies that were last found in each class, so that an unchanged class is spared."""

    by_members: dict[tuple[bytes, bytes], Int[np.ndarray, " members"]] = field(default_factory=dict)


def find(reading: Reading, targets: sampling.Labels, cache: DuplicatesCache | None = None) -> Keys:
    """Return a key for each row that its duplicates share: the least of their `copies`."""
    cache = cache or DuplicatesCache()
    keys, first, copy_of = np.unique(reading.copies, return_index=True, return_inverse=True)
    by_class = np.argsort(targets[first], kind="stable")
    class_starts = np.flatnonzero(np.diff(targets[first][by_class])) + 1
    shared_keys, by_members = keys.copy(), {}
    for members in np.split(by_class, class_starts):
        identity = keys[members].tobytes(), reading.ids[first[members]].tobytes()
        leaders = cache.by_members.get(identity)
        if leaders is None:
            leaders = _in_class(reading.inputs[first[members]])
        by_members[identity] = leaders
        shared_keys[members] = keys[members][leaders]
    cache.by_members = by_members
    return shared_keys[copy_of]


def _in_class(inputs: Inputs) -> Int[np.ndarray, " rows"]:
    """The first of each row's near-copies."""
    rank, alike = (_of_texts if are_texts(inputs) else _of_vectors)(inputs)
    found = np.arange(len(inputs))
    for some in np.array_split(np.argsort(rank, kind="stable"), -(-len(rank) // _AT_ONCE)):
        count, sets = connected_components(sparse.csr_array(alike(some := np.sort(some))))
        # A class that is all one pattern, like "error 4012", will go on being so.
        if count > _TEMPLATE_SETS or len(rank) <= _TEMPLATE_ROWS or len(rank) > _AT_ONCE:
            found[some] = some[np.unique(sets, return_index=True)[1]][sets]
    return found


def _of_texts(texts: Shaped[np.ndarray, " rows"]) -> _Likeness:
    """By words and pairs of words, without numbers. What the whole class has counts for little."""
    vocabulary: dict[Any, int] = {}
    columns, ends = [], [0]
    for text in texts:
        words = _WORD.findall(_NUMBER.sub(" ", text.casefold()))
        terms = dict.fromkeys([*words, *pairwise(words)])
        columns += [vocabulary.setdefault(term, len(vocabulary)) for term in terms]
        ends.append(len(columns))
    counts = np.bincount(np.array(columns, int), minlength=len(vocabulary) + 1)
    shape = len(texts), len(counts)
    bags = sparse.csr_array((np.log((len(texts) + 1) / counts[columns]), columns, ends), shape)
    bags = sparse.diags_array((bags.power(2).sum(axis=1) + 1e-12) ** -0.5) @ bags
    # Each text's rarest term that another has too.
    shared = np.where(counts > 1, 1 / np.maximum(counts + np.linspace(0, 0.5, len(counts)), 1), 0)
    rank = (bags.sign() @ sparse.diags_array(shared)).max(axis=1).toarray()

    def alike(some: Any) -> Bool[np.ndarray, "some some"]:
        distances = 1 - (bags[some] @ bags[some].T).toarray()
        return (distances < _MANY_TEXTS) | _stand_out(distances, *_TEXTS)

    return rank, alike


def _of_vectors(vectors: Embeddings) -> _Likeness:
    centred: Float[np.ndarray, "rows width"] = vectors - vectors.mean(axis=0, dtype=np.float64)

    def alike(some: Any) -> Bool[np.ndarray, "some some"]:
        squares = np.sum((x := centred[some]) ** 2, axis=1)
        distances = squares[:, None] + squares - 2 * x @ x.T
        return _stand_out(distances, *_VECTORS) | _stand_out(distances, *_MANY_VECTORS)

    return centred @ np.random.default_rng(0).standard_normal(centred.shape[1]), alike


def _stand_out(
    distances: Float[np.ndarray, "n n"], share: float, neighbour: int
) -> Bool[np.ndarray, "n n"]:
    """Where a class is crowded, rows come close by chance, and so must come closer to count."""
    rank = min(neighbour, len(distances) // 2)
    usual = np.partition(distances, rank, axis=1)[:, rank]
    return distances < share * np.minimum(usual[:, None], usual)


def much_like(inputs: Inputs, others: Inputs) -> Bool[np.ndarray, " rows"]:
    """The texts that have most of the words of one of the others, and few more, in any class."""
    if not are_texts(inputs):
        return np.zeros(len(inputs), bool)
    from sklearn.feature_extraction.text import CountVectorizer  # takes a second to import

    # The last text keeps the vocabulary from being empty.
    words = CountVectorizer(binary=True, token_pattern=_WORD.pattern)
    bags = words.fit_transform([*inputs, *others, "a"])
    own, sizes, found = bags[: len(inputs)], np.diff(bags.indptr), np.zeros(len(inputs), bool)
    for at in range(len(inputs), len(sizes) - 1):
        shared = own @ bags[at].toarray()[0]
        found |= shared > _SHARED_WORDS * np.maximum(sizes[: len(inputs)], sizes[at])
    return found
