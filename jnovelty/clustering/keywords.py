"""The words that set each group apart, and a name made of them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from icu4py.breakers import WordBreaker
from jaxtyping import Bool

from jnovelty.clustering.base import SMALLEST, Clusters, group_means, group_sizes, sums
from jnovelty.core.inputs import Inputs
from jnovelty.encoders.shifts import FUNCTION_WORDS

KEYWORDS = 5  # the most for a group
_MOST_CHARACTERS = 2_000  # that are read of a text
_LONGEST_WORD = 30  # characters in a keyword
_FAMILIAR_WORDS = 0.25  # a group with a smaller share of them is noise


def _all_words(text: str) -> list[str]:
    """Split a text into lower-case words.

    ICU knows where words end, also in scripts with vowel signs or with no spaces.
    """
    pieces = WordBreaker(text[:_MOST_CHARACTERS].lower(), "und")
    return [piece for piece in pieces if any(map(str.isalnum, piece))]


def _content_words(text: str) -> list[str]:
    """Return the words of a text that could be keywords."""
    return [
        word
        for word in _all_words(text)
        if 1 < len(word) <= _LONGEST_WORD and not FUNCTION_WORDS.fullmatch(word)
    ]


def are_noise(texts: Inputs, clusters: Clusters, known: Inputs) -> Bool[np.ndarray, " groups"]:
    """Mark the groups whose words hardly occur in any other text, such as random letters.

    The texts must be distinct.
    """
    word_sets = [set(_all_words(text)) for text in [*texts, *known]]
    texts_with: Counter[str] = Counter()
    for words in word_sets:
        texts_with.update(words)

    familiar_shares = np.ones(len(texts))
    for row, words in enumerate(word_sets[: len(texts)]):
        if words:
            familiar_shares[row] = np.mean([texts_with[word] > 1 for word in words])
    several = group_sizes(clusters) >= SMALLEST  # else one text came again and again
    return several & (group_means(familiar_shares, clusters) < _FAMILIAR_WORDS)


def keywords(texts: Sequence[str], clusters: Clusters) -> list[list[str]]:
    """Return each group's keywords, the best first. Texts in no group only serve as a contrast."""
    from sklearn.feature_extraction.text import CountVectorizer  # takes a second to import

    counter = CountVectorizer(analyzer=_content_words, binary=True, dtype=np.float32)
    has_word = counter.fit_transform([*texts, "padding"])[:-1]  # it refuses to find no word at all
    vocabulary = counter.get_feature_names_out()
    total_counts = np.asarray(has_word.sum(axis=0)).ravel()
    group_counts = sums(has_word, clusters).tocsr()

    by_group = []
    for group, size in enumerate(group_sizes(clusters)):
        counts = group_counts[[group]].sorted_indices()
        share_inside = counts.data / size
        share_outside = (total_counts[counts.indices] - counts.data + 1) / (len(texts) - size + 1)
        # A word of one text says little, however rare it is.
        weights = np.where(counts.data > 1, 1, 0.1)
        scores = share_inside * np.log(share_inside / share_outside) * weights
        best = np.argsort(-scores, kind="stable")[: 3 * KEYWORDS]
        best = best[scores[best] > 0]
        words = vocabulary[counts.indices[best]].tolist()
        by_group.append(_without_variants(words)[:KEYWORDS])
    return by_group


def _without_variants(words: Sequence[str]) -> list[str]:
    """Drop the words that only add an ending to an earlier one, or lack one."""
    kept: list[str] = []
    for word in words:
        if not any(_differ_by_ending(word, earlier) for earlier in kept):
            kept.append(word)
    return kept


def _differ_by_ending(word: str, other: str) -> bool:
    shorter, longer = sorted([word, other], key=len)
    return len(shorter) > 3 and longer.startswith(shorter)


def names(
    keywords: Sequence[Sequence[str]], typical: Sequence[Sequence[str]], taken: Sequence[str]
) -> list[str]:
    """Suggest a name for each group, from its keywords and its `typical` texts.

    All differ, and none is `taken`: accepting a suggestion must not merge two classes.
    """
    used = {name.strip().lower() for name in taken}
    suggestions = []
    for group, words in enumerate(keywords):
        name = _unused_name(words, typical[group], used) if words else None
        if name is None:
            name = f"group_{group}"
        while name in used:
            name += "_new"
        used.add(name)
        suggestions.append(name)
    return suggestions


def _unused_name(words: Sequence[str], typical: Sequence[str], used: set[str]) -> str | None:
    """Join the first two, three or four keywords: as few as give a new name."""
    for count in (2, 3, 4):
        name = "_".join(_in_reading_order(words[:count], typical))
        if name not in used:
            return name
    return None


def _in_reading_order(words: Sequence[str], typical: Sequence[str]) -> Sequence[str]:
    """Order the words as in the first typical text that has them all, if there is one."""
    for text in typical:
        text_words = _content_words(text)
        if set(words) <= set(text_words):
            return sorted(words, key=text_words.index)
    return words
