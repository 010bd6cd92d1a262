"""`jnovelty rows`."""

import sys
from pathlib import Path

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import SHOWN_ROWS, say, shortened, show_table
from jnovelty.core.errors import counted


@click.command()
@options.model
@options.model_version
@click.option(
    "--doubtful",
    is_flag=True,
    help="Put the likeliest wrong labels first, each with the class that fits better.",
)
@options.output
def rows(path: Path, version: int | None, doubtful: bool, output: Path | None) -> None:
    """List the texts that a model holds, with their labels and roles.

    A terminal shows the first few, and a pipe gets all as JSON Lines. To correct labels, change
    them in the file of --output, and give that to accommodate.
    """
    from jnovelty.api import stored
    from jnovelty.tables import writing

    if output:
        writing.check_output(output)
    records = stored.opened(path, version).rows(doubtful=doubtful)
    columns = {name: "double" if name == "doubt" else "string" for name in records[0]}
    said = f"The model has {counted(len(records), 'row')}."
    if doubtful:
        said += f" Another class fits {sum(bool(own['suggestion']) for own in records):,} better."
    if output:
        writing.check_output(output, len(records))
        writing.write_table(output, columns, records)
        said += f" Wrote {output}."
    elif sys.stdout.isatty():
        shown = records[:SHOWN_ROWS]
        cells = [["" if v is None else shortened(v) for v in own.values()] for own in shown]
        show_table(list(columns), cells, elastic=1)
        said += " For all of them, add --output rows.csv." * (len(shown) < len(records))
    else:
        writing.json_lines(sys.stdout.buffer, columns, records)
        sys.stdout.buffer.flush()
    say(said)
