"""The visible text of a message that is HTML. Any other message is left as it is.

People also write about tags and paste code, so a tag alone proves nothing. A text is HTML if its
tags stand where a program would put them. When in doubt it is plain, which loses no word.
"""

import re
from itertools import pairwise

from jnovelty.text.html_layout import ENTITY, decoded, laid_out
from jnovelty.text.html_tags import BLOCKS, CELLS, ROWS, Tag, tokens

_DOCUMENT_TAGS = frozenset(["html", "head", "body", "meta"])
_LAYOUT_TAGS = BLOCKS | CELLS | ROWS | {"br"}
# A text that starts with one of these is a snippet of code, and no message.
_CONTROL_TAGS = frozenset(["button", "form", "iframe", "input", "option", "select", "textarea"])

_EMPTY_LINE = re.compile(r"\n[ \t\r]*+\n")
# In the text between HTML's tags: Markdown's fence, or a closing tag of some other language.
_CODE = re.compile(r"```|</[A-Za-z][\w.-]*+>")
# What follows a tag that is a word of the sentence, as in "<div> is" and "<div>s are".
_AFTER_MENTION = re.compile(r"[ \t]++\S|s\b|['\u2019,.:;?/-]")
# What follows a snippet that is the subject of the sentence, as in "<p>a</p> is too wide".
_AFTER_SNIPPET = re.compile(r" [a-z]")
_PROSE_END = re.compile(r"[\w.,:;!?)\u2026\u3002\uff01\uff0c\uff1f]")
_JOINED_ENTITY = re.compile(rf"\w{ENTITY.pattern}|{ENTITY.pattern}(?!s\b)\w")


def visible_text(text: str) -> str:
    """Return the lines that a reader of this HTML would see, or a plain text unchanged.

    Quoted lines start with "> ". Apply it only once, since the visible text may show markup.
    """
    if _is_markup(text):
        return laid_out(text)
    if not _is_escaped(text):
        return text
    unescaped = decoded(text)  # a program may have escaped a whole HTML message
    return laid_out(unescaped) if _is_markup(unescaped) else unescaped


def has_html(text: str) -> bool:
    """Tell whether a text is HTML, or was escaped for it."""
    return _is_markup(text) or _is_escaped(text)


def _is_escaped(text: str) -> bool:
    """Tell whether a program escaped the text, as in "can&#39;t".

    Such a text has no "<" or "&" of its own. An entity that stands alone may be a mention.
    """
    if "&" not in text or "<" in text or "`" in text:
        return False
    if text.count("&") != len(ENTITY.findall(text)):
        return False
    return bool(_JOINED_ENTITY.search(text)) and decoded(text) != text


def _is_markup(text: str) -> bool:
    """Tell whether the text's tags are its layout, and not something that it talks about."""
    if "<" not in text or ">" not in text:
        return False
    pieces = [piece for piece in tokens(text) if isinstance(piece, Tag) or piece.strip()]
    if len(pieces) < 2:
        return False
    first = pieces[0]
    if isinstance(first, str):
        return _is_prose_with_breaks(pieces)
    if first.name in _CONTROL_TAGS:
        return False
    if _starts_with_mention(first, pieces):
        return _is_prose_with_breaks(pieces)
    if first.name in _DOCUMENT_TAGS:
        return True
    return not _is_typed(pieces) and not _is_snippet(pieces)


def _starts_with_mention(first: Tag, pieces: list[Tag | str]) -> bool:
    """Tell whether the first tag is a word of a sentence, as in "<div> or <span>?"."""
    if isinstance(pieces[1], Tag) or not _AFTER_MENTION.match(pieces[1]):
        return False
    closed = [piece.name for piece in pieces if isinstance(piece, Tag) and piece.closes]
    is_enclosed = first.name in closed and isinstance(pieces[-1], Tag)
    return not is_enclosed


def _is_snippet(pieces: list[Tag | str]) -> bool:
    """Tell whether a text that starts with markup goes on to talk about it."""
    tags = [piece for piece in pieces if isinstance(piece, Tag)]
    last = pieces[-1]
    if isinstance(last, Tag) or any(tag.is_hidden or tag.name == "br" for tag in tags):
        return False
    has_layout = any(tag.name in _LAYOUT_TAGS for tag in tags)
    return not has_layout or bool(_AFTER_SNIPPET.match(last))


def _outermost(pieces: list[Tag | str]) -> list[Tag | str]:
    """Return the pieces that lie inside no element."""
    outermost = []
    depth = 0
    for piece in pieces:
        if isinstance(piece, Tag) and piece.closes:
            depth = max(depth - 1, 0)
        if depth == 0:
            outermost.append(piece)
        if isinstance(piece, Tag) and not (piece.closes or piece.is_empty):
            depth += 1
    return outermost


def _is_typed(pieces: list[Tag | str]) -> bool:
    """Tell whether the text has code or paragraphs that lie outside every element."""
    texts = [piece for piece in _outermost(pieces) if isinstance(piece, str)]
    return any(_CODE.search(text) or _EMPTY_LINE.search(text) for text in texts)


def _is_prose_with_breaks(pieces: list[Tag | str]) -> bool:
    """Tell whether tags end the lines of a text, as in "Hello,<br>my card is lost"."""
    outermost = _outermost(pieces)
    tags = [piece for piece in outermost if isinstance(piece, Tag)]
    leaves_element_open = bool(tags) and not (tags[-1].closes or tags[-1].is_empty)
    if leaves_element_open or _is_typed(pieces):
        return False

    quotation_marks = 0
    for before, tag in pairwise(outermost):
        if isinstance(before, str):
            quotation_marks += before.count('"') + before.count("`")
        is_in_string = quotation_marks % 2 == 1
        if isinstance(tag, str) or tag.name not in ("br", "div", "p") or is_in_string:
            continue
        if isinstance(before, Tag):
            if tag.name == "br" and (before.closes or before.name == "br"):
                return True
        elif not tag.closes and _PROSE_END.match(before[-1]):
            return True
    return False
