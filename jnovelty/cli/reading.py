"""Reading a command's table as its model takes it."""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from jnovelty.cli.terminal import say
from jnovelty.core.erasure import Erasures
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, Labelled, check_size
from jnovelty.core.notices import muted
from jnovelty.store.opening import Opened
from jnovelty.tables import reading, sample
from jnovelty.tables.kept_columns import rows_with_kept
from jnovelty.tables.reading import Table
from jnovelty.tables.sample import Part
from jnovelty.tables.source import Source
from jnovelty.tables.spool import Spool


def table_or_sample(source: Source, part: Part, model: Opened | None, labelled: bool) -> Table:
    """Read the user's table or, for a model that was trained on the sample, a part of that."""
    if source.path:
        return table_for(model, source, labelled)
    if model and not model.of_sample:
        raise click.UsageError(
            "Name a data file, or - for standard input. This model was not trained on the sample."
        )
    say(f"No data given: using the {part} texts of the bundled sample (model-written).")
    return sample.sample(part, labelled)


def incoming_table(source: Source, model: Opened) -> Table:
    """Read a table that needs no labels."""
    return table_or_sample(source, "incoming", model, labelled=False)


def table_for(model: Opened | None, source: Source, labelled: bool) -> Table:
    """Read a table by the model's text columns, if there is a model.

    Images become vectors here, so that a bad one is found before any result is given.
    """
    if model is None:
        return reading.read_table(source, labelled)
    source, of_images = source.like(model.text_columns), model.takes == "images"
    source = source._replace(several_labels=model.has_several_labels)
    table = reading.read_table(source, labelled, of_images=of_images)
    if not of_images:
        return table
    chunks = (
        chunk._replace(inputs=model.accept(chunk.inputs, source.name, chunk.numbers))
        for chunk in table.chunks
    )
    return table._replace(chunks=Spool(chunks))


def all_inputs(model: Opened, table: Table, name: str | None = None) -> Inputs:
    """Return a whole table's inputs, accepted by the model. `name` is what a message calls it."""
    check_size(table.source.name, table.rows, 0)
    return model.accept(reading.inputs_of(table), name or table.source.name)


def labelled_rows(
    model: Opened, table: Table, keep_columns: Sequence[str] = (), erased: Erasures | None = None
) -> Labelled:
    """Return a whole table's rows, accepted by the model, with their values in these columns."""
    rows = rows_with_kept(table, keep_columns, erased)
    return rows._replace(inputs=model.accept(rows.inputs, rows.source))


def labelled_inputs(model: Opened | None, source: Source, path: Path) -> Inputs | None:
    """Return the inputs to which someone has given a label in an output file, if there are any.

    Raises an InputError if the file cannot be read, since it may hold such labels.
    """
    if not path.is_file() or not path.stat().st_size:
        return None
    written = source._replace(path=str(path), label_column="label", encoding="utf-8", format=None)
    try:
        with muted():
            table = table_for(model, written, labelled=False)
            labels = reading.labels_if_any(table) if table.rows else None
            if labels is None:
                return None
            inputs = all_inputs(model, table) if model else reading.inputs_of(table)
    except InputError as error:
        raise InputError(
            f"{path} may hold labels, and cannot be read ({error}). Write to another file"
        ) from None
    return inputs[np.array([bool(label.strip()) for label in labels], bool)]
