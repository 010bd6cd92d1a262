"""Records into a file whose extension names the format. A failure leaves the earlier file."""

import codecs
import csv
import gzip
import io
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias, cast

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import is_missing
from jnovelty.runtime import files
from jnovelty.tables import cells
from jnovelty.tables.records import Record
from jnovelty.tables.source import extension
from jnovelty.tables.spool import Spool, chunked

# Column names in order, each with its Arrow type or that type's name, or None if unknown.
Columns: TypeAlias = Mapping[str, Any]

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_575, 16_384, 32_767


def free_names(columns: Sequence[str], fields: Iterable[str]) -> dict[str, str]:
    """Each input column's name in the output: `input_` goes in front of one that a field has."""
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
    """What can be known to fail before the work is done."""
    kind = extension(path.name)
    if kind not in _WRITERS or (kind in ("xlsx", "parquet") and path.suffix.lower() == ".gz"):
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
            _excel_text(value, number)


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
    text = io.TextIOWrapper(file, "utf-8", newline="")
    yield text
    text.detach()  # flushes, and leaves the file to its owner


def _delimited(separator: str, file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    def cell(value: object) -> str:
        return (
            cells.guarded(value)
            if isinstance(value, str)
            else ""
            if is_missing(value)
            else cells.to_text(value)
        )

    with _as_text(file) as text:
        writer = csv.writer(text, delimiter=separator)
        writer.writerow(map(cell, columns))
        writer.writerows([cell(record.get(name)) for name in columns] for record in records)


def json_lines(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    for record in records:
        file.write(_json_record(columns, record) + b"\n")


def _json_record(columns: Columns, record: Record) -> bytes:
    text = cells.to_json({name: record.get(name) for name in columns})
    # JSON allows these raw, but many readers take them for the end of a line.
    return text.translate({0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}).encode()


def _json_array(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    file.write(b"[")
    for index, record in enumerate(records):
        file.write((b",\n" if index else b"\n") + _json_record(columns, record))
    file.write(b"\n]\n")


def _excel_text(value: object, row: int) -> str:
    if len(text := cells.to_text(value)) > EXCEL_CHARACTERS:
        raise InputError(
            f"row {row} of the output has a cell of {len(text):,} characters, and Excel holds "
            f"at most {EXCEL_CHARACTERS:,}. Choose another format"
        )
    return text


def _excel(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    import xlsxwriter

    if len(columns) > EXCEL_COLUMNS:
        raise InputError(f"Excel holds at most {EXCEL_COLUMNS:,} columns. Choose another format")
    with files.scratch() as scratch:
        # Not straight into `file`: after a failure, XlsxWriter would still hold it open.
        workbook = Path(scratch, "book.xlsx")
        options = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
        book = xlsxwriter.Workbook(workbook, options | {"tmpdir": scratch})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        for row, record in enumerate(chain([{name: name for name in columns}], records)):
            for column, name in enumerate(columns):
                if _is_native(value := record.get(name)):
                    sheet.write(row, column, value)
                elif not is_missing(value):
                    sheet.write_string(row, column, _excel_text(value, row + 1))
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(f"cannot write the workbook: {error}") from None
        with workbook.open("rb") as whole:
            shutil.copyfileobj(whole, file)


def _is_native(value: object) -> bool:
    """Whether Excel has a type that holds the value. It keeps 15 digits, and no time zones."""
    if isinstance(value, date | time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return isinstance(value, int | float | Decimal) and abs(float(Decimal(value))) < 1e15


def _with_floats(value: object) -> object:
    """JSON's fractions were read as decimals. Those that a float holds exactly become floats."""
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    exact = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(str(value)) if exact else value


def _parquet(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    plain = ({k: v if columns[k] else _with_floats(v) for k, v in row.items()} for row in records)
    chunks = Spool(chunked(plain))  # a column's type depends on all of its values

    def common_type(name: str) -> Any:
        try:
            seen = [
                pa.schema({name: pa.array([row.get(name) for row in chunk]).type})
                for chunk in chunks
            ]
            schema = pa.unify_schemas(
                [pa.schema({name: pa.null()}), *seen], promote_options="permissive"
            )
            pyarrow.parquet.write_table(schema.empty_table(), io.BytesIO())
        except (pa.ArrowException, OverflowError, TypeError):  # as in a column of numbers and texts
            return pa.string()
        return schema.field(0).type

    schema = pa.schema({name: known or common_type(name) for name, known in columns.items()})

    def array(values: list[Any], kind: Any) -> Any:
        as_text = kind == pa.string()
        return pa.array(
            [cells.to_text(v) if as_text and v is not None else v for v in values], kind
        )

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for chunk in chunks:
            arrays = [array([row.get(field.name) for row in chunk], field.type) for field in schema]
            writer.write_table(pa.table(arrays, schema=schema))


_WRITERS: dict[str, Callable[[BinaryIO, Columns, Iterable[Record]], None]] = {
    "csv": partial(_delimited, ","),
    "tsv": partial(_delimited, "\t"),
    "jsonl": json_lines,
    "json": _json_array,
    "parquet": _parquet,
    "xlsx": _excel,
}
