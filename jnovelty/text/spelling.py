"""Mend typos: an unknown word becomes the commonest word of the vocabulary one edit away."""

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
# The fewest letters of a word that is mended. A shorter one is one edit from too many.
_FEWEST_LETTERS = 4
# The fewest texts that a word of the vocabulary is in. An export holds the vocabulary, and a word
# of fewer texts may well be someone's name.
_FEWEST_TEXTS = 3
# Phones and word processors put these in for the plain marks, and they are other tokens.
_PLAIN_MARKS = str.maketrans(
    {
        "\u2018": "'",
        "\u2019": "'",
        "\u201c": '"',
        "\u201d": '"',
        "\u2026": "...",
        "\u2013": "-",
        "\u2014": "-",
    }
)


@dataclass(frozen=True)
class Spelling:
    """A vocabulary, by which typos are mended."""

    words: tuple[str, ...]  # in lower case, the commonest first

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """Map each word to its place in the vocabulary."""
        return {word: rank for rank, word in enumerate(self.words)}

    @cached_property
    def _words_by_end(self) -> dict[tuple[str, str, int], list[str]]:
        """Index the words by (first letter, "", length), and by ("", last letter, length).

        One edit leaves the first letter or the last alone, so few words need comparing.
        """
        index = defaultdict(list)
        for word in self.words:
            index[word[0], "", len(word)].append(word)
            index["", word[-1], len(word)].append(word)
        return dict(index)

    def mended(self, text: str, is_token: Callable[[str], bool]) -> str:
        """Return a text with plain marks, and with its typos mended.

        A word for which `is_token` is true is taken to be no typo.
        """
        text = text.translate(_PLAIN_MARKS)
        if not self.words:
            return text

        def mend(match: re.Match[str]) -> str:
            written = match[0]
            word = written.lower()
            if len(word) < _FEWEST_LETTERS or word in self._ranks:
                return written
            neighbours = self._one_edit_from(word)
            if not neighbours or is_token(written):
                return written
            commonest = min(neighbours, key=lambda neighbour: self._ranks[neighbour])
            return commonest.capitalize() if written[0].isupper() else commonest

        return _WORD.sub(mend, text)

    def _one_edit_from(self, word: str) -> list[str]:
        """Return the words of the vocabulary that are one edit from this one."""
        candidates: list[str] = []
        for length in (len(word) - 1, len(word), len(word) + 1):
            candidates.extend(self._words_by_end.get((word[0], "", length), ()))
            candidates.extend(self._words_by_end.get(("", word[-1], length), ()))
        matches = process.extract(word, candidates, scorer=OSA.distance, score_cutoff=1, limit=None)
        return [candidate for candidate, _, _ in matches]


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
