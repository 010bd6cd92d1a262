"""Reduce a mail to what it says, without its greeting, signature, notices and quotes."""

import re
from collections.abc import Iterator
from itertools import pairwise

from jnovelty.core.inputs import plain

# Only so much of a mail is read, since finding the quotes can take quadratic time.
_MOST_CHARACTERS = 20_000
_MOST_LINES = 500
# The most words of a name. A text of fewer is only a title.
_NAME_WORDS = 3
# A text counts as a mail if cleaning leaves less than this share of it.
_MAIL_SHARE = 0.9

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
_POLITE_WORD = re.compile(rf"(?i)\b(?:{_POLITE})\b")
_POLITE_OR_FILLER = re.compile(rf"(?i)\b(?:{_POLITE}|{_FILLERS})(?![\w'])")
_CLAUSE_BREAK = re.compile(
    r"(?<=[,.!?:]) ++|\s*\n\s*+|(?<=[a-z]) (?=(?:Thank|Many|Kind|Best r|Regards))"
)
# In any language, a greeting is a short line that ends in a comma.
_GREETING_LINE = re.compile(r"\A[^\W\d]++(?: [^\W\d]++){0,2},\n\n")

# The forms of a quote's first line that quotequail does not know.
_ATTRIBUTION = re.compile(
    r"(?m)^[-* ]*+(?!>)(?:On |At )?(?=.{0,160}\d[:/]\d)(.{5,160}?) "
    r"(?:wrote|writes)(?: on .{5,40}$)?(?::|[-* ]+$)"
)
_QUOTED_LINE = re.compile(r"(?m)^>.*\n?")
# A line of dashes or the like, which divides a mail.
_RULE = re.compile(r"(?m)^[ \t]*+(?:[-_=*~—]{2,}+|-{4,}+.{1,40}-{4}|##-.*)[ \t]*+$")
# Lines that programs and firms add, known by their form or by two of their words.
_STAMP = re.compile(
    r"(?i)^\W*+(?:(?:[\w ]{3,30}[,.] )?sent (?:from|via|with|using) (?:my [\w ]{0,24})?[\w ]{0,12}"
    r"(?:phone|pad|mail|outlook|android|mobile|tablet|galaxy|blackberry|mac|device)\b[^?]{0,40}"
    r"|get outlook for .{0,50}|(?:name|e-?mail|phone|tel): ?\S++(?: \S++){0,3})$"
    r"|^\W*+(?:caution|warning|external)\b.{0,60}\b(?:outside|external|originated)\b.*"
    r"|^message(?: body)?(?::|$)"
)
# The words of a legal notice.
_LEGAL = re.compile(
    r"(?i)\bthis (?:e-?mail|message|communication|transmission)|©|\b(?:confidential|privileged"
    r"|intended|recipient|addressee|sender|disclaimer|prohibited|virus|attachments"
    r"|registered (?:in|office)|company n|regulated|rights reserved|unsubscribe|privacy"
    r"|environment|printing|liability)"
)
# Signs that the sender speaks: the first person, or a question.
_PERSONAL = re.compile(r"\bI\b|(?i:\b(?:my|i'm|i've)\b)|\?(?!\S)")
# A mail address, a link, a telephone number, or a bar between such details.
_CONTACT = re.compile(r"\w@\w|www\.|https?:|\d[\d ()./-]{7}| \| ")
_WORD = re.compile(r"[^\W\d_]+")
# A line break. Its groups: a blank line if one follows, the next line, and the start of the one
# after that.
_LINE_BREAK = re.compile(r"(?m)\n(\n)?(?=(.{2,80})$\s*+(.{0,200}))")
# A word in brackets, or anything with "@" or "/" in it. Its case says nothing about its line.
_ASIDE_OR_ADDRESS = re.compile(r"\([\w/]++\)|(?<!\S)\S*[@/]\S*+")
# Words that are in lower case even in a name.
_NAME_PARTICLES = ("of", "and", "at", "the", "for")


def without_mail(text: str) -> str:
    """Return what the sender of a mail says."""
    messages = _messages(_normalised_start(text))
    return "\n".join(_without_frame(message) for message in messages).strip()


def is_mail(text: str) -> bool:
    """Tell whether a text has several lines, and cleaning it as a mail would take much away."""
    if "\n" not in text.strip():
        return False
    return len(without_mail(text)) < _MAIL_SHARE * len(_normalised_start(text))


def _normalised_start(text: str) -> str:
    """Return as much of a text as is read, with plain spaces and apostrophes."""
    start = plain(text[:_MOST_CHARACTERS]).replace("\xa0", " ").replace("\u2019", "'")
    lines = start.split("\n")[:_MOST_LINES]
    return "\n".join(line.rstrip() for line in lines)


def _messages(text: str) -> list[str]:
    """Return what the sender wrote now, and what they forward if they ask nothing themselves."""
    written, quoted = _split_off_quote(text)
    if re.search("(?i)forwarded message", text) and not _PERSONAL.search(written):
        messages = [written, quoted]
    else:
        messages = [written or quoted]
    messages = [_QUOTED_LINE.sub("", message).strip() for message in messages]
    return [message for message in messages if message] or [text]


def _split_off_quote(text: str) -> tuple[str, str]:
    """Return the text around a quoted or forwarded mail, and that mail's text.

    If there is no such mail, the first is empty and the second is the whole text.
    """
    import quotequail

    # Without the ">", a request that begins with "On" would pass for the start of that line.
    parts = quotequail.unwrap(_ATTRIBUTION.sub(">\nOn \\1 wrote:\n", text))
    if not parts:
        return "", text
    has_mail_header = "date" in parts or "subject" in parts or "@" in parts.get("from", "")
    if "to" in parts and not has_mail_header:  # "From: savings" and "To: checking" head no mail
        return "", text
    written = "\n".join(parts[place] for place in ("text_top", "text_bottom") if place in parts)
    return written, parts.get("text", "")


def _without_frame(message: str) -> str:
    """Remove one message's stamps, greeting, legal notices and signature."""
    lines = [_STAMP.sub("", line) for line in message.split("\n")]
    text = _without_greeting("\n".join(lines).strip())
    if not _WORD.search(text):  # the message itself is a greeting, or a word of thanks
        return message
    return _without_signature(_without_notices(text))


def _clauses(text: str) -> Iterator[tuple[int, str]]:
    """Yield each clause of a text, after the index at which it starts."""
    breaks = [match.end() for match in _CLAUSE_BREAK.finditer(text)]
    for start, end in pairwise([0, *breaks, len(text)]):
        yield start, text[start:end].strip()


def _is_courtesy(clause: str) -> bool:
    """Tell whether a clause only greets, thanks or takes leave, perhaps with a name."""
    if "?" in clause or not _POLITE_WORD.search(clause) or not _POLITE_OR_FILLER.match(clause):
        return False
    other_words = re.findall(r"\w+", _POLITE_OR_FILLER.sub("", clause))
    return len(other_words) <= _NAME_WORDS and all(word[0].isupper() for word in other_words)


def _without_greeting(text: str) -> str:
    """Return a text from its first clause that is no courtesy."""
    text = _GREETING_LINE.sub("", text)
    for start, clause in _clauses(text):
        if not _is_courtesy(clause):
            return text[start:]
    return ""


def _without_notices(text: str) -> str:
    """Remove the legal notices below a text's first line."""
    first_line, line_break, rest = text.partition("\n")
    paragraphs = (line_break + rest).split("\n\n")
    kept = [_paragraph_without_notice(paragraph) for paragraph in paragraphs]
    return (first_line + "\n\n".join(kept)).rstrip()


def _paragraph_without_notice(paragraph: str) -> str:
    """Remove the lines of a paragraph that make up a legal notice, if any do.

    A notice is often wrapped over several lines, and the request may stand just above it.
    """
    lines = paragraph.split("\n")
    legal_lines = [index for index, line in enumerate(lines) if _LEGAL.search(line)] or [0]
    start = legal_lines[0]
    end = legal_lines[-1] + 1
    while end < len(lines) and lines[end][:1].islower() and not _PERSONAL.search(lines[end]):
        end += 1
    notice = " ".join(lines[start:end])
    legal_words = set(_LEGAL.findall(notice.lower()))
    if len(legal_words) < 2 or _PERSONAL.search(notice):
        return paragraph
    return "\n".join(lines[:start] + lines[end:])


def _without_signature(text: str) -> str:
    """Cut a text at the first place, after its very start, at which a signature may begin.

    That place is a guess, so the lines after it that may be the request are kept.
    """
    starts = [match.start() for match in _RULE.finditer(text)]
    starts.extend(_closing_courtesy_starts(text))
    starts.extend(_signature_line_starts(text))
    end = min((start for start in starts if start > 0), default=len(text))
    body = text[:end].strip()
    is_only_title = len(_WORD.findall(body)) < _NAME_WORDS
    kept = [body]
    for line in text[end:].split("\n"):
        may_be_request = _PERSONAL.search(line) or (is_only_title and _is_prose(line))
        if may_be_request and _WORD.search(_without_greeting(line)):
            kept.append(line)
    return "\n".join(kept)


def _closing_courtesy_starts(text: str) -> Iterator[int]:
    """Yield the start of each courtesy that only courtesies follow, and then perhaps a name."""
    is_closing = True
    for start, clause in reversed(list(_clauses(text))):
        if not _is_courtesy(clause):
            is_closing = len(_WORD.findall(clause)) < 2 or _is_name(clause)
        elif is_closing:
            yield start


def _signature_line_starts(text: str) -> Iterator[int]:
    """Yield the line break before each closing phrase or name that seems to open a signature."""
    prose_end = _end_of_prose(text)
    for match in _LINE_BREAK.finditer(text):
        blank_line, line, next_line = match.groups()
        short_and_apart = blank_line and len(_WORD.findall(line)) <= _NAME_WORDS
        details_follow = _CONTACT.search(next_line) or _is_name(next_line) or _RULE.match(next_line)
        last_phrase = line.split("/")[-1].strip()
        is_closing = (short_and_apart and line.endswith(",")) or _is_courtesy(last_phrase)
        is_sender = _is_name(line) and (details_follow or (short_and_apart and not next_line))
        # Capitals alone are weak evidence: a form's fields have them too.
        if (is_closing and details_follow) or (is_sender and match.start() >= prose_end):
            yield match.start()


def _end_of_prose(text: str) -> int:
    """Return where the last line of prose without contact details ends, or 0 if there is none."""
    end = 0
    for match in re.finditer(".+", text):
        line = match[0]
        if _is_prose(line) and not _CONTACT.search(line):
            end = match.end()
    return end


def _telling_words(line: str) -> list[str]:
    """Return the words of a line's start whose case tells a name from a sentence."""
    words = _WORD.findall(_ASIDE_OR_ADDRESS.sub("", line[:200]))
    return [word for word in words if word.lower() not in _NAME_PARTICLES]


def _is_prose(line: str) -> bool:
    """Tell whether at least two of a line's words, and at least half, are in lower case."""
    words = _telling_words(line)
    lower_case_words = sum(word.islower() for word in words)
    return lower_case_words >= max(2, len(words) / 2)


def _is_name(line: str) -> bool:
    """Tell whether a line names a person, a post or a firm.

    Its first words then have capitals, as those of a sentence have not.
    """
    words = _telling_words(line)
    is_shouted = line.isupper() and len(words) > _NAME_WORDS
    is_sentence = is_shouted or _is_prose(line) or _PERSONAL.search(line) or line.endswith("!")
    if not words or is_sentence:
        return False
    return all(word[0].isupper() for word in words[:2])
