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
_DEEPEST = 100  # levels of nesting in a row
_MOST_PARTS = 1_000_000  # lists and objects on one level of a row
_DECODER = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=True)
_ERRORS = ValueError, RecursionError, ArithmeticError
_SPACE = re.compile(r"[ \t\r\n]*")
_PIECE = 1 << 16  # the fewest characters of an array that are read at once
_NEAR_THE_END = 16  # an error within this many characters of the buffer's end may be a cut value


def of_lines(source: Source, lines: Iterable[str]) -> Numbered:
    """Yield a record for each line of JSON Lines that is not blank."""
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                value = _DECODER.decode(line.rstrip())
            except _ERRORS as error:
                raise _invalid(source, number, error) from None
            yield _record(source, number, value, line)


def of_array(source: Source, pieces: Iterable[str]) -> Numbered:
    """Yield a record for each value of a JSON array, whose text may be cut anywhere."""
    for number, (value, text) in enumerate(_ArrayParser(source, iter(pieces)).values(), 1):
        yield _record(source, number, value, text)


class _ArrayParser:
    """A parser of one JSON array, which holds only the text from the current row on."""

    def __init__(self, source: Source, pieces: Iterator[str]) -> None:
        self._source = source
        self._pieces = pieces
        self._buffer = ""
        self._position = 0  # of the first character in the buffer that is not parsed yet
        self._first_line = 1  # the line of the file on which the buffer starts

    def values(self) -> Iterator[tuple[Any, str]]:
        """Yield each value of the array, with the text that it was parsed from."""
        self._expect("[")
        if self._peek() == "]":
            self._expect("]")
        else:
            yield self._parse_value()
            while self._expect(",", "]") == ",":
                yield self._parse_value()
        self._expect("")

    def _read_more(self) -> bool:
        """Extend the buffer, and tell whether the file had any more.

        It reads at least as much again, so that a long row is parsed only a few times.
        """
        unparsed = self._buffer[self._position :]
        pieces = []
        size = 0
        while size < max(len(unparsed), _PIECE):
            piece = next(self._pieces, "")
            if not piece:
                break
            pieces.append(piece)
            size += len(piece)
        if not pieces:
            return False
        self._first_line = self._line_at(self._position)
        self._buffer = "".join([unparsed, *pieces])
        self._position = 0
        return True

    def _peek(self) -> str:
        """Skip white space, and return the next character, or "" at the end of the file."""
        while True:
            space = _SPACE.match(self._buffer, self._position)
            self._position = space.end()  # type: ignore[union-attr]
            if self._position < len(self._buffer):
                return self._buffer[self._position]
            if not self._read_more():
                return ""

    def _expect(self, *allowed: str) -> str:
        """Take the next character, which must be one of those allowed."""
        character = self._peek()
        if character not in allowed:
            expected = " or ".join(repr(option) if option else "the end" for option in allowed)
            raise _invalid(self._source, self._line_at(self._position), f"Expecting {expected}")
        self._position += 1
        return character

    def _parse_value(self) -> tuple[Any, str]:
        """Take the next value and its text, reading on for as long as it seems to be cut off."""
        self._peek()
        while True:
            start = self._position
            try:
                value, self._position = _DECODER.raw_decode(self._buffer, start)
                return value, self._buffer[start : self._position]
            except _ERRORS as error:
                error_position = getattr(error, "pos", start)
                is_near_the_end = error_position > len(self._buffer) - _NEAR_THE_END
                is_cut_off = is_near_the_end or "Unterminated" in str(error)
                if is_cut_off and len(self._buffer) - start > LONGEST_ROW:
                    raise too_long(self._source, self._line_at(start)) from None
                if not (is_cut_off and self._read_more()):
                    raise _invalid(self._source, self._line_at(error_position), error) from None

    def _line_at(self, position: int) -> int:
        return self._first_line + self._buffer.count("\n", 0, position)


def too_long(source: Source, line: int) -> InputError:
    """Return the error for a row that is longer than any text may be."""
    limit = f"past the limit of {MAX_CHARACTERS:,} characters in a text. Shorten or split it"
    return source.problem(line, limit)


def _invalid(source: Source, line: int, error: Exception | str) -> InputError:
    """Return the error for a line that is not JSON."""
    reason = error if isinstance(error, str) else getattr(error, "msg", "too deep or too long")
    return source.problem(
        line,
        f"not valid as JSON rows ({reason}). "
        "Write each object on one line, or one array of objects with nothing around it",
    )


def _record(source: Source, number: int, value: object, text: str) -> tuple[int, Record]:
    """Check a parsed row, and return it as a numbered record. A bare string is a text."""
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
    """Tell whether a value's lists and objects keep to the limits on their depth and number."""
    level = [value]
    for _ in range(_DEEPEST):
        next_level: list[Any] = []
        for container in level:
            children = container.values() if isinstance(container, dict) else container
            next_level.extend(child for child in children if isinstance(child, dict | list))
        if not next_level:
            return True
        if len(next_level) > _MOST_PARTS:
            return False
        level = next_level
    return False
