"""Reading Parquet files and Excel workbooks."""

import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, BinaryIO
from zipfile import ZipFile

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.tables.excel_output import EXCEL_ROWS
from jnovelty.tables.records import Grid, Oddities, Opened, Record, under_header
from jnovelty.tables.source import Source, format_of

# How a workbook writes the characters that XML forbids, and the underscore that would look so.
_ESCAPED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
_TIMES = re.compile("time|date|duration")  # in the name of an Arrow type
_PARQUET_ROWS = 64  # in a batch: few, since a small file can repeat a huge text in every row
_ALWAYS_UNPACKED = 50_000_000  # bytes that a part of a workbook may have, however well it packs
_MOST_PACKED = 50  # a larger part's size over its packed size; real workbooks pack by 5 to 20


def read_or_refuse(source: Source, read: Callable[[], Any]) -> Any:
    """Call `read`, and turn any failure into one message about the file.

    A binary format's library reports a broken file in many ways; the user needs one.
    """
    try:
        return read()
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{source.name} is not a readable {format_of(source)} file ({error}). Save it again"
        ) from None


def _items_or_refuse(source: Source, items: Iterator[Any]) -> Iterator[Any]:
    """Yield a library's items, with any failure reported as `read_or_refuse` does."""
    while True:
        item = read_or_refuse(source, lambda: next(items, None))
        if item is None:
            return
        yield item


def open_parquet(source: Source, file: BinaryIO) -> Opened:
    """Open a Parquet file. Dates and times that Python cannot hold are read as text."""
    import pyarrow.parquet

    parquet = read_or_refuse(
        source, lambda: pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    )
    names = parquet.schema_arrow.names
    types = dict(zip(names, parquet.schema_arrow.types, strict=True))
    for name, kind in list(types.items()):
        if _TIMES.search(str(kind)) and not _fits_python(source, parquet, name):
            types[name] = _times_as_text(kind)

    def records_of(batch: Any) -> list[Record]:
        named_columns = zip(names, batch.columns, strict=True)
        columns = [column.cast(types[name]) for name, column in named_columns]
        return pyarrow.RecordBatch.from_arrays(columns, names).to_pylist()

    batches = _items_or_refuse(source, map(records_of, parquet.iter_batches(_PARQUET_ROWS)))
    return Opened(list(types), enumerate(chain.from_iterable(batches), 1), types)


def _fits_python(source: Source, parquet: Any, name: str) -> bool:
    """Tell whether Python can hold a column's values exactly.

    Its dates and times lack nanoseconds, and the years past 9999.
    """
    import pyarrow

    for batch in _items_or_refuse(source, parquet.iter_batches(columns=[name])):
        try:
            for column in batch.columns:
                if pyarrow.array(column.to_pylist(), column.type) != column:
                    return False
        except (ValueError, OverflowError):
            return False
    return True


def _times_as_text(kind: Any) -> Any:
    """Return an Arrow type with strings in place of its dates and times, at any depth."""
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.list_(_times_as_text(kind.value_type))
    return pa.string() if _TIMES.search(str(kind)) else kind


def _check_unpacked(source: Source, file: BinaryIO) -> None:
    """Refuse a workbook that unpacks to far more than its size.

    A sheet streams, but a cell and the table of strings do not.
    """
    for part in ZipFile(file).infolist():
        if part.file_size > max(_ALWAYS_UNPACKED, _MOST_PACKED * part.compress_size):
            raise InputError(
                f"{source.name} unpacks to {part.file_size / 1e6:,.0f} MB, past the limit of "
                f"{_MOST_PACKED} times its size. Save it as CSV"
            )


def open_excel(source: Source, file: BinaryIO) -> Opened:
    """Open the first visible sheet of a workbook."""
    import openpyxl

    read_or_refuse(source, partial(_check_unpacked, source, file))
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        book = read_or_refuse(
            source, lambda: openpyxl.load_workbook(file, read_only=True, data_only=True)
        )
    sheet = _first_sheet(source, book)
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    oddities = Oddities(source)
    return under_header(source, _sheet_rows(source, sheet, oddities), oddities)


def _first_sheet(source: Source, book: Any) -> Any:
    """Return the first sheet, a visible one if there is any, and warn of the others."""
    if not book.worksheets:
        raise InputError(f"{source.name} has no sheet of cells")
    sheet, *others = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    if others:
        notify(
            "table",
            f"{source.name}: reading the sheet {sheet.title!r}, and not "
            f"{counted(len(others), 'other sheet')}. To read another, move it to the front",
        )
    return sheet


def _sheet_rows(source: Source, sheet: Any, oddities: Oddities) -> Grid:
    """Yield the number and the values of each row of a sheet."""
    rows = iter(read_or_refuse(source, sheet.iter_rows))
    for number, row in enumerate(_items_or_refuse(source, rows), 1):
        if number > EXCEL_ROWS + 1:
            raise source.problem(number, "past the last row that Excel has. Save it again")
        if any(cell.data_type == "e" for cell in row):
            oddities.note(number, "with a formula's error, such as #N/A, which is read as text")
        values = [_unescaped(cell.value) for cell in row]
        while values and values[-1] is None:  # an empty cell with a style is no column
            values.pop()
        yield number, values


def _unescaped(value: object) -> object:
    """Restore the characters that a workbook writes as in `_x000D_`."""
    if not isinstance(value, str):
        return value
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
