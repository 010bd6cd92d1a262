"""Reading the values of a model's kept columns from a table."""

from collections.abc import Sequence

from jnovelty.core.errors import InputError, listing
from jnovelty.core.inputs import Labelled
from jnovelty.core.kept import Kept, as_kept
from jnovelty.tables import reading
from jnovelty.tables.reading import Table


def rows_with_kept(table: Table, columns: Sequence[str]) -> Labelled:
    """Load a labelled table's rows, each with its values in these columns."""
    return reading.rows_of(table)._replace(kept=kept_in(table, columns))


def kept_in(table: Table, columns: Sequence[str]) -> Kept:
    """Return each row's values in these columns. A column that the table lacks gets a notice."""
    present = {}
    for column in columns:
        # An output calls the user's column `input_id` if it has an `id` of its own.
        names = [name for name in (f"input_{column}", column) if reading.has_column(table, name)]
        if names:
            present[column] = reading.column_of(table, names[0], "")
    return as_kept(present, columns, table.rows, table.source.name)


def check_can_keep(table: Table, columns: Sequence[str]) -> None:
    """Refuse to keep a column that a first table lacks, or that has its texts or labels."""
    source = table.source
    read = {
        name.casefold() for name in (*(source.usual or source.text_columns), source.label_column)
    }
    for column in columns:
        if column.strip().casefold() in read:
            raise InputError(f"the model stores {column!r} anyway. Leave it out of --keep-column")
        if not reading.has_column(table, column):
            raise InputError(
                f"{source.name} has no column {column!r} to keep, only {listing(table.columns, 60)}"
            )
