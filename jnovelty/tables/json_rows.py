"""Reading JSON Lines, and a JSON array one row at a time."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import simplejson

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import MAX_CHARACTERS, has_surrogate
from jnovelty.tables import cells
from jnovelty.tables.records import Numbered, Record
from jnovelty.tables.source import Source

# Room for a text at its limit, with every character escaped.
LONGEST_ROW = 16 * MAX_CHARACTERS
_DEEPEST, _MOST_PARTS = 100, 1_000_000
_DECODER = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=True)
_ERRORS = ValueError, RecursionError, ArithmeticError
_SPACE = re.compile(r"[ \t\r\n]*")
_PIECE = 1 << 16


def of_lines(source: Source, lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = _DECODER.decode(line.rstrip())
            except _ERRORS as error:
                raise _invalid(source, number, error) from None
            yield _record(source, number, value, line)


def of_array(source: Source, pieces: Iterable[str]) -> Numbered:
    for number, (value, text) in enumerate(_Array(source, iter(pieces)).values(), 1):
        yield _record(source, number, value, text)


class _Array:
    """It holds only the text from the current row on."""

    def __init__(self, source: Source, pieces: Iterator[str]) -> None:
        self._source, self._pieces = source, pieces
        self._text, self._at, self._line = "", 0, 1  # the line on which `_text` starts

    def _read_more(self) -> bool:
        """At least as much again, so that a long row is parsed only a few times."""
        rest, more, size = self._text[self._at :], [], 0
        while size < max(len(rest), _PIECE) and (piece := next(self._pieces, "")):
            more.append(piece)
            size += len(piece)
        if size:
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([rest, *more]), 0
        return bool(size)

    def _next_sign(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        self._next_sign()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                text, self._at = self._text[self._at : end], end
                return value, text
            except _ERRORS as error:
                pos, long = (
                    getattr(error, "pos", self._at),
                    len(self._text) - self._at > LONGEST_ROW,
                )
                cut = pos > len(self._text) - 16 or "Unterminated" in str(error)
                if cut and long:
                    raise too_long(self._source, self._line_at(self._at)) from None
                if not (cut and self._read_more()):
                    raise _invalid(self._source, self._line_at(pos), error) from None

    def _line_at(self, place: int) -> int:
        return self._line + self._text.count("\n", 0, place)

    def _take(self, *signs: str) -> str:
        if (sign := self._next_sign()) not in signs:
            wanted = " or ".join(repr(own) if own else "the end" for own in signs)
            raise _invalid(self._source, self._line_at(self._at), f"Expecting {wanted}")
        self._at += 1
        return sign

    def values(self) -> Iterator[tuple[Any, str]]:
        self._take("[")
        sign = self._take("]") if self._next_sign() == "]" else ","
        while sign == ",":
            yield self._value()
            sign = self._take(",", "]")
        self._take("")


def too_long(source: Source, line: int) -> InputError:
    limit = f"past the limit of {MAX_CHARACTERS:,} characters in a text. Shorten or split it"
    return source.problem(line, limit)


def _invalid(source: Source, line: int, error: Exception | str) -> InputError:
    reason = error if isinstance(error, str) else getattr(error, "msg", "too deep or too long")
    return source.problem(
        line,
        f"not valid as JSON rows ({reason}). "
        "Write each object on one line, or one array of objects with nothing around it",
    )


def _record(source: Source, number: int, value: object, text: str) -> tuple[int, Record]:
    if isinstance(value, str):
        value = {source.text_column: value}
    if not isinstance(value, dict):
        raise source.problem(
            number, f'expected an object such as {{"{source.text_column}": "..."}}'
        )
    # Both checks are slow, so the text is asked first whether they could fail.
    if text.count("[") + text.count("{") > _DEEPEST and not _is_shallow(value):
        raise source.problem(
            number, f"past the limit of {_DEEPEST} levels, or {_MOST_PARTS:,} nested values"
        )
    if ("\\ud" in text or "\\uD" in text) and has_surrogate(cells.to_json(value)):
        raise source.problem(number, "it holds half of a character (a lone surrogate). Remove that")
    return number, value


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(_DEEPEST):
        inner = (own.values() if isinstance(own, dict) else own for own in level)
        level = [own for part in inner for own in part if isinstance(own, dict | list)]
        if not 0 < len(level) <= _MOST_PARTS:
            break
    return not level
