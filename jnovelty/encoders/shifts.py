"""ODIST's shifted texts: a training text with a phrase changed, so that it means another thing."""

import re
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain, zip_longest
from string import punctuation
from typing import TypeAlias

import numpy as np

from jnovelty.core.config import ShiftConfig
from jnovelty.encoders import language
from jnovelty.encoders.pretrained import Checkpoint

Words: TypeAlias = list[str]

# One changed phrase would hardly move a longer text, so only its start is used.
MOST_WORDS = 40
# The most words of a phrase that is changed.
_CHUNK_WORDS = 3
# Extra candidates for a gap: some of the likeliest are punctuation, or words that the text has.
_SPARE_TOKENS = 15
FUNCTION_WORDS = re.compile(
    "a|about|am|an|and|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|how|i|"
    "if|in|into|is|it|me|my|of|on|or|please|should|so|that|the|there|this|to|was|we|were|what|when|"
    "where|which|who|why|will|with|would|you|your"
)


def _bare(word: str) -> str:
    """Return a word in lower case, without the punctuation around it."""
    return word.strip(punctuation).lower()


def chunks(words: Words) -> list[slice]:
    """Return the runs of up to three content words. Function words and punctuation end a run."""
    runs: list[slice] = []
    for index, word in enumerate(words):
        bare = _bare(word)
        if not bare or FUNCTION_WORDS.fullmatch(bare):
            continue
        follows_run = runs and runs[-1].stop == index and words[index - 1][-1] not in punctuation
        if follows_run and index - runs[-1].start < _CHUNK_WORDS:
            runs[-1] = slice(runs[-1].start, index + 1)
        else:
            runs.append(slice(index, index + 1))
    return runs


def _generator(words: Words) -> np.random.Generator:
    """Return a generator that is seeded by the text alone, so that its shifts can be cached."""
    return np.random.default_rng(zlib.crc32(" ".join(words).encode()))


def _random_chunks(words: Words, count: int) -> list[slice]:
    """Draw up to `count` chunks. None is the whole text, since something must stay."""
    candidates = [chunk for chunk in chunks(words) if words[chunk] != words]
    order = _generator(words).permutation(len(candidates))
    return [candidates[index] for index in order[:count]]


def _deletions(words: Words, count: int) -> list[str]:
    """Return up to `count` copies of a text, each without one chunk."""
    gaps = _random_chunks(words, count)
    return [" ".join(words[: gap.start] + words[gap.stop :]) for gap in gaps]


def _reorderings(words: Words, count: int) -> list[str]:
    """Return `count` copies of a text, each with its words shuffled."""
    rng = _generator(words)
    shuffled = []
    for _ in range(count):
        order = rng.permutation(len(words))
        shuffled.append(" ".join(words[index] for index in order))
    return shuffled


def _sides(words: Words, gap: slice) -> tuple[str, str]:
    """Return the text before a gap and after it. Punctuation that ends the gap's words stays."""
    last_word = words[gap.stop - 1]
    ending = last_word[len(last_word.rstrip(punctuation)) :]
    before = " ".join(words[: gap.start])
    after = " ".join([ending, *words[gap.stop :]])
    return before, after


def _replacements(filler: Checkpoint, texts: Sequence[Words], count: int) -> list[list[str]]:
    """Return up to `count` copies of each text, each with a new word in place of one chunk."""
    gaps_by_text = []
    for words in texts:
        gaps_by_text.append([_sides(words, gap) for gap in _random_chunks(words, count)])
    all_gaps = list(chain.from_iterable(gaps_by_text))
    fillings = iter(language.fillings(filler, all_gaps, count + _SPARE_TOKENS))

    shifts_by_text = []
    for words, gaps in zip(texts, gaps_by_text, strict=True):
        used_words = {_bare(word) for word in words}
        shifts_by_gap = []
        for before, after in gaps:
            new_words = [word for word in next(fillings) if word.lower() not in used_words]
            shifts_by_gap.append([f"{before} {word}{after}".strip() for word in new_words])
        shifts_by_text.append(_interleave(shifts_by_gap)[:count])
    return shifts_by_text


def _interleave(shifts_by_gap: list[list[str]]) -> list[str]:
    """Return the best shift of each gap, then the second best of each, and so on."""
    shifts: list[str] = []
    for same_rank in zip_longest(*shifts_by_gap):
        shifts.extend(shift for shift in same_rank if shift)
    return shifts


def _distinct(shifts: list[str], source: str) -> list[str]:
    """Return each shift once, unless it is empty or the same as its source."""
    return [shift for shift in dict.fromkeys(shifts) if shift and shift != source]


def _contradicting(
    judge: Checkpoint, sources: list[str], shifts_by_text: list[list[str]]
) -> list[list[str]]:
    """Keep only the shifts that the judge takes to contradict their source."""
    pairs: list[tuple[str, str]] = []
    for source, shifts in zip(sources, shifts_by_text, strict=True):
        pairs.extend((source, shift) for shift in shifts)
    verdicts = iter(language.contradict(judge, pairs))
    kept = []
    for shifts in shifts_by_text:
        kept.append([shift for shift in shifts if next(verdicts)])
    return kept


def shifter(config: ShiftConfig) -> Callable[[Sequence[str]], list[list[str]]]:
    """Return a function that gives each text's shifts. It loads its models when first called."""
    load_filler = cache(language.load_filler)
    load_judge = cache(language.load_judge)

    def shift(texts: Sequence[str]) -> list[list[str]]:
        split_texts = [text.split(maxsplit=MOST_WORDS)[:MOST_WORDS] for text in texts]
        if config.kind == "fill":
            candidates = _replacements(load_filler(config.filler), split_texts, config.per_text)
        elif config.kind == "delete":
            candidates = [_deletions(words, config.per_text) for words in split_texts]
        else:
            candidates = [_reorderings(words, config.per_text) for words in split_texts]
        sources = [" ".join(words) for words in split_texts]
        shifts_by_text = [
            _distinct(shifts, source) for shifts, source in zip(candidates, sources, strict=True)
        ]
        if config.judge is None:
            return shifts_by_text
        return _contradicting(load_judge(config.judge), sources, shifts_by_text)

    return shift
