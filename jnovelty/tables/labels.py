"""The labels that a cell holds, in the forms that labelling tools and data frames write."""

import ast
import json
import re
from collections.abc import Iterable
from typing import Any

from jnovelty.core.errors import InputError, listing
from jnovelty.core.inputs import spell
from jnovelty.core.notices import notify
from jnovelty.tables import label_studio
from jnovelty.tables.records import Record
from jnovelty.tables.source import Source

# How a list, or Label Studio's choices, start when they are written into a cell as text.
_WRITTEN_LIST = re.compile(r"""\[\s*["'{\]]|\{\s*"choices"\s*:""")
_DOCCANO_COLUMNS = {"id", "Comments"}
# The # of `C#`, `C# basics` or `issue #1` is part of the label.
_DOCCANO_SEPARATOR = re.compile(r"(?<=\S)#(?=[^#\s])")
_COMMON_SEPARATORS = "#,;|"


def labels_in(cell: Any, record: Record) -> list[str]:
    """Return the distinct labels in one cell of a record. An empty cell has none."""
    if isinstance(cell, str) and _WRITTEN_LIST.match(cell):
        cell = _parsed(cell)
    elif isinstance(cell, str) and record.keys() >= _DOCCANO_COLUMNS:
        cell = _split_as_doccano(cell)

    labels = []
    for item in cell if isinstance(cell, list) else [cell]:
        if not isinstance(item, dict):
            labels.append(spell(item))
        elif label_studio.is_choice(item):
            labels.extend(map(spell, label_studio.chosen_labels(item)))
        else:
            raise InputError(
                f"it holds an object with the fields {listing(item)}, and no label. "
                "Name another column with --label-column"
            )
    return [label for label in dict.fromkeys(labels) if label]


def _parsed(cell: str) -> Any:
    """Read a cell as JSON, or as pandas writes a list. If it is neither, it is just a label."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return cell


def _split_as_doccano(cell: str) -> list[str]:
    """Undo doccano's CSV export, which sorts a text's labels and joins them with #."""
    labels = _DOCCANO_SEPARATOR.split(cell)
    return labels if labels == sorted(labels) else [cell]


def warn_of_joined_labels(source: Source, labels: Iterable[str]) -> None:
    """Warn of labels such as `billing#refund`, in a table that also has `billing` and `refund`."""
    distinct = set(labels)
    for separator in _COMMON_SEPARATORS:
        joined = [
            label
            for label in distinct
            if separator in label
            and all(part.strip() and part.strip() in distinct for part in label.split(separator))
        ]
        if joined:
            notify(
                "table",
                f"{source.name}: other labels are joined by {separator!r} in "
                f"{listing(sorted(joined))}. Each such cell is read as one class. "
                "If it means several, give one label a text",
            )
