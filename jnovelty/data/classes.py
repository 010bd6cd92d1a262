"""Class names, with descriptions if there are any, as the rows of a model with no examples."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jnovelty.data import tables
from jnovelty.data.rows import Rows, as_strings, check_size
from jnovelty.data.source import Source
from jnovelty.errors import InputError, listing


def phrase(name: str, description: str = "") -> str:
    """`card_lost` and `CardLost` as words."""
    words = re.sub(r"[_\s]+|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).strip() or name
    return f"{words}: {description.strip()}" if description.strip() else words


def as_classes(given: Iterable[Any], source: str = "the classes") -> Rows:
    """From names, or a mapping of names to descriptions."""
    if isinstance(given, Mapping):
        names, descriptions = as_strings(given.keys(), "classes"), given.values()
        return _rows(names, as_strings(descriptions, "descriptions"), source)
    names = as_strings(given, "classes")
    return _rows(names, [""] * len(names), source)


def read(source: Source) -> Rows:
    """One name a line, or a table with a column of names and perhaps `description`."""
    with tables.open_table(source) as opened:
        records = list(opened.records)
    columns = {key.strip().casefold(): key for _, record in records for key in record}
    wanted = source.label_column.casefold(), "name", "class", source.text_column.casefold()
    if records and not (found := [columns[key] for key in wanted if key in columns]):
        raise InputError(
            f"{source.name} has no column of class names, only {listing(columns.values())}. "
            "Call it label or name, or save one name a line as .txt"
        )
    if not records:
        raise InputError(f"{source.name} names no class. Give one name a line")
    table = tables.table_of(
        source._replace(text_column=found[0]), opened._replace(records=iter(records))
    )
    described = [key for key in ("description", source.text_column) if key in columns]
    described = [key for key in described if columns[key] != found[0]]
    descriptions = tables.column_of(table, described[0], "") if described else [""] * table.rows
    return _rows(tables.inputs_of(table), descriptions, source.name)


def _rows(names: Iterable[str], descriptions: Iterable[str], source: str) -> Rows:
    labels = [name.strip() for name in names]
    check_size(source, 0, len(labels))
    if twice := [name for name, count in Counter(labels).items() if count > 1 and name]:
        raise InputError(f"{source} has {listing(twice)} more than once. Give each class once")
    phrases = np.array(list(map(phrase, labels, descriptions)), object)
    return Rows(phrases, np.array(labels, object), np.arange(1, len(labels) + 1), source)
