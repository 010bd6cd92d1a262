"""The bundled sample: model-written and model-labelled messages to an online shop."""

from collections import Counter
from pathlib import Path
from typing import Literal, TypeAlias

from jnovelty.tables import reading
from jnovelty.tables.records import Opened
from jnovelty.tables.source import Source

Part: TypeAlias = Literal["training", "incoming", "feedback"]

NOVEL_INTENTS = ("delete_account", "gift_wrapping", "newsletter_unsubscribe", "store_hours")
_LABELLED_PER_INTENT = 30  # of each intent's 40 messages; the others are incoming


def sample(part: Part, labelled: bool = True) -> reading.Table:
    """Return one part of the sample, as a table.

    `training` has the known intents, `feedback` the novel ones, and `incoming` both.
    """
    path = Path(__file__).with_name("sample.csv")
    rows = reading.rows_of(reading.read_table(Source(str(path)), labelled=True))
    counts: Counter[str] = Counter()
    records = []
    for text, label in zip(rows.inputs, rows.labels, strict=True):
        counts[label] += 1
        if _part_of(label, counts[label]) == part:
            records.append({"text": text, "label": label})
    opened = Opened(["text", "label"], enumerate(records, 1), {})
    return reading.table_of(Source("the sample"), opened, labelled)


def _part_of(intent: str, number: int) -> Part:
    """Return the part that holds an intent's message of this number, counted from 1."""
    if number > _LABELLED_PER_INTENT:
        return "incoming"
    return "feedback" if intent in NOVEL_INTENTS else "training"
