"""Reading text files: telling their kind, and CSV, TSV and one text a line."""

import csv
import gzip
import io
import re
import zlib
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
from jnovelty.tables.json_rows import LONGEST_ROW
from jnovelty.tables.records import Grid, Numbered, Oddities, Opened, is_empty, under_header
from jnovelty.tables.source import Source, format_of

_SEPARATORS = "\t;,|"
_JSON = re.compile(r"""\s*(\[\s*($|[{"])|\{\s*($|"))""")
_HEADER_CHARACTERS = 50_000
_EXCEL_HINT = re.compile(r'(?i)"?sep=.?"?\W*')


def open_text(source: Source, file: BinaryIO) -> Opened:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    kind, lines = format_of(source), lines_of(source, file)
    if kind == "rasa":
        return rasa.open_files(source, [(source, lines)])
    if kind == "fasttext":
        return fasttext.open_lines(source, _whole(source, lines))
    leading, first, size = [], "", 0
    for line in lines:  # up to the end of the first row that holds something
        leading.append(line)
        first += line if first or line.strip(_SEPARATORS + " \r\n") else ""
        if (size := size + len(line)) > _HEADER_CHARACTERS or (first and first.count('"') % 2 == 0):
            break
    first, lines = first[:_HEADER_CHARACTERS], chain(leading, lines)
    if kind == "txt" and not source.format:
        kind = _kind_of_text(source, first)
    if kind in ("csv", "tsv"):
        if _EXCEL_HINT.fullmatch(first):
            hint = f"{first.strip()!r} is Excel's hint of the separator, and no header"
            raise source.problem(len(leading), f"{hint}. Delete that line")
        return _delimited(source, _whole(source, lines), _dialect(first))
    if kind == "txt":
        return Opened([source.text_column], _plain(source, _whole(source, lines)), {})
    if first.lstrip().startswith("["):
        return Opened(None, json_rows.of_array(source, lines), {})
    return Opened(None, json_rows.of_lines(source, _whole(source, lines)), {})


def _whole(source: Source, lines: Iterable[str]) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if len(line) >= LONGEST_ROW:
            raise json_rows.too_long(source, number)
        yield line


def _kind_of_text(source: Source, first: str) -> str:
    if _JSON.match(first):
        return "jsonl"
    if fasttext.starts_with_label(first):
        notify("table", f"{source.name} looks like fastText's format. Add --input-format fasttext")
    if _EXCEL_HINT.fullmatch(first):
        return "csv"
    dialect = _dialect(first)
    names = [
        cell.strip().casefold()
        for cell in next(csv.reader(io.StringIO(first, None), **dialect), [])
    ]
    # As in "Call, text, or write": spaces both after the commas and between them.
    prose = dialect.get("skipinitialspace") and any(" " in name for name in names)
    usual = source.usual and set(map(str.casefold, source.usual)) <= set(names)
    if source.text_columns != ("text",) or usual or ("text" in names and not prose):
        return "csv"
    if len(names) > 1 and not prose:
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
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{source.name} is not a whole gzip file ({error}). Copy it again"
        ) from None


def _dialect(header: str) -> dict[str, Any]:
    sniffer = csv.Sniffer()
    # A column's name may hold another separator, as in `text;label;Amount, EUR`.
    sniffer.preferred = sorted(_SEPARATORS, key=header.count, reverse=True)
    try:
        found = sniffer.sniff(
            " ".join(header.splitlines()), "\t" if "\t" in header.strip() else _SEPARATORS
        )
    except csv.Error:  # no separator, so one column, in which a comma is just text
        return {"delimiter": "\x1f"}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}


def _delimited(source: Source, lines: Iterable[str], dialect: dict[str, Any]) -> Opened:
    reader, odd = csv.reader(lines, strict=True, **dialect), Oddities(source)

    def grid() -> Grid:
        start, width = 1, 0
        try:
            for row in reader:
                if not is_empty(row):
                    width = width or len(row)
                    if len(row) != width:
                        odd.note(
                            start, "with more or fewer cells than the header. Check the separators"
                        )
                    if reader.line_num > start and _swallows_rows(row, dialect["delimiter"]):
                        odd.note(
                            start,
                            "with a quoted cell that looks like several rows. Check its quotes",
                        )
                yield start, [cells.unguarded(cell) for cell in row]
                start = reader.line_num + 1
        except csv.Error as error:
            raise source.problem(
                start,
                f"a quotation mark is unclosed or misplaced ({error!s}). Put the whole cell in "
                'quotes, and write each " inside it as ""',
            ) from None

    return under_header(source, grid(), odd)


def _swallows_rows(row: list[str], separator: str) -> bool:
    """Whether a cell runs over lines that each have a row's separators, as two stray quotes do."""
    between = re.compile(re.escape(separator) + r"\S")
    full_lines = ([len(between.findall(line)) for line in cell.splitlines()[:-1]] for cell in row)
    return any(
        counts and all(counts) and set(counts[1:]) <= {len(row) - 1} for counts in full_lines
    )


def _plain(source: Source, lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, {source.text_column: line.rstrip("\r\n")}
