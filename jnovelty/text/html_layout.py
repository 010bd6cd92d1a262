"""Lay HTML out as lines of plain text, much as a mail client shows it."""

import html
import re
from collections import Counter
from enum import Enum, auto
from html.entities import html5
from itertools import groupby
from typing import NamedTuple

from jnovelty.text.html_tags import BLOCKS, CELLS, ROWS, Tag, tokens

# Unlike `html.unescape`, this needs the semicolon, or "&notice" would lose its "not".
ENTITY = re.compile(r"&(?:#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};|nbsp)")

# The classes and ids of the elements in which mail clients put an earlier mail.
_QUOTE_MARKS = frozenset(
    [
        "gmail_quote",
        "mail-editor-reference-message-container",
        "moz-cite-prefix",
        "moz-forward-container",
        "olk_src_body_section",
        "protonmail_quote",
        "yahoo_quoted",
        "zmail_extra",
    ]
)
# Outlook marks only the earlier mail's header. All that follows it is quoted too.
_QUOTE_HEADER_MARKS = frozenset(["divrplyfwdmsg", "x_divrplyfwdmsg"])
# The elements that an opening tag ends, since their own closing tags may be left out.
_ENDED_BY = dict.fromkeys(BLOCKS | ROWS, ("p",)) | {
    "li": ("p", "li"),
    "td": ("p", "td", "th"),
    "th": ("p", "td", "th"),
    "tr": ("p", "td", "th", "tr"),
}
_LINE_END = re.compile(r"\r\n?|\n")


class _Gap(Enum):
    """What stands between two runs of text."""

    BREAK = auto()
    BLOCK = auto()
    CELL = auto()
    ROW = auto()


_GAPS = (
    dict.fromkeys(BLOCKS, _Gap.BLOCK)
    | dict.fromkeys(CELLS, _Gap.CELL)
    | dict.fromkeys(ROWS, _Gap.ROW)
    | {"br": _Gap.BREAK}
)


class _Run(NamedTuple):
    """Some text with no tag in it."""

    text: str
    is_quoted: bool


class _Element(NamedTuple):
    """An element that is open."""

    name: str
    hides_from: int | None  # if it is hidden, the number of pieces before it
    is_quoted: bool
    keeps_lines: bool


def decoded(text: str) -> str:
    """Replace each entity by its character. What only looks like an entity stays."""

    def character(match: re.Match[str]) -> str:
        entity = match[0]
        return html.unescape(entity) if entity[1] == "#" else html5.get(entity[1:], entity)

    return ENTITY.sub(character, text)


def laid_out(markup: str) -> str:
    """Return the lines that a reader sees of a text that is known to be HTML.

    Quoted lines start with one "> ", however deep the quotation is.
    """
    page = _Page()
    for token in tokens(markup):
        if isinstance(token, str):
            page.add_text(token)
        elif token.closes:
            page.close(token.name)
        else:
            page.open(token)
    return _joined(page.pieces)


class _Page:
    """The runs and gaps so far, and the elements that are still open.

    A hidden element's pieces are removed when it ends, so one that never ends hides nothing.
    """

    def __init__(self) -> None:
        self.pieces: list[_Run | _Gap] = []
        self._open = [_Element("", hides_from=None, is_quoted=False, keeps_lines=False)]
        self._open_counts: Counter[str] = Counter()
        self._is_rest_quoted = False

    def add_text(self, text: str) -> None:
        """Add the text between two tags."""
        element = self._open[-1]
        is_quoted = element.is_quoted or self._is_rest_quoted
        lines = _LINE_END.split(text) if element.keeps_lines else [text]
        for number, line in enumerate(lines):
            if number:
                self.pieces.append(_Gap.BREAK)
            self.pieces.append(_Run(decoded(line), is_quoted))

    def open(self, tag: Tag) -> None:
        """Start an element."""
        while self._open[-1].name in _ENDED_BY.get(tag.name, ()):
            self._close_innermost()
        self._add_gap(tag.name)
        if tag.marks & _QUOTE_HEADER_MARKS:
            self._is_rest_quoted = True
        if tag.is_empty:
            return
        parent = self._open[-1]
        is_quote = tag.name == "blockquote" or bool(tag.marks & _QUOTE_MARKS)
        element = _Element(
            name=tag.name,
            # A page that is hidden as a whole is waiting for a script to show it.
            hides_from=len(self.pieces) if tag.is_hidden and tag.name != "body" else None,
            is_quoted=parent.is_quoted or is_quote,
            keeps_lines=parent.keeps_lines or tag.keeps_lines,
        )
        self._open.append(element)
        self._open_counts[tag.name] += 1

    def close(self, name: str) -> None:
        """End the innermost element of this name, and all that are open inside it."""
        if not self._open_counts[name]:
            self._add_gap(name)
            return
        while self._open[-1].name != name:
            self._close_innermost()
        self._close_innermost()

        # Gmail puts the answers between and beneath quotations inside its container.
        parent = self._open[-1]
        if name == "blockquote" and parent.is_quoted and parent.name != "blockquote":
            self._open[-1] = parent._replace(is_quoted=self._open[-2].is_quoted)

    def _close_innermost(self) -> None:
        element = self._open.pop()
        self._open_counts[element.name] -= 1
        if element.hides_from is not None:
            del self.pieces[element.hides_from :]
        self._add_gap(element.name)

    def _add_gap(self, name: str) -> None:
        if name in _GAPS:
            self.pieces.append(_GAPS[name])


def _line_ends(gaps: list[_Gap]) -> int:
    """Return how many line ends the gaps between two runs come to: none, one or two."""
    if _Gap.CELL in gaps and _Gap.ROW not in gaps:
        return 0
    # A break at the end of a block adds nothing, and one at the start is an empty line.
    has_empty_line = _Gap.BREAK in gaps[1:]
    return 2 if has_empty_line else 1


def _joined(pieces: list[_Run | _Gap]) -> str:
    """Join the runs into lines, with single spaces and at most one empty line in a row."""
    lines: list[list[_Run]] = [[]]
    gaps: list[_Gap] = []
    for piece in pieces:
        if isinstance(piece, _Gap):
            gaps.append(piece)
        elif not gaps:
            lines[-1].append(piece)
        elif piece.text.strip():
            line_ends = _line_ends(gaps)
            lines.extend([] for _ in range(line_ends))
            lines[-1].append(piece._replace(text=" " + piece.text))
            gaps = []

    shown = []
    for runs in lines:
        if not runs:
            shown.append("")
        for is_quoted, alike in groupby(runs, key=lambda run: run.is_quoted):
            words = "".join(run.text for run in alike).split()
            if words:
                shown.append(" ".join([">", *words] if is_quoted else words))
    return "\n".join(shown).strip()
