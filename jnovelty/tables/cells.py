"""Values in and out of the cells of a CSV file, which a spreadsheet may take for formulas."""

import re
from datetime import date, time

import simplejson

# Apostrophes count too, so that `unguarded` undoes `guarded` for every text.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"'*-\d+(\.\d+)?")


def _looks_like_formula(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _NEGATIVE_NUMBER.fullmatch(text)


def guarded(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would take for a formula."""
    return "'" + text if _looks_like_formula(text) else text


def unguarded(cell: str) -> str:
    """Remove the apostrophe that `guarded` adds."""
    return cell[1:] if cell.startswith("'") and _looks_like_formula(cell) else cell


def to_json(value: object, ascii_only: bool = False) -> str:
    """Write a value as JSON. Decimals keep their digits, and NaN becomes null."""
    return simplejson.dumps(
        value, ensure_ascii=ascii_only, ignore_nan=True, encoding=None, default=_as_string
    )


def _as_string(value: object) -> str:
    """Write a date or a time in ISO format, and anything else as `str` does."""
    return value.isoformat() if isinstance(value, date | time) else str(value)


def to_text(value: object) -> str:
    """Write any value as a cell's text. Booleans, lists and objects become JSON."""
    if value is None:
        return ""
    if isinstance(value, str):
        return value
    return to_json(value) if isinstance(value, bool | list | tuple | dict) else _as_string(value)
