"""The one way that commands read data: a whole file, checked before any work starts."""

import gzip
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Shaped, UInt8

from jnovelty.core.errors import InputError, listing
from jnovelty.core.inputs import (
    BETWEEN_COLUMNS,
    Inputs,
    Labelled,
    as_strings,
    as_vectors,
    check_size,
    spell,
)
from jnovelty.tables import binary_formats, images, label_studio, rasa, text_formats
from jnovelty.tables.labels import labels_in, warn_of_joined_labels
from jnovelty.tables.records import Opened, Record
from jnovelty.tables.roles import listed_roles
from jnovelty.tables.source import FORMATS, Source, extension, format_of
from jnovelty.tables.spool import CHUNK_ROWS, Spool, chunked

_BINARY = {"parquet": binary_formats.open_parquet, "xlsx": binary_formats.open_excel}
_STRAY_COLUMNS = 10_000
_FOR_IMAGES = "Images need a model that was trained with --config clip or joint"


class Chunk(NamedTuple):
    numbers: Sequence[int]
    records: list[Record]  # as the file has them
    inputs: Inputs
    labels: Sequence[str]  # empty unless labels were asked for


class Table(NamedTuple):
    source: Source
    columns: list[str]
    types: dict[str, Any]
    rows: int
    chunks: Iterable[Chunk]  # can be gone through more than once


def read_table(source: Source, labelled: bool = False, of_images: bool = False) -> Table:
    """`of_images` makes the inputs images: a folder's, an array's, or the paths in a column."""
    if of_images and source.more_columns:
        raise InputError("a row has one image, so give --text-column only once")
    if of_images and source.text_column == "text":
        source = source._replace(text_column=images.COLUMN)
    folder = Path(source.path).is_dir()
    if folder and not of_images and rasa.is_project(Path(source.path)):
        return table_of(source, rasa.open_files(source, _rasa_files(source)), labelled)
    if folder or source.path.lower().endswith(images.SUFFIXES):
        if not of_images:
            raise InputError(f"{source.name} is not a table. {_FOR_IMAGES}")
        opened = images.open_files(source, labelled)
        return table_of(source._replace(text_column=images.COLUMN), opened, labelled)
    if format_of(source) == "npz":
        return _arrays(source, labelled, "images" if of_images else "embeddings")
    with open_table(source) as opened:
        return table_of(source, opened, labelled)


def _rasa_files(source: Source) -> Iterator[tuple[Source, Iterator[str]]]:
    for path in rasa.project_files(source):
        file_source = source._replace(path=str(path))
        with path.open("rb") as file:
            yield file_source, text_formats.lines_of(file_source, file)


@contextmanager
def open_table(source: Source) -> Iterator[Opened]:
    if format_of(source) == "npz":
        raise InputError(f"{source.name} holds vectors. Give a table of texts")
    opener = gzip.open if source.path.lower().endswith(".gz") else open
    stream: Any = nullcontext(sys.stdin.buffer) if source.path == "-" else opener(source.path, "rb")
    with stream as file:
        yield _BINARY.get(format_of(source), text_formats.open_text)(source, file)


def chunks_of(source: Source, opened: Opened, labelled: bool) -> Iterator[Chunk]:
    """One pass over the records, with each text and label checked."""
    wanted = (
        _wanted(source, opened.columns, labelled) if opened.columns and not _dotted(source) else []
    )
    rows = opened.records
    if opened.columns is None:
        rows = label_studio.with_flat_tasks(source, rows, labelled)
    for chunk in chunked(rows):
        numbers, records = zip(*chunk, strict=True)
        wanted = wanted or _wanted(source, _names(source, records), labelled, bool(opened.columns))
        columns = [
            [_cell(source, *row, name) for row in chunk]
            for name in wanted[: len(wanted) - labelled]
        ]
        labels = [_label(source, *row, wanted[-1]) for row in chunk] if labelled else ()
        texts = [_joined(source, *row) for row in zip(numbers, *columns, strict=True)]
        yield Chunk(numbers, list(records), np.array(texts, object), labels)


def _dotted(source: Source) -> list[str]:
    return [
        name for name in (*source.text_columns, *source.usual, source.label_column) if "." in name
    ]


def _names(source: Source, records: Sequence[Record]) -> list[str]:
    """Of the columns that any of these has, and of the nested fields that were asked for."""
    nested = [n for n in _dotted(source) if any(_nested(own, n, ...) is not ... for own in records)]
    return list(dict.fromkeys(chain(*records, nested)))


def _nested(value: Any, name: str, absent: object = None) -> Any:
    """As in `ticket.messages.0.body`."""
    for step in name.split("."):
        if isinstance(value, list):
            value = value[int(step)] if step.isdecimal() and int(step) < len(value) else absent
        else:
            value = value.get(step, absent) if isinstance(value, dict) else absent
    return value


def _wanted(source: Source, columns: list[str], labelled: bool, header: bool = True) -> list[str]:
    """The columns of texts, and then that of labels."""
    usual = [bool(_matches(columns, name)) for name in source.usual]
    as_usual = any(usual) and (all(usual) or not _matches(columns, source.text_column))
    texts = source.usual if as_usual else source.text_columns
    if labelled and _matches(texts, source.label_column):
        raise InputError("--text-column and --label-column name the same column")
    wanted = dict.fromkeys(texts, "--text-column")
    wanted |= {source.label_column: "--label-column"} if labelled else {}
    advice = (
        "The first row must be the header: add one, or remove any title above it"
        if header
        else "Each row must be an object, on its own line or in one array at the top level. "
        "Name a nested field as in data.text"
    )
    if len(columns) == 1 and labelled and header:
        advice += ". For fastText's format, add --input-format fasttext"
    for name, flag in wanted.items():
        if not _matches(columns, name):
            raise InputError(
                f"{source.name} has no column {name!r}, only {listing(columns, 60)}. "
                f"Name the right one with {flag}. {advice}"
            )
    return list(wanted)


def _joined(source: Source, number: int, *cells: str) -> str:
    try:
        return (
            cells[0] if len(cells) == 1 else spell(BETWEEN_COLUMNS.join(filter(str.strip, cells)))
        )
    except InputError as error:
        raise source.problem(number, f"its text columns together: {error}") from None


def table_of(source: Source, opened: Opened, labelled: bool = False) -> Table:
    columns, rows = dict.fromkeys(opened.columns or ()), 0
    widest = len(columns)

    def tallied() -> Iterator[Chunk]:
        nonlocal rows, widest
        for chunk in chunks_of(source, opened, labelled):
            rows += len(chunk.records)
            check_size(source.name, rows if labelled else 0, 0)
            columns.update(dict.fromkeys(chain(*chunk.records)))
            # Every row of an output has every column.
            if len(columns) - (widest := max(widest, *map(len, chunk.records))) > _STRAY_COLUMNS:
                raise InputError(
                    f"{source.name} is past the limit of {_STRAY_COLUMNS:,} column names that "
                    "differ from row to row. Give the rows the same keys"
                )
            yield chunk

    chunks = Spool(tallied())
    return Table(source, list(columns), opened.types, rows, chunks)


def inputs_of(table: Table) -> Inputs:
    return np.concatenate([chunk.inputs for chunk in table.chunks] or [np.empty(0, object)])


def column_of(table: Table, name: str, advice: str) -> Shaped[np.ndarray, " rows"]:
    """Any column, as strings."""
    first = next(iter(table.chunks)).records if table.rows and "." in name else []
    if not _matches([*table.columns, *_names(table.source, first)], name):
        raise InputError(f"{table.source.name} has no column {name!r}. {advice}")
    read = _label if name == table.source.label_column else _cell
    rows = (row for chunk in table.chunks for row in zip(chunk.numbers, chunk.records, strict=True))
    return np.array([read(table.source, *row, name) for row in rows], object)


def labels_if_any(table: Table) -> Shaped[np.ndarray, " rows"] | None:
    """A label column that the user named must be there."""
    name = table.source.label_column
    if name == "label" and not _matches(table.columns, name):
        return None
    return column_of(table, name, "Name the right one with --label-column")


def rows_of(table: Table) -> Labelled:
    """A labelled table, whole."""
    source = table.source
    if not table.rows:
        raise InputError(f"{source.name} has no rows. Give a header, then a text and a label a row")
    chunks = list(table.chunks)
    labels = [label for chunk in chunks for label in chunk.labels]
    warn_of_joined_labels(source, labels)
    return Labelled(
        inputs=np.concatenate([chunk.inputs for chunk in chunks]),
        labels=np.array(labels, object),
        numbers=np.concatenate([chunk.numbers for chunk in chunks]),
        source=source.name,
        roles=_listed_roles(table),
    )


def _listed_roles(table: Table) -> UInt8[np.ndarray, " rows"] | None:
    if not (_matches(table.columns, "id") and _matches(table.columns, "role")):
        return None
    return listed_roles(record for chunk in table.chunks for record in chunk.records)


def find_part(source: Source, *names: str) -> Source | None:
    """The one table with such a name, in the folder `source.path`."""
    named = sorted(str(path) for name in names for path in Path(source.path).glob(f"{name}.*"))
    found = [path for path in named if source.format or extension(path) in FORMATS]
    if len(found) > 1:
        raise InputError(f"{listing(found)} could each be the {names[0]} part. Keep one")
    return source._replace(path=found[0]) if found else None


def read_part(source: Source, *names: str) -> Labelled:
    if (found := find_part(source, *names)) is None:
        raise InputError(
            f"{source.path} has no table named {names[0]}, such as {names[0]}.csv. "
            "The command's --help says what the folder must hold"
        )
    return rows_of(read_table(found, labelled=True))


def _matches(columns: Iterable[str], name: str) -> list[str]:
    """The column of exactly that name, else those that differ only in case and outer spaces."""
    alike = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    return [name] if name in alike else alike


def _value(source: Source, number: int, record: Record, name: str) -> Any:
    """Return what a record holds in a column or a nested field, or None."""
    found = [name] if name in record else _matches(record, name)
    if len(found) > 1:
        raise source.problem(
            number, f"{listing(found)} could each be the column {name!r}. Rename one"
        )
    return record[found[0]] if found else _nested(record, name)


def _cell(source: Source, number: int, record: Record, name: str) -> str:
    """Return a record's value in a column, as a string."""
    value = _value(source, number, record, name)
    try:
        return spell(value)
    except InputError as error:
        raise source.problem(number, f"column {name!r}: {error}") from None


def _label(source: Source, number: int, record: Record, name: str) -> str:
    """Return a record's label, or "" if it has none. Several are refused, whatever the format."""
    value = _value(source, number, record, name)
    try:
        labels = labels_in(value, record)
    except InputError as error:
        raise source.problem(number, f"column {name!r}: {error}") from None
    if len(labels) > 1:
        raise source.problem(
            number,
            f"column {name!r} has several labels: {listing(labels)}. "
            "Give one label a text, or another --label-column",
        )
    return labels[0] if labels else ""


def _arrays(source: Source, labelled: bool, kind: str) -> Table:
    """`embeddings` or `images`, with `labels` and any other array of one value a row as columns."""
    with binary_formats.open_arrays(source) as (shapes, read):
        for name in (kind, "labels") if labelled else (kind,):
            if name not in shapes:
                fix = _FOR_IMAGES if name == "embeddings" and "images" in shapes else "Add it"
                raise InputError(
                    f"{source.name} has no array {name!r}, only {listing(shapes)}. {fix}"
                )
        if len(shapes[kind]) not in ((2,) if kind == "embeddings" else (3, 4)):
            axes = "rows, width" if kind == "embeddings" else "rows, height, width[, channels]"
            raise InputError(f"{source.name}: {kind} need shape ({axes}), not {shapes[kind]}")
        count = shapes[kind][0]
        if labelled and shapes["labels"] != (count,):
            raise InputError(
                f"{source.name}: labels must have shape ({count},), not {shapes['labels']}"
            )
        check_size(source.name, count if labelled else 0, 0)
        own = [name for name, shape in shapes.items() if shape == (count,)]
        arrays = {
            "label" if name == "labels" and "label" not in own else name: name for name in own
        }

        def chunk(start: int) -> Chunk:
            rows = slice(start, start + CHUNK_ROWS)
            numbers = range(count)[rows]
            columns = {"row": numbers} | {
                key: read(name, rows).tolist() for key, name in arrays.items()
            }
            records = [
                dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
            ]
            if kind == "images":
                inputs = images.as_images(read(kind, rows))
            else:
                inputs = as_vectors(read(kind, rows), f"{source.name}: embeddings", start)
            labels = as_strings(read("labels", rows), f"{source.name}: labels") if labelled else ()
            return Chunk(numbers, records, inputs, list(labels))

        chunks = Spool(map(chunk, range(0, count, CHUNK_ROWS)))
    return Table(source, list(dict.fromkeys(["row", *arrays])), {}, count, chunks)
