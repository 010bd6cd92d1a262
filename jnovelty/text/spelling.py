"""Mend typos: an unknown word becomes the commonest word of the vocabulary one edit away.

Names, real words and code stay as they are written.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from itertools import chain

from rapidfuzz.distance import OSA

from jnovelty.core.inputs import folded

# Latin, Greek and Cyrillic letters. In other scripts one sign can be a word.
_LETTER = "[a-zA-ZÀ-ÖØ-öø-ɏΆ-ԯ]"
_WORD = re.compile(rf"(?<![\w\u0300-\u036f]){_LETTER}{{3,30}}+(?![\w\u0300-\u036f])")
# A word with only spaces and punctuation around it, unlike one in a path, an address or code.
# It has four letters or more, since a shorter one is one edit from too many.
_PROSE_WORD = re.compile(
    rf"""(?<!\S)(?P<opening>["(«¿¡]?)(?P<word>{_LETTER}{{4,30}}+)(?=[.,;:!?")»]*+(?!\S))"""
)
# A letter that comes again at once.
_REPEATS = re.compile(r"(.)(?=\1)")
# Regular English endings that differ in one letter. No word list has all the forms with them.
_ENDINGS = {"ed", "er", "es"}
# Words that are too short for the vocabulary, and make compounds such as checkin.
_PARTICLES = {"in", "on", "up"}
# The next five bound which edits pass for typos. They were chosen on the training and validation
# splits of the sets in benchmarks/typos.py.
# The most letters of a word that is too short for a dropped letter to mark a typo, as util is.
_SHORTEST_LETTERS = 4
# The most letters of a word in which a new letter may well make a name.
_SHORT_LETTERS = 5
# The most letters of a term that is a word with a letter before it, as vtable is.
_PREFIXED_LETTERS = 6
# The most words that are so common in a vocabulary that even a short neighbour is a typo.
_COMMON_WORDS = 200
# The largest share of a small vocabulary that counts as so common.
_COMMON_SHARE = 0.25
# The number of the vocabulary's commonest words that tell whether it is English.
_SAMPLED_WORDS = 100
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
    def _words_by_stub(self) -> dict[str, list[str]]:
        """Index the words by their `_stubs`. Two words that are one edit apart share one."""
        index = defaultdict(list)
        for word in self.words:
            for stub in _stubs(word):
                index[stub].append(word)
        return dict(index)

    @cached_property
    def _is_english(self) -> bool:
        """Whether most of the vocabulary's commonest words are in the English word list."""
        sample = self.words[:_SAMPLED_WORDS]
        return 2 * len(_english_words().intersection(sample)) > len(sample)

    def mended(self, texts: Iterable[str], is_token: Callable[[str], bool]) -> list[str]:
        """Return the texts with plain marks, and with their typos mended.

        A word for which `is_token` is true is taken to be no typo.
        """
        texts = [text if text.isascii() else text.translate(_PLAIN_MARKS) for text in texts]
        if not self.words:
            return texts
        # Each different piece between spaces is looked at once, however many texts have it.
        pieces = set(chain.from_iterable(map(str.split, texts))).difference(self._ranks)
        matches = filter(None, map(_PROSE_WORD.match, pieces))
        typos = {match.string for match in matches if self._may_be_typo(match["word"], is_token)}
        if not typos:
            return texts

        def mend(match: re.Match[str]) -> str:
            word = None if _is_name(match) else self._meant(match["word"], is_token)
            return match["opening"] + word if word else match[0]

        return [
            text if typos.isdisjoint(text.split()) else _PROSE_WORD.sub(mend, text)
            for text in texts
        ]

    def _may_be_typo(self, written: str, is_token: Callable[[str], bool]) -> bool:
        """Judge a word by itself. Only its place can tell whether a capital is a name's."""
        if written.islower():
            return self._meant(written, is_token) is not None
        word = written.lower()
        return written.istitle() and word not in self._ranks and bool(self._one_edit_from(word))

    def _meant(self, written: str, is_token: Callable[[str], bool]) -> str | None:
        """Return the word that a typo stands for, in its case, or None if it is no typo."""
        word = written.lower()
        if word in self._ranks:
            return None
        neighbours = self._one_edit_from(word)
        if not neighbours or is_token(written) or self._is_real_word(word):
            return None
        commonest = min(neighbours, key=self._ranks.__getitem__)
        if not self._is_likely_typo(written, commonest):
            return None
        return commonest if written.islower() else commonest.capitalize()

    def _is_real_word(self, word: str) -> bool:
        """Tell whether a word is English, a known word's plural or singular, or a compound."""
        english = _english_words()
        if word in english or f"{word}s" in self._ranks:
            return True
        singular = word.removesuffix("s")
        # With two, as in "carss", the second is a typo.
        if not singular.endswith("s") and (singular in english or singular in self._ranks):
            return True
        return any(
            self._can_join(word[:cut]) and self._can_join(word[cut:]) for cut in range(len(word))
        )

    def _can_join(self, piece: str) -> bool:
        """Tell whether a piece can be half of a compound."""
        return piece in self._ranks or piece in _PARTICLES

    def _is_likely_typo(self, written: str, meant: str) -> bool:
        """Tell whether an unknown word is more likely a typo of `meant` than a word of its own.

        Swapped, doubled and dropped letters are the marks of a typo. A new letter also makes names,
        terms and other endings, so it passes for one only in a long or common word of English.
        """
        word = written.lower()
        is_swapped = sorted(word) == sorted(meant)
        is_doubled = _REPEATS.sub("", word) == _REPEATS.sub("", meant)
        is_dropped = len(word) < len(meant)
        if is_swapped or ((is_doubled or is_dropped) and len(word) > _SHORTEST_LETTERS):
            return True
        is_prefixed = word[1:] == meant and len(word) <= _PREFIXED_LETTERS
        is_suffixed = word[:-1] == meant  # as printf and profiler are
        is_inflected = word[:-1] == meant[:-1] and {word[-2:], meant[-2:]} <= _ENDINGS
        if is_prefixed or is_suffixed or is_inflected or not written.islower():
            return False
        is_long = len(word) > _SHORT_LETTERS
        is_common = self._ranks[meant] < min(_COMMON_WORDS, _COMMON_SHARE * len(self.words))
        return (is_long or is_common) and word.isascii() and self._is_english

    def _one_edit_from(self, word: str) -> list[str]:
        """Return the words of the vocabulary that are one edit from this one."""
        index = self._words_by_stub
        candidates = {other for stub in _stubs(word) if stub in index for other in index[stub]}
        return [other for other in candidates if OSA.distance(word, other) <= 1]


def _stubs(word: str) -> list[str]:
    """Return a word, and each way of leaving one of its letters out."""
    return [word[:place] + word[place + 1 :] for place in range(len(word) + 1)]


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


def _is_name(match: re.Match[str]) -> bool:
    """Tell whether a matched word has a capital, other than the one that begins a sentence."""
    written = match["word"]
    if written.islower():
        return False
    if not written.istitle():
        return True
    before = match.start() - 1
    while before >= 0 and match.string[before] in " \t":
        before -= 1
    return before >= 0 and match.string[before] not in ".!?\r\n"


@cache
def _english_words() -> frozenset[str]:
    """Load the words of English, with their inflected forms and without common typos.

    SymSpell's list has British spellings and words such as wifi, and pyspellchecker's has American
    ones. A contraction counts without its apostrophe, or "wasnt" would be read as "want".
    """
    from spellchecker import SpellChecker

    path = resources.files("symspellpy") / "frequency_dictionary_en_82_765.txt"
    words_and_counts = path.read_text("utf-8-sig").replace("'", "").split()
    return frozenset(words_and_counts[::2]).union(SpellChecker(language="en"))
