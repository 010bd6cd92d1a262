"""Cut a message into its parts: lines, sentences, fields and the clauses at a sentence's ends.

Nothing here decides what is filler. Every pattern takes time in proportion to the text.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from jnovelty.core.inputs import BETWEEN_COLUMNS

# A line this long that the next one continues was wrapped by a mail program.
_WRAPPED_LINE = 55  # characters
_WRAPPED_SPACES = 6
# With fewer words after its colon, a field such as "Country: Spain" is one part.
_FIELD_WORDS = 3
# The most words of a clause that is cut from a sentence's start, and from its end.
_OPENING_WORDS = 9
_CLOSING_WORDS = 9
# The most clauses that are cut from one sentence.
_MOST_CLAUSES = 8
# A sentence is searched for clauses only this near to its ends.
_EDGE_CHARACTERS = 120
# A break this near to a greeting ends the name of who is greeted.
_NAME_CHARACTERS = 12
# So many lines under a "From:" line are searched for the rest of a mail's header.
_HEADER_LINES = 4
# With fewer further fields there, it may be a web form.
_HEADER_FIELDS = 2

_LINE = re.compile(r"(?m)^(?P<marks>[> \t]*+)(?P<text>[^\n]++)")
# The fields that mail programs put above a mail that they quote or forward.
_FROM = re.compile(r"(?i)\*?(?:from|von|de|da|van|od|från|fra|kimden|от|发件人|差出人) ?[:\uff1a]")
_HEADER_FIELD = re.compile(
    r"(?i)\*?(?:sent|date|to|subject|gesendet|datum|an|betreff|envoyé|à|objet|enviado(?: el| em)?"
    r"|fecha|para|asunto|data|assunto|inviato|a|oggetto|verzonden|aan|onderwerp|do|temat|kime|konu"
    r"|дата|кому|тема|收件人|主题|宛先|件名) ?[:\uff1a]"
)
_POSTSCRIPT = re.compile(r"(?i)p\.? ?(?:p\.? ?)?s\b")
# Other ends of lines and other spaces. Each is replaced by one sign, so that no place moves.
_LINE_END = re.compile(r"\r(?!\n)|[\v\f\x85\u2028\u2029]")
_SPACE = re.compile(r"[\r\xa0\u202f]")
_SENTENCE_BREAK = re.compile(
    r"""(?:(?=[ \n\t,;&])|(?<=[\u3002\uff01\uff1f]))(?:         # only to fail early elsewhere
      (?<=[.!?\u2026\u061f\u0964])(?<!\b[A-Z]\.)(?<!\b[DM]r\.)(?<!\bMs\.)(?<!\bMrs\.)
        (?<!\b[Nn]o\.)(?<!\be\.g\.)(?<!\bi\.e\.)[ \n]++      # the end of a sentence
    | (?<=[.!?][")\u201d])[ \n]++
    | (?<=[\u3002\uff01\uff1f])
    | [ ][|\u2022\u00b7][ ] | \t++ | (?<![ ])[ ]{3,}+           # cells in a row
    | (?<="),[ ]?(?=") | [;&][ ]?(?=\w{1,30}=)                # fields of JSON, or of a form
    )""",
    re.VERBOSE,
)
_LABEL_END = re.compile(r"""(?:(?<=\S):[*"]{0,2}[ ]|(?<=\w)"?[:=](?=")|\uff1a|^\w{1,30}=)"?""")
_CLAUSE_BREAK = re.compile(
    r"""[,;][ ] | [\uff0c\u060c] | [ ][-\u2013\u2014~/>]{1,2}[ ]     # a comma or a dash
    | [ ](?=[(\[<]\S) | (?<=\S[)\]>])[ ]                             # a bracket
    | [ ](?=(?i:thanks|thank[ ]you|thx|cheers|regards|tia)\b)        # often with no comma before it
    | (?<=\w)[ ]?[\u2600-\u27bf\U0001f300-\U0001faff\ufe0f]{1,6}+[ ]?(?=\w++[ ]\w)     # an emoji
    | (?<!\w)(?:[a-z]\w*+|\d{4,}+)[ ](?=(?P<capitalised>[A-Z][a-z]{1,15})\b)  # no full stop
    """,
    re.VERBOSE,
)
# People often put no comma after a greeting.
_GREETING = re.compile(
    r"(?i)(?:hi+|hiya|hello|hey|good (?:morning|afternoon|evening))"
    r"(?: (?:there|guys|team|all|sir|everyone|folks))? "
)
# Most texts have no break, and these show that in a fraction of the time. Every break between
# lines, sentences or fields has a match of the first, and every one between clauses of the second.
_SENTENCE_HINT = re.compile(r"""[^ -~]|[|;&:=>]|[.!?"][ ,")]|[ ][ ]""")
_CLAUSE_HINT = re.compile(
    r"[^ -~]|[,;()\[\]<>]|[ ](?:[-~/]|[A-Z][a-z]|(?i:thank|thx|cheers|regards|tia))"
)
# A letter, a digit or a symbol such as an emoji, and the marks that may stand around a part.
_CONTENT = re.compile(r"[^\W_]|[\u2600-\u27bf\U0001f000-\U0001faff]")
_OUTER_MARKS = ' \xa0\u2028\t\r\n"{}|*_=~,;:-\u2013\u2014\uff0c\uff1a'


class Part(NamedTuple):
    """A piece of a message, by its place in it."""

    start: int
    end: int
    column: int  # of a message that was joined from several
    depth: int  # 0 for the sender's own words, 1 in a quoted mail, 2 in one that this quotes
    line: int  # where its line starts
    sentence: int  # where its sentence starts, which the clauses of one sentence share


def split(text: str, openers: Collection[str] = ()) -> Iterator[Part]:
    """Yield a message's parts in their order.

    `openers` are words that have a capital only at the start of a sentence, and so show one that
    follows another with no full stop.
    """
    text = _with_plain_spaces(text)
    for sentence in sentences(text):
        spans = _clauses(text, sentence.start, sentence.end, openers)
        if len(spans) == 1:
            yield sentence
            continue
        for start, end in spans:
            if _CONTENT.search(text, start, end):
                yield Part(start, end, *sentence[2:])


def sentences(text: str) -> Iterator[Part]:
    """Yield a message's sentences and fields, each as one part."""
    if _is_one_sentence(text):
        if _CONTENT.search(text):
            yield Part(0, len(text), column=0, depth=0, line=0, sentence=0)
        return
    text, offset = _with_plain_spaces(text), 0
    for column, column_text in enumerate(text.split(BETWEEN_COLUMNS)):
        for line_start, line_end, depth in _lines(column_text):
            for start, end in _sentences(text, offset + line_start, offset + line_end):
                if _CONTENT.search(text, start, end):
                    yield Part(start, end, column, depth, offset + line_start, start)
        offset += len(column_text) + len(BETWEEN_COLUMNS)


def may_have_several(text: str) -> bool:
    """Tell quickly whether a text needs splitting. If not, it has one part at most."""
    return not _is_one_sentence(text) or bool(_CLAUSE_HINT.search(text) or _GREETING.match(text))


def _is_one_sentence(text: str) -> bool:
    return not (text.startswith(" ") or _SENTENCE_HINT.search(text))


def _with_plain_spaces(text: str) -> str:
    return text if text.isprintable() else _SPACE.sub(" ", _LINE_END.sub("\n", text))


def text_of(text: str, part: Part) -> str:
    """Return a part's text, without the marks that part it from its neighbours."""
    return text[part.start : part.end].strip(_OUTER_MARKS)


def joined(text: str, parts: Sequence[Part], kept: Sequence[bool]) -> str:
    """Return the text of the kept parts. Neighbours keep what stood between them."""
    if all(kept):
        return text
    columns: list[list[str]] = [[] for _ in range(text.count(BETWEEN_COLUMNS) + 1)]
    pairs = zip(parts, kept, strict=True)
    for (column, is_kept), group in groupby(pairs, lambda pair: (pair[0].column, pair[1])):
        if is_kept:
            run = [part for part, _ in group]
            columns[column].append(text_of(text, run[0]._replace(end=run[-1].end)))
    return BETWEEN_COLUMNS.join("\n".join(runs) for runs in columns)


def _lines(text: str) -> Iterator[tuple[int, int, int]]:
    """Yield where each line starts and ends, and its depth. A wrapped line counts as one."""
    lines = list(_LINE.finditer(text))
    headers = 0
    pending: tuple[int, int, int] | None = None
    for number, line in enumerate(lines):
        if number and _starts_header(lines[number : number + _HEADER_LINES + 1]):
            headers += 1
        # Nothing shows where a mail under a header ends, so a postscript may be the sender's own.
        depth = line["marks"].count(">") + (0 if _POSTSCRIPT.match(line["text"]) else headers)
        if pending and pending[2] == depth and _continues(lines[number - 1], line):
            pending = pending[0], line.end(), depth
            continue
        if pending:
            yield pending
        pending = line.start("text"), line.end(), depth
    if pending:
        yield pending


def _starts_header(lines: Sequence[re.Match[str]]) -> bool:
    """Tell whether these lines are the header of an earlier mail."""
    first, *rest = (line["text"] for line in lines)
    if not _FROM.match(first):
        return False
    return sum(bool(_HEADER_FIELD.match(line)) for line in rest) >= _HEADER_FIELDS


def _continues(above: re.Match[str], line: re.Match[str]) -> bool:
    """Tell whether a line is the rest of the one above it."""
    is_long = len(above["text"]) >= _WRAPPED_LINE and above["text"].count(" ") >= _WRAPPED_SPACES
    return is_long and line.start() == above.end() + 1 and line["text"][0].islower()


def _sentences(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of a line's sentences, and of the labels in front of them."""
    breaks = [match.end() for match in _SENTENCE_BREAK.finditer(text, start, end)]
    for first, last in pairwise([start, *breaks, end]):
        if not _CONTENT.search(text, first, last):
            continue
        head = text[first : min(last, first + _EDGE_CHARACTERS)]
        sentence_start = first
        may_have_label = ":" in head or "=" in head or not head.isascii()
        for label in _LABEL_END.finditer(head) if may_have_label else ():
            label_end = first + label.end()
            value = text[label_end : min(last, label_end + _EDGE_CHARACTERS)]
            if word_count(value) >= _FIELD_WORDS:
                yield sentence_start, label_end
                sentence_start = label_end
        yield sentence_start, last


def _clauses(text: str, start: int, end: int, openers: Collection[str]) -> list[tuple[int, int]]:
    """Return the spans of the short clauses at a sentence's two ends, and of what lies between."""
    breaks = []
    if _CLAUSE_HINT.search(text, start, end):
        breaks = [
            match.end()
            for match in _CLAUSE_BREAK.finditer(text, start, end)
            if match["capitalised"] is None or match["capitalised"] in openers
        ]
    greeting = _GREETING.match(text, start, end)
    if greeting and not any(place <= greeting.end() + _NAME_CHARACTERS for place in breaks[:1]):
        breaks.insert(0, greeting.end())
    if not breaks:
        return [(start, end)]
    opening, closing = [start], [end]
    for place in breaks[:_MOST_CLAUSES]:
        if not _is_short(text, opening[-1], place, _OPENING_WORDS):
            break
        opening.append(place)
    for place in reversed(breaks[len(opening) - 1 :][-_MOST_CLAUSES:]):
        if not _is_short(text, place, closing[-1], _CLOSING_WORDS):
            break
        closing.append(place)
    return list(pairwise([*opening, *reversed(closing)]))


def _is_short(text: str, start: int, end: int, most_words: int) -> bool:
    return end - start <= _EDGE_CHARACTERS and word_count(text[start:end]) <= most_words


def word_count(text: str) -> int:
    """Count the words of a text. In Chinese and Japanese, two signs count as one."""
    signs = 0 if text.isascii() else sum("\u3040" <= sign <= "\u9fff" for sign in text)
    return len(text.split()) + signs // 2
