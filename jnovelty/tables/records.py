"""What every file format is read into: numbered records, with no value retyped on the way.

A row's number is the one that the user's editor shows: its line in a text file, its row in Excel.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from jnovelty.core.errors import InputError, counted
from jnovelty.core.notices import notify
from jnovelty.tables import cells
from jnovelty.tables.source import Source

Record: TypeAlias = dict[str, Any]
Numbered: TypeAlias = Iterator[tuple[int, Record]]
Grid: TypeAlias = Iterator[tuple[int, list[Any]]]


class Opened(NamedTuple):
    columns: list[str] | None  # None where each record names its own
    records: Numbered
    types: dict[str, Any]  # Arrow types, where the file has them


class Oddities:
    """Rows that were read, but perhaps not as the user meant. One warning for each kind."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._found: dict[str, tuple[int, int]] = {}

    def note(self, row: int, what: str) -> None:
        first, count = self._found.get(what, (row, 0))
        self._found[what] = first, count + 1

    def report(self) -> None:
        for what, (first, count) in self._found.items():
            notify(
                "table", f"{self._source.name}: {counted(count, 'row')}, first row {first}, {what}"
            )


def is_empty(row: list[Any]) -> bool:
    return not any(cells.to_text(cell).strip() for cell in row)


def under_header(source: Source, grid: Grid, odd: Oddities) -> Opened:
    """Rows of cells as records, named by the first row that is not empty."""
    header = next((row for _, row in grid if not is_empty(row)), [])
    wanted = set(map(str.casefold, [*source.text_columns, *source.usual, source.label_column]))
    columns: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = cells.to_text(cell).strip() or f"column_{number}"
        if name in columns and name.casefold() in wanted:
            raise InputError(f"{source.name}: two columns are named {name!r}. Rename one")
        while name in columns:
            name += f"_{number}"
        columns[name] = None

    def records() -> Numbered:
        for number, row in grid:
            # In a table of one column, `""` is how an empty text is written.
            if is_empty(row) and not (row == [""] and len(columns) == 1):
                continue
            if not is_empty(row[len(columns) :]):
                raise source.problem(
                    number,
                    f"{len(row)} cells, but the header names {len(columns)}. Put a text that "
                    "holds the separator in quotes, or give every column a name",
                )
            if len(row) > 1 and row[1:] == header[1:] and str(row[0]).lstrip("\ufeff") == header[0]:
                odd.note(number, "left out for repeating the header")
                continue
            yield number, dict(zip(columns, row, strict=False))
        odd.report()

    return Opened(list(columns), records(), {})
