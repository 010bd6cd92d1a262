"""Reading text files: telling their kind, and CSV, TSV and one text a line."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, cast

from charset_normalizer.utils import identify_sig_or_bom

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import has_surrogate
from jnovelty.core.notices import notify
from jnovelty.runtime.progress import log
from jnovelty.tables import cells, fasttext, json_rows, rasa
from jnovelty.tables.columns import MAIL_COLUMNS
from jnovelty.tables.json_rows import LONGEST_ROW
from jnovelty.tables.records import Grid, Numbered, Oddities, Opened, is_empty, under_header
from jnovelty.tables.source import Source, format_of

_SEPARATORS = "\t;,|"
_JSON = re.compile(r"""\s*(\[\s*($|[{"])|\{\s*($|"))""")
_HEADER_CHARACTERS = 50_000  # how much of a file is searched for its first row
_EXCEL_HINT = re.compile(r'(?i)"?sep=.?"?\W*')


def open_text(source: Source, file: BinaryIO) -> Opened:
    """Open a file in any of the text formats. Its first row settles what its name leaves open."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    kind = format_of(source)
    lines = lines_of(source, file)
    if kind == "rasa":
        return rasa.open_files(source, [(source, lines)])
    if kind == "fasttext":
        return fasttext.open_lines(source, _whole_lines(source, lines))

    leading_lines, first_row = _read_first_row(lines)
    lines = chain(leading_lines, lines)
    if kind == "txt" and not source.format:
        kind = _kind_of_text(source, first_row)
    if kind in ("csv", "tsv"):
        if _EXCEL_HINT.fullmatch(first_row):
            hint = f"{first_row.strip()!r} is Excel's hint of the separator, and no header"
            raise source.problem(len(leading_lines), f"{hint}. Delete that line")
        oddities = Oddities(source)
        dialect = _sniff_dialect(first_row)
        grid = _delimited_rows(source, _whole_lines(source, lines), dialect, oddities)
        return under_header(source, grid, oddities)
    if kind == "txt":
        records = _one_text_a_line(source, _whole_lines(source, lines))
        return Opened([source.text_column], records, {})
    if first_row.lstrip().startswith("["):
        return Opened(None, json_rows.of_array(source, lines), {})
    return Opened(None, json_rows.of_lines(source, _whole_lines(source, lines)), {})


def _read_first_row(lines: Iterator[str]) -> tuple[list[str], str]:
    """Read to the end of the first row that holds something. Return the lines read, and the row."""
    leading_lines = []
    first_row = ""
    size = 0
    for line in lines:
        leading_lines.append(line)
        size += len(line)
        if first_row or line.strip(_SEPARATORS + " \r\n"):
            first_row += line
        if size > _HEADER_CHARACTERS:
            break
        if first_row and first_row.count('"') % 2 == 0:  # no quoted cell runs on to the next line
            break
    return leading_lines, first_row[:_HEADER_CHARACTERS]


def _whole_lines(source: Source, lines: Iterable[str]) -> Iterator[str]:
    """Pass the lines on, and refuse one so long that it came in pieces."""
    for number, line in enumerate(lines, 1):
        if len(line) >= LONGEST_ROW:
            raise json_rows.too_long(source, number)
        yield line


def _kind_of_text(source: Source, first_row: str) -> str:
    """Tell from its first row whether a file is JSON, a table, or one text a line."""
    if _JSON.match(first_row):
        return "jsonl"
    if fasttext.starts_with_label(first_row):
        notify("table", f"{source.name} looks like fastText's format. Add --input-format fasttext")
    if _EXCEL_HINT.fullmatch(first_row):
        return "csv"

    dialect = _sniff_dialect(first_row)
    header = next(csv.reader(io.StringIO(first_row, None), **dialect), [])
    names = [cell.strip().casefold() for cell in header]
    # As in "Call, text, or write": spaces both after the commas and between them.
    is_prose = dialect.get("skipinitialspace") and any(" " in name for name in names)
    user_named_columns = source.text_columns != ("text",)
    has_usual_columns = source.usual and all(name.casefold() in names for name in source.usual)
    has_default_columns = "text" in names or set(MAIL_COLUMNS) <= set(names)
    if user_named_columns or has_usual_columns or (has_default_columns and not is_prose):
        return "csv"
    if len(names) > 1 and not is_prose:
        log.info("Reading %s as one text a line. For a table, give --text-column.", source.name)
    return "txt"


def lines_of(source: Source, file: BinaryIO) -> Iterator[str]:
    """Decode a file, and yield its lines with their line ends.

    A byte-order mark settles the encoding. A line past `LONGEST_ROW` comes in pieces.
    """
    buffered = io.BufferedReader(cast(io.RawIOBase, file))
    number = 0
    try:
        encoding = identify_sig_or_bom(buffered.peek())[0] or source.encoding
        # Undecodable bytes come through as surrogates, so that the message can name their line.
        with io.TextIOWrapper(buffered, encoding, "surrogateescape", newline="") as text:
            for number, line in enumerate(iter(partial(text.readline, LONGEST_ROW), ""), 1):
                if has_surrogate(line) or (number == 1 and "\0" in line):
                    raise UnicodeError
                yield line.removeprefix("\ufeff") if number == 1 else line
    except LookupError:
        raise InputError(
            f"unknown encoding {source.encoding!r}. Try utf-8, cp1252 or utf-16"
        ) from None
    except UnicodeError:
        raise source.problem(
            max(number, 1),
            f"this is not {encoding.replace('_', '-')} text. Save the file as UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16-le. "
            "A workbook or a gzipped file needs its own extension",
        ) from None


def _sniff_dialect(header: str) -> dict[str, Any]:
    """Guess the options for `csv.reader` from a table's header."""
    sniffer = csv.Sniffer()
    # A column's name may hold another separator, as in `text;label;Amount, EUR`.
    sniffer.preferred = sorted(_SEPARATORS, key=header.count, reverse=True)
    separators = "\t" if "\t" in header.strip() else _SEPARATORS
    try:
        dialect = sniffer.sniff(" ".join(header.splitlines()), separators)
    except csv.Error:  # no separator, so one column, in which a comma is just text
        return {"delimiter": "\x1f"}
    return {"delimiter": dialect.delimiter, "skipinitialspace": dialect.skipinitialspace}


def _delimited_rows(
    source: Source, lines: Iterable[str], dialect: dict[str, Any], oddities: Oddities
) -> Grid:
    """Yield the cells of each row of a CSV or TSV file, with the number of the row's first line."""
    reader = csv.reader(lines, strict=True, **dialect)
    first_line = 1
    header_width = 0
    try:
        for row in reader:
            if not is_empty(row):
                header_width = header_width or len(row)
                if len(row) != header_width:
                    oddities.note(
                        first_line, "with more or fewer cells than the header. Check the separators"
                    )
                if reader.line_num > first_line and _swallows_rows(row, dialect["delimiter"]):
                    oddities.note(
                        first_line,
                        "with a quoted cell that looks like several rows. Check its quotes",
                    )
            yield first_line, [cells.unguarded(cell) for cell in row]
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise source.problem(
            first_line,
            f"a quotation mark is unclosed or misplaced ({error!s}). Put the whole cell in "
            'quotes, and write each " inside it as ""',
        ) from None


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Tell whether a cell runs over lines that each have a row's separators.

    Two stray quotation marks make such a cell of the rows between them.
    """
    between_cells = re.compile(re.escape(separator) + r"\S")
    for cell in row:
        counts = [len(between_cells.findall(line)) for line in cell.splitlines()[:-1]]
        if counts and all(counts) and all(count == len(row) - 1 for count in counts[1:]):
            return True
    return False


def _one_text_a_line(source: Source, lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, {source.text_column: line.rstrip("\r\n")}
