"""Find the places at which a message may pass from one request to the next.

Nothing here decides that it does. Each cut costs two more encodings, so a long text gets few.
"""

import re
from enum import IntEnum
from typing import NamedTuple

from jnovelty.text import parts

_FEWEST_WORDS = 2  # on each side of a cut
_MOST_CUTS = 4  # of one text
_TOKEN_BUDGET = 160  # that the cuts of one text may cost together
_MOST_CHARACTERS = 5_000  # a longer text is not cut

# Words with which a sentence turns to another matter.
_TURN = re.compile(
    r"(?i)\W{0,4}(?:oh,? )?(?:and |but )?"
    r"(?:also|additionally|separately|secondly|i (?:would |'d )?also|by the way|btw|in addition"
    r"|(?:another|a second|one more|one other|one last) (?:thing|question|issue|problem|request)"
    r"|on (?:another|a separate|a different) |while (?:i'm|i am|we're|you're) |unrelated|p\.?s)\b"
)
_CONJUNCTION = re.compile(r"(?i),? (?:and also|and then|and|but also|also|plus|&),? |; ")
_NUMBERED = re.compile(r"[,;]? [2-4]\) ")
# Each match of those two has one of this, which is quicker to look for.
_JOIN_HINT = re.compile(r" (?i:and|also|plus|&|[2-4]\))|; ")
# A sentence that starts with its subject, and has no word of asking or of complaint.
_STATEMENT = re.compile(r"(?i)(?:i|we|my|our|the|it|this|they|he|she)\b")
_ASKING = re.compile(
    r"(?i)\?|n['\u2019]?t\b|\b(?:need|want|like|wish|please|help|not|no|never|but)"
)
_LEADING_WORD = re.compile(r"(?i)(?:oh,? )?(?:and also|and|also|additionally|plus)\b[\s,:]*")


class Break(IntEnum):
    """Where a cut is, the likeliest place first."""

    TURN = 0
    LINE = 1
    SENTENCE = 2
    CONJUNCTION = 3


class Cut(NamedTuple):
    """A text in two sides, without the word that joined them."""

    first: str
    second: str
    at: Break


def cuts_of(text: str, tokens: int) -> list[Cut]:
    """Return the likeliest cuts of a text that has so many tokens."""
    if len(text) > _MOST_CHARACTERS:
        return []
    places = _between_sentences(text)
    if _JOIN_HINT.search(text):
        places += [(Break.CONJUNCTION, *match.span()) for match in _CONJUNCTION.finditer(text)]
        places += [(Break.TURN, *match.span()) for match in _NUMBERED.finditer(text)]
    if not places:
        return []
    affordable = min(_TOKEN_BUDGET // tokens, _MOST_CUTS)
    if not affordable:  # a long text still gets one cut where it says that it turns
        places, affordable = [place for place in places if place[0] == Break.TURN], 1

    cuts: dict[str, Cut] = {}
    middle = len(text) / 2
    for kind, end, start in sorted(places, key=lambda place: (place[0], abs(place[1] - middle))):
        first, second = text[:end].strip(), text[start:].strip()
        if min(parts.word_count(first), parts.word_count(second)) >= _FEWEST_WORDS:
            cuts.setdefault(first, Cut(first, second, kind))
        if len(cuts) == affordable:
            break
    return list(cuts.values())


def only_states(text: str) -> bool:
    """Tell whether an English text has the form of a plain statement, as context has."""
    return bool(_STATEMENT.match(text)) and not _ASKING.search(text)


def _between_sentences(text: str) -> list[tuple[Break, int, int]]:
    """Return for each break between sentences its kind, where it starts and where it ends."""
    places = []
    for sentence in list(parts.sentences(text))[1:]:
        start = sentence.start
        kind = Break.LINE if start == sentence.line else Break.SENTENCE
        leading = _LEADING_WORD.match(text, start)
        end = leading.end() if leading else start
        places.append((Break.TURN if _TURN.match(text, start) else kind, start, end))
    return places
