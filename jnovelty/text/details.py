"""Ids, links and mail addresses: details that make a known request look new."""

import re
from collections.abc import Collection

# Each starts at the start of a word and never backtracks, so a long word takes linear time.
PATTERNS = {
    "addresses": re.compile(r"(?<![\w.+-])<?(?:mailto:)?[\w.+-]++@[\w-]++(?:\.[\w-]++)++>?|^@\w++"),
    "links": re.compile(
        r"""<?(?<![\w.-])(?:https?://|www\.|(?:[a-z0-9-]++\.)++(?:com|org|net|edu|gov|io|co|ly|me|uk|de)/)
        (?:[^\s<>()\[\]"]*[^\s<>()\[\]".,;:!?])?>?""",
        re.VERBOSE,
    ),
    # A number after "#", or a word of five digits or more that is no amount and no date.
    "ids": re.compile(
        r"""(?<![\w#$£€.,/-])(?<![$£€]\ )(?<!USD\ )(?<!EUR\ )(?<!GBP\ )(?<!INR\ )(?<!Rs\ )
        (?!\d++\ ?(?i:euros?|dollars?|pounds?|rupees?|usd|eur|gbp|inr)\b)
        (?!\d{4}-\d\d-\d\d\b|\d{1,4}00\b(?!-))
        (?:\#\ ?\d[\w-]*+|\#?(?=(?:[A-Za-z_-]{0,12}+\d){5})[A-Za-z0-9_-]++)
        (?![.,]\d|\ ?[$£€%])""",
        re.VERBOSE,
    ),
}
KINDS = tuple(PATTERNS)

_MAY_HAVE_DETAILS = re.compile(r"[\d@/]")  # or else "www.", which is quicker to look for apart
# Unicode has no character here, so it can mark where a detail was.
_MARK = "\uffff"
_GAP = re.compile(rf"[(\[] ?{_MARK} ?[)\]]|(?<=\S) {_MARK}(?=[\s.,;:!?)\]]|\Z)|{_MARK} ?")
_LETTER = re.compile(r"[^\W\d_]")


def has_any(text: str, kinds: Collection[str]) -> bool:
    """Tell whether a text has a detail of one of these kinds."""
    return _may_have_any(text) and any(PATTERNS[kind].search(text) for kind in kinds)


def without(text: str, kinds: Collection[str]) -> str:
    """Remove these kinds of detail from a text, unless no word would be left."""
    if not kinds or not _may_have_any(text):
        return text
    marked = text
    for kind, pattern in PATTERNS.items():
        if kind in kinds:
            marked = pattern.sub(_MARK, marked)
    if marked == text or not _LETTER.search(marked):
        return text
    return _GAP.sub("", marked).strip(" ")


def _may_have_any(text: str) -> bool:
    return "www." in text or bool(_MAY_HAVE_DETAILS.search(text))
