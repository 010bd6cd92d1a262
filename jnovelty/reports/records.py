"""Results as the rows of a table: the input's own columns, and then the result's fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from jnovelty.core.inputs import is_missing
from jnovelty.inference.judge import Detections
from jnovelty.inference.rules import Rule
from jnovelty.inference.stream import Extras
from jnovelty.tables.reading import Chunk, Table
from jnovelty.tables.records import Record
from jnovelty.tables.writing import Columns, free_names

if TYPE_CHECKING:  # an export is applied without JAX
    from jnovelty.actions.ask import Questions
    from jnovelty.actions.discover import Discovery

_FIELDS = {
    "prediction": "string",
    "novel": "bool",
    "nearest": "string",
    "score": "double",
    "p_value": "double",
    "truncated": "bool",
}


def _fields(rule: Rule, extras: Extras) -> Columns:
    lists = ["neighbours", "words"] * extras.explain + ["top"] * (extras.top is not None)
    return {**_FIELDS, **({} if rule.cut is None else {"doubtful": "bool"}), **dict.fromkeys(lists)}


def _values(found: Detections, fields: Columns) -> list[list[Any]]:
    return [
        getattr(found, name).tolist() if kind else getattr(found, name)
        for name, kind in fields.items()
    ]


def _record(fields: Columns, values: Iterable[Any]) -> Record:
    return {name: None if is_missing(v) else v for name, v in zip(fields, values, strict=True)}


def results(found: Detections, rule: Rule, extras: Extras) -> list[Record]:
    """The fields of the detections alone."""
    fields = _fields(rule, extras)
    return [_record(fields, row) for row in zip(*_values(found, fields), strict=True)]


def of_detections(
    table: Table, found: Iterable[tuple[Chunk, Detections]], rule: Rule, extras: Extras
) -> tuple[Columns, Iterator[Record]]:
    """The input's own columns, then the fields of the detections."""
    fields = _fields(rule, extras)
    chunks = (zip(chunk.records, *_values(own, fields), strict=True) for chunk, own in found)
    return _extended(table, fields, chain.from_iterable(chunks))


def of_groups(table: Table, found: Discovery) -> tuple[Columns, Iterator[Record]]:
    """The input's own columns, then each row's group and an empty label."""
    fields = {"cluster": "int64", "keywords": "string", "label": "string"}
    # The last entry is for -1.
    cells = [*((group.cluster, ", ".join(group.keywords)) for group in found), (None, None)]
    records = (record for chunk in table.chunks for record in chunk.records)
    pairs = zip(records, found.cluster, strict=True)
    return _extended(table, fields, ((record, *cells[at], None) for record, at in pairs))


def of_questions(table: Table, found: Questions) -> tuple[Columns, Iterator[Record]]:
    """The chosen rows in the order of their worth, each with a suggestion and an empty label."""
    every = enumerate(record for chunk in table.chunks for record in chunk.records)
    wanted = set(found.rows.tolist())
    records = {row: record for row, record in every if row in wanted}
    rows = (
        (records[row], own, None) for row, own in zip(found.rows, found.suggestion, strict=True)
    )
    return _extended(table, {"suggestion": "string", "label": "string"}, rows)


def of_changes(table: Table, changes: Iterable[Record]) -> tuple[Columns, Iterator[Record]]:
    """Only the rows whose prediction changed."""
    at = {own["row"]: (own["before"], own["after"]) for own in changes}
    records = enumerate(record for chunk in table.chunks for record in chunk.records)
    rows = ((record, *at[row]) for row, record in records if row in at)
    return _extended(table, {"before": "string", "after": "string"}, rows)


def _extended(
    table: Table, fields: Columns, rows: Iterable[tuple[Any, ...]]
) -> tuple[Columns, Iterator[Record]]:
    """Each row is an input record, and then the values of the fields."""
    names = free_names(table.columns, fields)
    records = (
        {names[column]: value for column, value in record.items()} | _record(fields, values)
        for record, *values in rows
    )
    own = {names[column]: table.types.get(column) for column in table.columns}
    return {**own, **fields}, records
