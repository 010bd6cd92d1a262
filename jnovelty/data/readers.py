"""Each file format as numbered records, with no value retyped on the way.

A row's number is the one that the user's editor shows: its line in a text file, its row in Excel.
"""

import csv
import gzip
import io
import sys
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, BinaryIO, NamedTuple, TypeAlias
from zipfile import BadZipFile

import simplejson

from jnovelty.data import cells
from jnovelty.data.rows import MAX_CHARACTERS, SURROGATE
from jnovelty.data.source import Source, format_of
from jnovelty.errors import InputError, counted, warn

Record: TypeAlias = dict[str, Any]
Numbered: TypeAlias = Iterator[tuple[int, Record]]

_SEPARATORS = ",;\t|"
# Room for a text at its limit, with every character escaped.
_LONGEST_LINE = 16 * MAX_CHARACTERS


class Opened(NamedTuple):
    columns: list[str] | None  # None where each record names its own
    records: Numbered
    types: dict[str, Any]  # Arrow types, where the file has them


def open_records(source: Source, stack: ExitStack) -> Opened:
    kind = format_of(source)
    file: Any = (
        sys.stdin.buffer if source.path == "-" else stack.enter_context(open(source.path, "rb"))  # noqa: SIM115
    )
    if source.path.lower().endswith(".gz"):
        file = stack.enter_context(gzip.open(file))  # noqa: SIM115
    if kind in ("parquet", "xlsx"):
        return (_parquet if kind == "parquet" else _excel)(source, file)

    lines, leading = _lines(source, file), []
    for line in lines:
        leading.append(line)
        if line.strip(_SEPARATORS + " \r\n"):
            break
    first, lines = leading[-1] if leading else "", chain(leading, lines)
    if kind == "txt" and not source.format:
        kind = _kind_of_text(source, first)
    if kind in ("csv", "tsv"):
        return _delimited(source, lines, _dialect(first))
    if kind == "txt":
        return Opened([source.text_column], _plain(source, lines), {})
    whole = first.lstrip().startswith("[")
    return Opened(None, _json_array(source, lines) if whole else _json_lines(source, lines), {})


def _kind_of_text(source: Source, first: str) -> str:
    if first.lstrip().startswith(('{"', '[{"')):
        return "jsonl"
    header = next(csv.reader([first[:10_000].strip()], **_dialect(first)))
    return (
        "csv"
        if source.text_column.strip().casefold() in (cell.strip().casefold() for cell in header)
        else "txt"
    )


def _lines(source: Source, file: BinaryIO) -> Iterator[str]:
    # Undecodable bytes come through as surrogates, so that the message can name their line.
    try:
        text = io.TextIOWrapper(file, source.encoding, "surrogateescape", newline="")
    except LookupError:
        raise InputError(
            f"unknown encoding {source.encoding!r}. Try utf-8, cp1252 or utf-16"
        ) from None
    limit = -1 if format_of(source) == "json" else _LONGEST_LINE
    number = 0
    try:
        while line := text.readline(limit):
            number += 1
            if SURROGATE.search(line):
                raise UnicodeError
            if len(line) == limit:
                raise source.problem(
                    number,
                    f"past the limit of {MAX_CHARACTERS:,} characters in a text. "
                    "Shorten or split it",
                )
            yield line.removeprefix("\ufeff") if number == 1 else line
    except UnicodeError:
        raise source.problem(
            max(number, 1),
            f"this is not {source.encoding} text. Save the file as UTF-8, or name its encoding, "
            "as in --encoding cp1252 or --encoding utf-16",
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(
            f"{source.name} is not a whole gzip file ({error}). Copy it again"
        ) from None


def _dialect(header: str) -> dict[str, Any]:
    try:
        found = csv.Sniffer().sniff(header[:10_000], _SEPARATORS)
    except csv.Error:  # no separator, so one column, in which a comma is just text
        return {"delimiter": "\x1f"}
    return {"delimiter": found.delimiter, "skipinitialspace": found.skipinitialspace}


def _delimited(source: Source, lines: Iterable[str], dialect: dict[str, Any]) -> Opened:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
    reader = csv.reader(lines, strict=True, **dialect)

    def grid() -> Iterator[tuple[int, list[Any]]]:
        start = 1
        try:
            for row in reader:
                yield start, [cells.unguarded(cell) for cell in row]
                start = reader.line_num + 1
        except csv.Error as error:
            raise source.problem(
                start,
                f"a quotation mark is unclosed or misplaced ({error!s}). Put the whole cell in "
                'quotes, and write each " inside it as ""',
            ) from None

    return _under_header(source, grid())


def _is_empty(row: list[Any]) -> bool:
    return not any(cells.to_text(cell).strip() for cell in row)


def _under_header(source: Source, grid: Iterator[tuple[int, list[Any]]]) -> Opened:
    header = next((row for _, row in grid if not _is_empty(row)), [])
    columns: list[str] = []
    for number, cell in enumerate(header, 1):
        name = cells.to_text(cell).strip() or f"column_{number}"
        if name in columns and name.casefold() in (
            source.text_column.casefold(),
            source.label_column.casefold(),
        ):
            raise InputError(f"{source.name}: two columns are named {name!r}. Rename one")
        while name in columns:
            name += f"_{number}"
        columns.append(name)

    def records() -> Numbered:
        for number, row in grid:
            # In a table of one column, `""` is how an empty text is written.
            if _is_empty(row) and not (row == [""] and len(columns) == 1):
                continue
            if not _is_empty(row[len(columns) :]):
                raise source.problem(
                    number,
                    f"{len(row)} cells, but the header names {len(columns)}. Put a text that "
                    "holds the separator in quotes, or give every column a name",
                )
            yield number, dict(zip(columns, row, strict=False))

    return Opened(columns, records(), {})


def _plain(source: Source, lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, {source.text_column: line.rstrip("\r\n")}


def _parse_json(source: Source, text: str, first_line: int) -> Any:
    try:
        return simplejson.loads(text, use_decimal=True, allow_nan=True)
    except (ValueError, RecursionError) as error:
        raise source.problem(
            first_line + getattr(error, "lineno", 1) - 1,
            f"not valid JSON ({getattr(error, 'msg', 'too deep or too long')}). "
            "Write one object a line, or one array of objects",
        ) from None


def _record(source: Source, number: int, value: object) -> tuple[int, Record]:
    if isinstance(value, str):
        value = {source.text_column: value}
    if not isinstance(value, dict):
        raise source.problem(
            number, f'expected an object such as {{"{source.text_column}": "..."}}'
        )
    if SURROGATE.search(cells.to_json(value)):
        raise source.problem(number, "it holds half of a character (a lone surrogate). Remove that")
    return number, value


def _json_lines(source: Source, lines: Iterable[str]) -> Numbered:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield _record(source, number, _parse_json(source, line.rstrip(), number))


def _json_array(source: Source, lines: Iterable[str]) -> Numbered:
    for number, value in enumerate(_parse_json(source, "".join(lines), 1), 1):
        yield _record(source, number, value)


def guarding(source: Source, read: Callable[[], Any]) -> Any:
    """A binary format's library reports a broken file in many ways; the user needs one."""
    try:
        return read()
    except (BadZipFile, EOFError, KeyError, OSError, SyntaxError, ValueError, zlib.error) as error:
        raise InputError(
            f"{source.name} is not a readable {format_of(source)} file ({error}). Save it again"
        ) from None


def _guarded_items(source: Source, items: Iterator[Any]) -> Iterator[Any]:
    while (item := guarding(source, lambda: next(items, None))) is not None:
        yield item


def _parquet(source: Source, file: BinaryIO) -> Opened:
    import pyarrow.parquet

    table = guarding(
        source, lambda: pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    )
    batches = _guarded_items(source, (batch.to_pylist() for batch in table.iter_batches(4096)))
    types = {field.name: field.type for field in table.schema_arrow}
    return Opened(list(types), enumerate(chain.from_iterable(batches), 1), types)


def _excel(source: Source, file: BinaryIO) -> Opened:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        book = guarding(
            source, lambda: openpyxl.load_workbook(file, read_only=True, data_only=True)
        )
    sheet, *others = book.worksheets
    if others:
        warn(
            f"{source.name}: reading the sheet {sheet.title!r}, "
            f"and not {counted(len(others), 'other sheet')}"
        )
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    rows = _guarded_items(source, iter(sheet.iter_rows(values_only=True)))
    unescape = openpyxl.utils.escape.unescape
    grid = ([unescape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return _under_header(source, enumerate(grid, 1))
