"""Choose the parts of a message that are read. When in doubt, a part is kept."""

import math
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from typing import TypeAlias

from jnovelty.text import details, parts
from jnovelty.text.gate import Embed, Gate
from jnovelty.text.parts import Part

# The gate's score of each part of one message. They are few, so a list is quicker than an array.
Scores: TypeAlias = list[float]

# On the gate's scale from -1 to 1. They were chosen on the development set of benchmarks/messy.py.
# A part above this is a clear request, so the mails that the message quotes are not read.
_CLEAR = 0.45
# A part above this is kept.
_KEEP = -0.5
# If the sender's own words have a clear request, a part on another line must be above this.
_KEEP_ELSEWHERE = -0.05
# If a clause is above the first, the other clauses of its sentence need only be above the second.
_LIKELY = 0.2
_KEEP_CLAUSE = -0.75
# If the best part is low, one this near to it is kept too. Plain filler must be nearer still.
_MARGIN = 0.7
_PLAIN_FILLER = -0.8
_NARROW_MARGIN = 0.15

# Past so many parts of one message, neighbours at the same depth are one part.
_MANY_PARTS = 500
# The most parts of one message. What follows them is one part.
_MOST_PARTS = 1_000
# So many messages are judged together, which bounds the memory used.
_MESSAGES_AT_ONCE = 2_048


def requests_in(texts: Sequence[str], gate: Gate, embed: Embed, reach: int) -> list[str]:
    """Return each text without its filler, and without the details that the gate drops.

    Judging stops once `reach` characters are kept, since the encoder reads no further.
    """
    requests = list(texts)
    to_split = [row for row, text in enumerate(texts) if parts.may_have_several(text)]
    for start in range(0, len(to_split), _MESSAGES_AT_ONCE):
        rows = to_split[start : start + _MESSAGES_AT_ONCE]
        chunk = [texts[row] for row in rows]
        all_parts = [split(text, gate.openers) for text in chunk]
        all_scores = judge(chunk, all_parts, gate, embed, reach)
        for row, found, scores in zip(rows, all_parts, all_scores, strict=True):
            if len(found) > 1:
                requests[row] = parts.joined(texts[row], found, kept(found, scores))
    return [details.without(request, gate.dropped_details) for request in requests]


def parts_of(text: str, gate: Gate, embed: Embed, reach: int) -> list[tuple[str, bool]]:
    """Return each part of a message, and whether it is read. Clauses that fare alike are joined."""
    found = split(text, gate.openers)
    if len(found) < 2:
        return [(details.without(text.strip(), gate.dropped_details), True)]
    [scores] = judge([text], [found], gate, embed, reach)
    described = []
    pairs = zip(found, kept(found, scores), strict=True)
    for (_, is_kept), group in groupby(pairs, lambda pair: (pair[0].sentence, pair[1])):
        clauses = [part for part, _ in group]
        part_text = parts.text_of(text, clauses[0]._replace(end=clauses[-1].end))
        if is_kept:
            part_text = details.without(part_text, gate.dropped_details)
        described.append((part_text, is_kept))
    return described


def split(text: str, openers: Collection[str]) -> list[Part]:
    """Cut a message into at most `_MOST_PARTS` parts."""
    found: list[Part] = []
    for part in parts.split(text, openers):
        if len(found) == _MOST_PARTS:
            found[-1] = found[-1]._replace(end=len(text), depth=0)
            break
        is_crowded = len(found) >= _MANY_PARTS
        if is_crowded and (part.column, part.depth) == (found[-1].column, found[-1].depth):
            found[-1] = found[-1]._replace(end=part.end)
        else:
            found.append(part)
    return found


def judge(
    texts: Sequence[str], all_parts: Sequence[list[Part]], gate: Gate, embed: Embed, reach: int
) -> list[Scores]:
    """Score the parts of each message that has several. One that needs no score gets NaN.

    It goes in rounds, so that quoted mails and the end of a long text cost nothing.
    """
    all_scores = [[math.nan] * len(found) for found in all_parts]
    unfinished = [number for number, found in enumerate(all_parts) if len(found) > 1]
    while unfinished:
        wanted = [
            (number, place)
            for number in unfinished
            for place in _next_to_judge(all_parts[number], all_scores[number], reach)
        ]
        if wanted:
            strings = [parts.text_of(texts[n], all_parts[n][place]) for n, place in wanted]
            scores = gate.scores(strings, embed).tolist()
            for (number, place), score in zip(wanted, scores, strict=True):
                all_scores[number][place] = score
        unfinished = list(dict.fromkeys(number for number, _ in wanted))
    return all_scores


def kept(found: Sequence[Part], scores: Scores) -> list[bool]:
    """Tell which parts of a message are read."""
    if not any(part.depth for part in found) and all(score >= _KEEP_ELSEWHERE for score in scores):
        return [True] * len(found)  # no threshold is higher
    in_play = _in_play(found, scores)
    judged = [
        (part, score)
        for part, score, counts in zip(found, scores, in_play, strict=True)
        if counts and not math.isnan(score)
    ]
    thresholds = _thresholds(found, judged)
    chosen = [
        counts and not score < threshold  # a part with no score stays
        for counts, score, threshold in zip(in_play, scores, thresholds, strict=True)
    ]
    # Clauses go only from a sentence's ends, and never from its middle.
    for first, last in pairwise([place for place, is_kept in enumerate(chosen) if is_kept]):
        if found[first].sentence == found[last].sentence:
            chosen[first:last] = [True] * (last - first)
    return chosen


def _thresholds(found: Sequence[Part], judged: Sequence[tuple[Part, float]]) -> list[float]:
    """Return the score that each part needs, which depends on the `judged` parts around it."""
    best = max(score for _, score in judged)
    usual = min(_KEEP, max(best - _MARGIN, _PLAIN_FILLER), best - _NARROW_MARGIN)
    clear = [part for part, score in judged if score >= _CLEAR]
    has_own_request = any(part.depth == 0 for part in clear)
    clear_lines = {part.line for part in clear}
    likely_sentences = {part.sentence for part, score in judged if score >= min(best, _LIKELY)}
    thresholds = []
    for part in found:
        threshold = _KEEP_ELSEWHERE if has_own_request and part.line not in clear_lines else usual
        if part.sentence in likely_sentences:
            threshold = min(threshold, _KEEP_CLAUSE)
        thresholds.append(threshold)
    return thresholds


def _in_play(found: Sequence[Part], scores: Scores) -> list[bool]:
    """Find the parts that count: in each column, those down to the first depth with a request."""
    depths: dict[int, int] = {}
    for part, score in zip(found, scores, strict=True):
        if score >= _CLEAR:
            depths[part.column] = min(part.depth, depths.get(part.column, part.depth))
    return [part.depth <= depths.get(part.column, part.depth) for part in found]


def _next_to_judge(found: Sequence[Part], scores: Scores, reach: int) -> list[int]:
    """Choose the parts of a message for the next round: the least deeply quoted that are left."""
    if not any(map(math.isnan, scores)):
        return []
    if found[-1].end < reach and not any(part.depth for part in found):
        return list(range(len(found)))  # a short message with no quote takes one round
    left, characters_kept = [], 0
    for place, counts in enumerate(_in_play(found, scores)):
        if counts and scores[place] >= _KEEP:
            characters_kept += found[place].end - found[place].start
        elif counts and math.isnan(scores[place]) and characters_kept < reach:
            left.append(place)
    # The first two depths get a round each, and the deeper ones share theirs.
    depth = min((found[place].depth for place in left), default=0)
    chosen, characters = [], 0
    for place in left:
        if characters < reach and (depth >= 2 or found[place].depth == depth):
            chosen.append(place)
            characters += found[place].end - found[place].start
    return chosen
