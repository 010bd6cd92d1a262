"""Mending typos: an unknown word becomes the commonest word of the vocabulary one edit away."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz import process
from rapidfuzz.distance import OSA

from jnovelty.core.inputs import folded

# Whole words of Latin, Greek or Cyrillic letters. In other scripts one sign can be a word.
_WORD = re.compile(r"(?<![\w\u0300-\u036f])[a-zA-ZÀ-ÖØ-öø-ɏΆ-ԯ]{3,30}+(?![\w\u0300-\u036f])")
_SHORTEST = 4  # a shorter word is one edit from too many
# An export holds the vocabulary, and a word of fewer texts may well be someone's name.
_FEWEST_TEXTS = 3
# Phones and word processors put these in for the plain marks, and they are other tokens.
_PLAIN_MARKS = str.maketrans(
    {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u2026": "..."}
    | dict.fromkeys("\u2013\u2014", "-")
)


@dataclass(frozen=True)
class Spelling:
    words: tuple[str, ...]  # in lower case, the commonest first

    @cached_property
    def _ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words)}

    @cached_property
    def _by_ends(self) -> dict[tuple[str, str, int], list[str]]:
        """One edit leaves the first letter or the last alone, so few words need comparing."""
        found = defaultdict(list)
        for word in self.words:
            found[word[0], "", len(word)].append(word)
            found["", word[-1], len(word)].append(word)
        return dict(found)

    def mended(self, text: str, is_token: Callable[[str], bool]) -> str:
        def mend(match: re.Match[str]) -> str:
            word = match[0].lower()
            if len(word) < _SHORTEST or word in self._ranks:
                return match[0]
            near = [
                other
                for length in (len(word) - 1, len(word), len(word) + 1)
                for key in ((word[0], "", length), ("", word[-1], length))
                for other in self._by_ends.get(key, ())
            ]
            found = process.extract(word, near, scorer=OSA.distance, score_cutoff=1, limit=None)
            if not found or is_token(match[0]):
                return match[0]
            best = min((other for other, *_ in found), key=self._ranks.__getitem__)
            return best.capitalize() if match[0][0].isupper() else best

        text = text.translate(_PLAIN_MARKS)
        return _WORD.sub(mend, text) if self.words else text


def spelling_of(texts: Iterable[str]) -> Spelling:
    """Return the vocabulary of the words that three or more different texts have.

    Texts that differ only in case, spacing or the shape of their marks count as one.
    """
    occurrences: Counter[str] = Counter()
    words_by_text = {}
    for text in texts:
        words = [word.lower() for word in _WORD.findall(text)]
        occurrences.update(words)
        words_by_text[folded(text.translate(_PLAIN_MARKS))] = set(words)
    text_counts = Counter(word for words in words_by_text.values() for word in words)
    common = [word for word, count in text_counts.items() if count >= _FEWEST_TEXTS]
    return Spelling(tuple(sorted(common, key=lambda word: (-occurrences[word], word))))
