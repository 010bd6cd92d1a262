"""Reading Parquet, Excel and NumPy's .npz."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from tokenize import TokenError
from typing import Any, BinaryIO
from zipfile import ZipFile

import numpy as np

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.runtime import files
from jnovelty.tables.records import Grid, Oddities, Opened, Record, under_header
from jnovelty.tables.source import Source, format_of
from jnovelty.tables.writing import EXCEL_ROWS

# How a workbook writes the characters that XML forbids, and the underscore that would look so.
_ESCAPED = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_")
_TIMES = re.compile("time|date|duration")
_PARQUET_ROWS = 64  # few, since a small file can repeat a huge text in every row
_ALWAYS_UNPACKED, _MOST_PACKED = 50_000_000, 50  # real workbooks pack by 5 to 20


def _readable(source: Source, read: Callable[[], Any]) -> Any:
    """A binary format's library reports a broken file in many ways; the user needs one."""
    try:
        return read()
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise InputError(
            f"{source.name} is not a readable {format_of(source)} file ({error}). Save it again"
        ) from None


def _readable_items(source: Source, items: Iterator[Any]) -> Iterator[Any]:
    while (item := _readable(source, lambda: next(items, None))) is not None:
        yield item


def open_parquet(source: Source, file: BinaryIO) -> Opened:
    import pyarrow.parquet

    table = _readable(
        source, lambda: pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    )
    names = table.schema_arrow.names
    types = dict(zip(names, table.schema_arrow.types, strict=True))
    types |= {
        name: _times_as_text(kind)
        for name, kind in types.items()
        if _TIMES.search(str(kind)) and not _fits(source, table, name)
    }

    def rows(batch: Any) -> list[Record]:
        columns = (own.cast(types[name]) for name, own in zip(names, batch.columns, strict=True))
        return pyarrow.RecordBatch.from_arrays(list(columns), names).to_pylist()

    batches = _readable_items(source, map(rows, table.iter_batches(_PARQUET_ROWS)))
    return Opened(list(types), enumerate(chain.from_iterable(batches), 1), types)


def _fits(source: Source, table: Any, name: str) -> bool:
    """Python's dates and times lack nanoseconds, and the years past 9999."""
    import pyarrow

    for batch in _readable_items(source, table.iter_batches(columns=[name])):
        try:
            if not all(pyarrow.array(own.to_pylist(), own.type) == own for own in batch.columns):
                return False
        except (ValueError, OverflowError):
            return False
    return True


def _times_as_text(kind: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_struct(kind):
        return pa.struct([own.with_type(_times_as_text(own.type)) for own in kind])
    if pa.types.is_map(kind):
        return pa.map_(_times_as_text(kind.key_type), _times_as_text(kind.item_type))
    if pa.types.is_nested(kind):
        return pa.list_(_times_as_text(kind.value_type))
    return pa.string() if _TIMES.search(str(kind)) else kind


def _check_unpacked(source: Source, file: BinaryIO) -> None:
    """A sheet streams, but a cell and the table of strings do not."""
    for part in ZipFile(file).infolist():
        if part.file_size > max(_ALWAYS_UNPACKED, _MOST_PACKED * part.compress_size):
            raise InputError(
                f"{source.name} unpacks to {part.file_size / 1e6:,.0f} MB, past the limit of "
                f"{_MOST_PACKED} times its size. Save it as CSV"
            )


def open_excel(source: Source, file: BinaryIO) -> Opened:
    import openpyxl

    _readable(source, partial(_check_unpacked, source, file))
    with warnings.catch_warnings(action="ignore"):  # about styles, which are not read
        book = _readable(
            source, lambda: openpyxl.load_workbook(file, read_only=True, data_only=True)
        )
    if not book.worksheets:
        raise InputError(f"{source.name} has no sheet of cells")
    sheet, *others = sorted(book.worksheets, key=lambda sheet: sheet.sheet_state != "visible")
    if others:
        notify(
            "table",
            f"{source.name}: reading the sheet {sheet.title!r}, and not "
            f"{counted(len(others), 'other sheet')}. To read another, move it to the front",
        )
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table
    odd = Oddities(source)

    def grid() -> Grid:
        for number, row in enumerate(
            _readable_items(source, iter(_readable(source, sheet.iter_rows))), 1
        ):
            if number > EXCEL_ROWS + 1:
                raise source.problem(number, "past the last row that Excel has. Save it again")
            if any(cell.data_type == "e" for cell in row):
                odd.note(number, "with a formula's error, such as #N/A, which is read as text")
            values = [_unescaped(cell.value) for cell in row]
            while values and values[-1] is None:  # an empty cell with a style is no column
                values.pop()
            yield number, values

    return under_header(source, grid(), odd)


def _unescaped(value: object) -> object:
    if not isinstance(value, str):
        return value
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)


@contextmanager
def open_arrays(
    source: Source,
) -> Iterator[tuple[dict[str, tuple[int, ...]], Callable[[str, slice], Any]]]:
    """The shapes in an .npz, and a way to read some rows of an array without loading all of it."""
    with (
        files.scratch() as scratch,
        _readable(source, lambda: ZipFile(source.path)) as archive,
    ):
        paths = {
            name.removesuffix(".npy"): _readable(source, partial(archive.extract, name, scratch))
            for name in archive.namelist()
        }

        def mapped(name: str) -> Any:
            try:
                return np.load(paths[name], mmap_mode="r", allow_pickle=False)
            except (ValueError, EOFError, OverflowError, TokenError) as error:
                raise InputError(
                    f"{source.name}: cannot read the array {name!r} ({error}). "
                    "Save it again, with strings as np.array(values, dtype=str)"
                ) from None

        def read(name: str, rows: slice) -> Any:
            part = np.array(mapped(name)[rows])
            return np.char.decode(part, errors="replace") if part.dtype.kind == "S" else part

        yield {name: mapped(name).shape for name in paths}, read
