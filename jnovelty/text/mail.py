"""What a mail says, without its greeting, signature, notices and quotes."""

import re
from collections.abc import Iterator
from itertools import pairwise

from jnovelty.core.inputs import plain

_CHARACTERS, _LINES = 20_000, 500  # finding the quotes can take quadratic time
_NAME_WORDS = 3  # at most, and a text of fewer is only a title

# A courtesy has one of these words, and otherwise only the fillers and a name.
_POLITE = (
    "hi|hiya|hello|hey|howdy|dear|respected|greetings|morning|afternoon|evening|g'day|whom|br"
    "|regards|rgds|wishes|best|thanks|thank|thanking|thx|cheers|ta|sincerely|faithfully|cordially"
    "|respectfully|warmly|gratefully|grateful|yours|truly|appreciated?|bless|needful|hope|hoping"
    "|trust|awaiting|forward to"
    "|take care|(?:talk|speak) soon|(?:good|nice|great|lovely) (?:day|weekend|one)"
)
_FILLERS = (
    "a|advance|again|all|am|an|and|anticipation|any|are|assistance|at|attention|care|concern"
    "|consideration|convenience|customer|day|desk|do|doing|earliest|e-?mail|everyone|finds|fine"
    "|folks|for|from|good|great|greatly|guys|have|having|hear|hearing|help|i|in|is|it|kind|kindest"
    "|kindly|look|looking|lot|ma'am|madam|many|matter|may|message|much|my|of|or|prompt|quick|really"
    "|reply|response|services?|sirs?|so|soon|support|team|the|there|this|time|to|very|warm|warmest"
    "|we|week|well|with|would|be|you|you're|your"
)
_COURTESY = re.compile(rf"(?i)\b(?:{_POLITE})\b")
_COURTEOUS = re.compile(rf"(?i)\b(?:{_POLITE}|{_FILLERS})(?![\w'])")
_CLAUSE = re.compile(r"(?<=[,.!?:]) ++|\s*\n\s*+|(?<=[a-z]) (?=(?:Thank|Many|Kind|Best r|Regards))")

# The forms of a quote's first line that quotequail does not know.
_ATTRIBUTION = re.compile(
    r"(?m)^[-* ]*+(?!>)(?:On |At )?(?=.{0,160}\d[:/]\d)(.{5,160}?) "
    r"(?:wrote|writes)(?: on .{5,40}$)?(?::|[-* ]+$)"
)
_RULE = re.compile(r"(?m)^[ \t]*+(?:[-_=*~—]{2,}+|-{4,}+.{1,40}-{4}|##-.*)[ \t]*+$")
# Lines that programs and firms add, known by their form or by two of their words.
_STAMP = re.compile(
    r"(?i)^\W*+(?:(?:[\w ]{3,30}[,.] )?sent (?:from|via|with|using) (?:my [\w ]{0,24})?[\w ]{0,12}"
    r"(?:phone|pad|mail|outlook|android|mobile|tablet|galaxy|blackberry|mac|device)\b[^?]{0,40}"
    r"|get outlook for .{0,50}|(?:name|e-?mail|phone|tel): ?\S++(?: \S++){0,3})$"
    r"|^\W*+(?:caution|warning|external)\b.{0,60}\b(?:outside|external|originated)\b.*"
    r"|^message(?: body)?(?::|$)"
)
_LEGAL = re.compile(
    r"(?i)\bthis (?:e-?mail|message|communication|transmission)|©|\b(?:confidential|privileged"
    r"|intended|recipient|addressee|sender|disclaimer|prohibited|virus|attachments"
    r"|registered (?:in|office)|company n|regulated|rights reserved|unsubscribe|privacy"
    r"|environment|printing|liability)"
)
_PERSONAL = re.compile(r"\bI\b|(?i:\b(?:my|i'm|i've)\b)|\?(?!\S)")
_CONTACT = re.compile(r"\w@\w|www\.|https?:|\d[\d ()./-]{7}| \| ")
_WORD = re.compile(r"[^\W\d_]+")


def without_mail(text: str) -> str:
    return "\n".join(map(_unframed, _messages(_start(text)))).strip()


def is_mail(text: str) -> bool:
    return "\n" in text.strip() and len(without_mail(text)) < 0.9 * len(_start(text))


def _start(text: str) -> str:
    lines = plain(text[:_CHARACTERS]).replace("\xa0", " ").replace("\u2019", "'").split("\n")
    return "\n".join(line.rstrip() for line in lines[:_LINES])


def _messages(text: str) -> list[str]:
    """What the sender wrote this time, and what they forward if they ask nothing themselves."""
    import quotequail

    # Without the ">", a request that begins with "On" would pass for the start of that line.
    parts = quotequail.unwrap(_ATTRIBUTION.sub(">\nOn \\1 wrote:\n", text)) or {}
    if "to" in parts and not ({"date", "subject"} & set(parts) or "@" in parts.get("from", "")):
        parts = {}  # "From: savings" and "To: checking" head no mail
    own = "\n".join(parts[place] for place in ("text_top", "text_bottom") if place in parts)
    other = parts.get("text", "" if parts else text)
    passed_on = re.search("(?i)forwarded message", text) and not _PERSONAL.search(own)
    found = [own, other] if passed_on else [own or other]
    found = [re.sub(r"(?m)^>.*\n?", "", message).strip() for message in found]
    return list(filter(None, found)) or [text]


def _unframed(message: str) -> str:
    """A signature's start is a guess, so the lines after it that may be the request are kept."""
    text = _ungreeted("\n".join(_STAMP.sub("", line) for line in message.split("\n")).strip())
    if not _WORD.search(text):  # the message itself is a greeting, or a word of thanks
        return message
    first, *others = re.split("(?=\n)", text, maxsplit=1)
    text = (first + "\n\n".join(map(_without_legal, "".join(others).split("\n\n")))).rstrip()
    end = min(filter(None, _signatures(text)), default=len(text))
    head, rest = text[:end].strip(), text[end:].split("\n")
    titled = len(_WORD.findall(head)) < _NAME_WORDS
    kept = (line for line in rest if _PERSONAL.search(line) or (titled and _is_prose(line)))
    return "\n".join([head, *(line for line in kept if _WORD.search(_ungreeted(line)))])


def _clauses(text: str) -> Iterator[tuple[int, str]]:
    """Each with its place."""
    starts = [0, *(match.end() for match in _CLAUSE.finditer(text)), len(text)]
    return ((start, text[start:end].strip()) for start, end in pairwise(starts))


def _is_courtesy(clause: str) -> bool:
    if "?" in clause or not (_COURTESY.search(clause) and _COURTEOUS.match(clause)):
        return False
    others = re.findall(r"\w+", _COURTEOUS.sub("", clause))
    return len(others) <= _NAME_WORDS and all(word[0].isupper() for word in others)


def _ungreeted(text: str) -> str:
    # In any language, a greeting is a short line that ends in a comma.
    text = re.sub(r"\A[^\W\d]++(?: [^\W\d]++){0,2},\n\n", "", text)
    return text[next((at for at, own in _clauses(text) if not _is_courtesy(own)), len(text)) :]


def _without_legal(paragraph: str) -> str:
    """A notice is often wrapped over several lines, and the request may stand just above it."""
    lines = paragraph.split("\n")
    marked = [at for at, line in enumerate(lines) if _LEGAL.search(line)] or [0]
    first, last = marked[0], marked[-1] + 1
    while last < len(lines) and lines[last][:1].islower() and not _PERSONAL.search(lines[last]):
        last += 1
    notice = " ".join(lines[first:last])
    legal = len(set(_LEGAL.findall(notice.lower()))) > 1 and not _PERSONAL.search(notice)
    return "\n".join(lines[:first] + lines[last:]) if legal else paragraph


def _signatures(text: str) -> Iterator[int]:
    """The places at which one may start."""
    yield from (match.start() for match in _RULE.finditer(text))
    signed = True  # nothing follows but courtesies, and then perhaps a name
    for at, clause in reversed(list(_clauses(text))):
        if not _is_courtesy(clause):
            signed = len(_WORD.findall(clause)) < 2 or _is_name(clause)
        elif signed:
            yield at
    lines = re.finditer(".+", text)
    prose = [own.end() for own in lines if _is_prose(own[0]) and not _CONTACT.search(own[0])]
    for match in re.finditer(r"(?m)\n(\n)?(?=(.{2,80})$\s*+(.{0,200}))", text):
        apart, line, following = match.groups()
        short = apart and len(_WORD.findall(line)) <= _NAME_WORDS
        details = _CONTACT.search(following) or _is_name(following) or _RULE.match(following)
        closes = (short and line.endswith(",")) or _is_courtesy(line.split("/")[-1].strip())
        named = _is_name(line) and (details or (short and not following))
        # Capitals alone are weak evidence: a form's fields have them too.
        if (closes and details) or (named and match.start() >= max(prose, default=0)):
            yield match.start()


def _telling_words(line: str) -> list[str]:
    """Those whose case tells a name from a sentence."""
    words = _WORD.findall(re.sub(r"\([\w/]++\)|(?<!\S)\S*[@/]\S*+", "", line[:200]))
    return [word for word in words if word.lower() not in ("of", "and", "at", "the", "for")]


def _is_prose(line: str) -> bool:
    words = _telling_words(line)
    return sum(map(str.islower, words)) >= max(2, len(words) / 2)


def _is_name(line: str) -> bool:
    """Of a person, a post or a firm: its first words have capitals, as a sentence's have not."""
    words = _telling_words(line)
    shouted = line.isupper() and len(words) > _NAME_WORDS
    said = shouted or _is_prose(line) or _PERSONAL.search(line) or line.endswith("!")
    return bool(words) and all(word[0].isupper() for word in words[:2]) and not said
