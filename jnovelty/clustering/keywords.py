"""The words that set each group apart, and a name made of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from icu4py.breakers import WordBreaker
from jaxtyping import Bool

from jnovelty.clustering.base import SMALLEST, Clusters, group_means, sums
from jnovelty.core.inputs import Inputs
from jnovelty.encoders.shifts import FUNCTION_WORDS

KEYWORDS = 5
_MOST_CHARACTERS = 2_000
_LONGEST_WORD = 30
_FAMILIAR_WORDS = 0.25  # a group with a smaller share of them is noise


def _all_words(text: str) -> list[str]:
    """ICU knows where words end, also in scripts with vowel signs or with no spaces."""
    pieces = WordBreaker(text[:_MOST_CHARACTERS].lower(), "und")
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _words(text: str) -> list[str]:
    return [
        word
        for word in _all_words(text)
        if 1 < len(word) <= _LONGEST_WORD and not FUNCTION_WORDS.fullmatch(word)
    ]


def are_noise(texts: Inputs, clusters: Clusters, known: Inputs) -> Bool[np.ndarray, " groups"]:
    """Groups whose words hardly occur in any other of these distinct texts, as random letters."""
    words = [set(_all_words(text)) for text in [*texts, *known]]
    texts_with = Counter(word for own in words for word in own)
    shares = [np.mean([texts_with[word] > 1 for word in own] or 1) for own in words[: len(texts)]]
    several = np.bincount(clusters[clusters >= 0]) >= SMALLEST  # else one text came again and again
    return several & (group_means(np.array(shares), clusters) < _FAMILIAR_WORDS)


def keywords(texts: Sequence[str], clusters: Clusters) -> list[list[str]]:
    """For each group, the best first. Texts in no group only serve as a contrast."""
    from sklearn.feature_extraction.text import CountVectorizer  # takes a second to import

    counter = CountVectorizer(analyzer=_words, binary=True, dtype=np.float32)
    has = counter.fit_transform([*texts, "padding"])[:-1]  # it refuses to find no word at all
    words, everywhere = counter.get_feature_names_out(), np.asarray(has.sum(axis=0)).ravel()
    counts, found = sums(has, clusters).tocsr(), []
    for group, size in enumerate(np.bincount(clusters[clusters >= 0])):
        row = counts[[group]].sorted_indices()
        inside = row.data / size
        outside = (everywhere[row.indices] - row.data + 1) / (len(texts) - size + 1)
        # A word of one text says little, however rare it is.
        scores = inside * np.log(inside / outside) * np.where(row.data > 1, 1, 0.1)
        best = np.argsort(-scores, kind="stable")[: 3 * KEYWORDS]
        found.append(_unlike(words[row.indices[best[scores[best] > 0]]].tolist())[:KEYWORDS])
    return found


def _unlike(words: Sequence[str]) -> list[str]:
    """Without those that only add an ending to an earlier one, or lack one."""
    kept: list[str] = []
    for word in words:
        pairs = (sorted([word, other], key=len) for other in kept)
        if not any(len(short) > 3 and long.startswith(short) for short, long in pairs):
            kept.append(word)
    return kept


def _in_reading_order(words: Sequence[str], typical: Sequence[str]) -> Sequence[str]:
    having = (found for found in map(_words, typical) if set(words) <= set(found))
    return sorted(words, key=next(having, words).index)


def names(
    keywords: Sequence[Sequence[str]], typical: Sequence[Sequence[str]], taken: Sequence[str]
) -> list[str]:
    """All different, and none `taken`: accepting a suggestion must not merge two classes."""
    used, found = {name.strip().lower() for name in taken}, []
    for group, words in enumerate(keywords):
        options = [
            "_".join(_in_reading_order(words[:count], typical[group]))
            for count in (2, 3, 4)
            if words
        ]
        name = next((name for name in options if name not in used), f"group_{group}")
        while name in used:
            name += "_new"
        used.add(name)
        found.append(name)
    return found
