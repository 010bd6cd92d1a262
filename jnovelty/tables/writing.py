"""Records into a file whose extension names the format. A failure leaves the earlier file."""

import codecs
import csv
import gzip
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import is_missing
from jnovelty.runtime import files
from jnovelty.tables import cells
from jnovelty.tables.excel_output import EXCEL_ROWS, excel_text, write_excel
from jnovelty.tables.parquet_output import write_parquet
from jnovelty.tables.records import Columns, Record
from jnovelty.tables.source import extension

# JSON allows these characters raw, but many readers take them for the end of a line.
_ESCAPED_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}


def free_names(columns: Sequence[str], fields: Iterable[str]) -> dict[str, str]:
    """Return each input column's name in the output.

    `input_` goes in front of a name that one of the output's fields has.
    """
    reserved = {field.casefold() for field in fields}
    taken = reserved | {column.strip().casefold() for column in columns}
    names = {}
    for column in columns:
        name = column
        if column.strip().casefold() in reserved:
            while name.strip().casefold() in taken:
                name = f"input_{name}"
            taken.add(name.casefold())
        names[column] = name
    return names


def check_output(path: Path, rows: int = 0, records: Iterable[Record] = ()) -> None:
    """Refuse, before the work is done, an output that is sure to fail."""
    kind = extension(path.name)
    is_gzipped_binary = kind in ("xlsx", "parquet") and path.suffix.lower() == ".gz"
    if kind not in _WRITERS or is_gzipped_binary:
        raise InputError(
            f"cannot tell the format of {path}. End its name in .{', .'.join(_WRITERS)}"
        )
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"cannot write {path}: it must be a file in a folder that exists")
    if kind != "xlsx":
        return
    if rows > EXCEL_ROWS:
        raise InputError(f"{path}: Excel holds at most {EXCEL_ROWS:,} rows. Choose another format")
    for number, record in enumerate(records, 2):
        for value in record.values():
            excel_text(value, number)


def write_table(path: Path, columns: Columns, records: Iterable[Record]) -> None:
    """Write the records in the format that the path's extension names.

    A .csv or .tsv file starts with a byte-order mark, without which Excel takes UTF-8 for the
    computer's legacy encoding. A gzipped one has none, since no spreadsheet opens it.
    """
    kind = extension(path.name)
    write = _WRITERS[kind]
    with files.replacing(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file) as packed:
                write(cast(BinaryIO, packed), columns, records)
        else:
            if kind in ("csv", "tsv"):
                file.write(codecs.BOM_UTF8)
            write(file, columns, records)


@contextmanager
def _as_text(file: BinaryIO) -> Iterator[TextIO]:
    """Lend a binary file as UTF-8 text, without closing it."""
    text = io.TextIOWrapper(file, "utf-8", newline="")
    yield text
    text.detach()  # flushes, and leaves the file to its owner


def _write_delimited(
    separator: str, file: BinaryIO, columns: Columns, records: Iterable[Record]
) -> None:
    with _as_text(file) as text:
        writer = csv.writer(text, delimiter=separator)
        writer.writerow(map(_delimited_cell, columns))
        for record in records:
            writer.writerow([_delimited_cell(record.get(name)) for name in columns])


def _delimited_cell(value: object) -> str:
    """Write a value as a cell that no spreadsheet takes for a formula."""
    if isinstance(value, str):
        return cells.guarded(value)
    return "" if is_missing(value) else cells.to_text(value)


def json_lines(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    """Write each record as one line of JSON."""
    for record in records:
        file.write(_json_record(columns, record) + b"\n")


def _json_record(columns: Columns, record: Record) -> bytes:
    """Encode a record as one line of JSON that has every column."""
    text = cells.to_json({name: record.get(name) for name in columns})
    return text.translate(_ESCAPED_LINE_BREAKS).encode()


def _write_json_array(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    file.write(b"[")
    for index, record in enumerate(records):
        separator = b",\n" if index else b"\n"
        file.write(separator + _json_record(columns, record))
    file.write(b"\n]\n")


_WRITERS: dict[str, Callable[[BinaryIO, Columns, Iterable[Record]], None]] = {
    "csv": partial(_write_delimited, ","),
    "tsv": partial(_write_delimited, "\t"),
    "jsonl": json_lines,
    "json": _write_json_array,
    "parquet": write_parquet,
    "xlsx": write_excel,
}
