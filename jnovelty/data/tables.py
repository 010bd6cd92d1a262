"""The one way that commands read data: a whole file, checked before any work starts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from jnovelty.data import readers
from jnovelty.data.readers import Numbered, Record
from jnovelty.data.rows import MAX_ROWS, Inputs, Rows, as_strings, as_vectors, check_size, spell
from jnovelty.data.source import Source, format_of
from jnovelty.data.spool import CHUNK_ROWS, Spool, chunked
from jnovelty.errors import InputError, listing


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


def read_table(source: Source, labelled: bool = False) -> Table:
    if format_of(source) == "npz":
        return _vectors(source, labelled)
    with ExitStack() as stack:
        return table_of(source, readers.open_records(source, stack), labelled)


def table_of(source: Source, opened: readers.Opened, labelled: bool = False) -> Table:
    wanted = {"--text-column": source.text_column} | (
        {"--label-column": source.label_column} if labelled else {}
    )
    if labelled and source.text_column.strip().casefold() == source.label_column.strip().casefold():
        raise InputError("--text-column and --label-column name the same column")
    if opened.columns:
        _require(source, opened.columns, wanted)
    columns, rows = dict.fromkeys(opened.columns or ()), 0

    def checked(records: Numbered) -> Iterator[Chunk]:
        nonlocal rows
        for chunk in chunked(records):
            rows += len(chunk)
            if labelled and rows > MAX_ROWS:
                check_size(source.name, rows, 0)
            for _, record in chunk:
                columns.update(dict.fromkeys(record))
            texts, *labels = (
                [_cell(source, *row, name) for row in chunk] for name in wanted.values()
            )
            numbers, found = zip(*chunk, strict=True)
            yield Chunk(numbers, list(found), np.array(texts, object), labels[0] if labels else ())

    chunks = Spool(checked(opened.records))
    if rows:
        _require(source, list(columns), wanted)
    return Table(source, list(columns), opened.types, rows, chunks)


def rows_of(table: Table) -> Rows:
    """A labelled table, whole."""
    source = table.source
    if not table.rows:
        raise InputError(f"{source.name} has no rows. Give a header, then a text and a label a row")
    chunks = list(table.chunks)
    return Rows(
        inputs=np.concatenate([chunk.inputs for chunk in chunks]),
        labels=np.array([label for chunk in chunks for label in chunk.labels], object),
        numbers=np.concatenate([chunk.numbers for chunk in chunks]),
        source=source.name,
    )


def _matches(columns: Iterable[str], name: str) -> list[str]:
    """The column of exactly that name, else those that differ only in case and outer spaces."""
    alike = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    return [name] if name in alike else alike


def _require(source: Source, columns: list[str], wanted: dict[str, str]) -> None:
    for flag, name in wanted.items():
        if not _matches(columns, name):
            raise InputError(
                f"{source.name} has no column {name!r}, only {listing(columns)}. Name the right "
                f"one with {flag}. The first row must be the header: "
                "add one, or remove any title above it"
            )


def _cell(source: Source, number: int, record: Record, name: str) -> str:
    found = [name] if name in record else _matches(record, name)
    if len(found) > 1:
        raise source.problem(
            number, f"{listing(found)} could each be the column {name!r}. Rename one"
        )
    try:
        return spell(record[found[0]]) if found else ""
    except InputError as error:
        raise source.problem(number, f"column {name!r}: {error}") from None


def _vectors(source: Source, labelled: bool) -> Table:
    """`embeddings`, with `labels` and any other array of one value a row as columns."""
    with open(source.path, "rb") as file:
        archive = readers.guarding(source, lambda: np.lib.npyio.NpzFile(file, allow_pickle=False))
        arrays = {}
        for name in archive.files:
            try:
                arrays[name] = archive[name]
            except Exception as error:
                raise InputError(
                    f"{source.name}: cannot read the array {name!r} ({error}). "
                    "Save it again, with strings as np.array(values, dtype=str)"
                ) from None
    for name in ("embeddings", "labels") if labelled else ("embeddings",):
        if name not in arrays:
            raise InputError(f"{source.name} has no array {name!r}, only {listing(arrays)}. Add it")
    vectors = as_vectors(arrays["embeddings"], f"{source.name}: embeddings")
    count = len(vectors)
    if labelled and arrays["labels"].shape != (count,):
        raise InputError(
            f"{source.name}: labels must have shape ({count},), not {arrays['labels'].shape}"
        )
    columns = {"row": np.arange(count)} | {
        "label" if name == "labels" else name: np.char.decode(array, errors="replace")
        if array.dtype.kind == "S"
        else array
        for name, array in arrays.items()
        if np.shape(array) == (count,)
    }

    def chunk(rows: slice) -> Chunk:
        values = zip(*(column[rows].tolist() for column in columns.values()), strict=True)
        records = [dict(zip(columns, row, strict=True)) for row in values]
        labels = (
            as_strings(columns["label"][rows], f"{source.name}: labels").tolist()
            if labelled
            else ()
        )
        return Chunk(range(count)[rows], records, vectors[rows], labels)

    chunks = Spool(chunk(slice(start, start + CHUNK_ROWS)) for start in range(0, count, CHUNK_ROWS))
    return Table(source, list(columns), {}, count, chunks)
