"""Reading fastText's lines, and doccano's export in that format.

doccano writes a text's labels, the text and its comments with a space between them, as one cell of
a CSV file. So a line with a comma, a quotation mark or a line break is in quotes, and one with no
comment ends in a space.
"""

import csv
import re
from collections.abc import Iterator
from itertools import chain

from jnovelty.core.errors import listing
from jnovelty.core.notices import notify
from jnovelty.tables.records import Numbered, Opened, as_cell
from jnovelty.tables.source import Source

_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S+)\s?")
_DOCCANO_COMMENT = " __comment__"


def starts_with_label(line: str) -> bool:
    """Tell whether a line starts as fastText's do, in quotes or not."""
    return line.removeprefix('"').startswith(_PREFIX)


def open_lines(source: Source, lines: Iterator[str]) -> Opened:
    """Read each line's `__label__` words as its labels, and the rest as its text."""
    return Opened([source.text_column, source.label_column], _records(source, lines), {})


def _records(source: Source, lines: Iterator[str]) -> Numbered:
    """Yield a record for each example, and warn if doccano seems to have written the file."""
    is_of_doccano = True
    all_labels: set[str] = set()
    for number, line in _unquoted(source, lines):
        if not line.strip():
            continue
        if not (line.endswith(" ") or _DOCCANO_COMMENT in line):
            is_of_doccano = False
        line = line.partition(_DOCCANO_COMMENT)[0]
        labels = _LABEL.findall(line)
        all_labels.update(labels)
        text = _LABEL.sub("", line).strip()
        yield number, {source.text_column: text, source.label_column: as_cell(labels)}

    if is_of_doccano and all_labels:
        notify(
            "table",
            f"{source.name} looks like doccano's fastText export, which does not show where a "
            "label with a space ends. Each label was read up to its first space: "
            f"{listing(sorted(all_labels), 30)}. If any is cut short, export JSONL instead",
        )


def _unquoted(source: Source, lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Yield each example with the number of its first line. One in quotes may take several."""
    number = 1
    for line in lines:
        has_no_label = line.startswith('" ') and _PREFIX not in line
        if not (line.startswith('"' + _PREFIX) or has_no_label):
            yield number, line.rstrip("\r\n")
            number += 1
            continue
        reader = csv.reader(chain([line], lines), strict=True)
        try:
            [example] = next(reader)
        except (csv.Error, ValueError):
            raise source.problem(
                number,
                "a quotation mark is unclosed or misplaced. Put the whole line in quotes, and "
                'write each " inside it as ""',
            ) from None
        yield number, example
        number += reader.line_num
