"""Writing records as an Excel workbook, within Excel's limits."""

import shutil
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import is_missing
from jnovelty.runtime import files
from jnovelty.tables import cells
from jnovelty.tables.records import Columns, Record

EXCEL_ROWS = 1_048_575  # in a sheet, below its header
EXCEL_COLUMNS = 16_384  # in a sheet
EXCEL_CHARACTERS = 32_767  # in a cell


def write_excel(file: BinaryIO, columns: Columns, records: Iterable[Record]) -> None:
    """Write the records as one sheet, under a frozen header."""
    import xlsxwriter

    if len(columns) > EXCEL_COLUMNS:
        raise InputError(f"Excel holds at most {EXCEL_COLUMNS:,} columns. Choose another format")
    with files.scratch() as scratch:
        # Not straight into `file`: after a failure, XlsxWriter would still hold it open.
        path = Path(scratch, "book.xlsx")
        options = {
            "constant_memory": True,
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
            "tmpdir": scratch,
        }
        book = xlsxwriter.Workbook(path, options)
        _fill_sheet(book.add_worksheet(), columns, records)
        try:
            book.close()
        except xlsxwriter.exceptions.XlsxFileError as error:
            raise OSError(f"cannot write the workbook: {error}") from None
        with path.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _fill_sheet(sheet: Any, columns: Columns, records: Iterable[Record]) -> None:
    sheet.freeze_panes(1, 0)
    header = {name: name for name in columns}
    for row, record in enumerate(chain([header], records)):
        for column, name in enumerate(columns):
            value = record.get(name)
            if _has_excel_type(value):
                sheet.write(row, column, value)
            elif not is_missing(value):
                sheet.write_string(row, column, excel_text(value, row + 1))


def excel_text(value: object, row: int) -> str:
    """Return a value as a cell's text, and refuse one that is too long for Excel."""
    text = cells.to_text(value)
    if len(text) > EXCEL_CHARACTERS:
        raise InputError(
            f"row {row} of the output has a cell of {len(text):,} characters, and Excel holds "
            f"at most {EXCEL_CHARACTERS:,}. Choose another format"
        )
    return text


def _has_excel_type(value: object) -> bool:
    """Tell whether Excel can hold a number or a date. It keeps 15 digits, and no time zones."""
    if isinstance(value, date | time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return isinstance(value, int | float | Decimal) and abs(float(Decimal(value))) < 1e15
