"""`jnovelty download`."""

from pathlib import Path

import click

from jnovelty.commands.terminal import show
from jnovelty.data import named


@click.command()
@click.argument("name", type=click.Choice(list(named.DATA_SETS), case_sensitive=False))
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The folder for its files.  [default: the data set's name]",
)
@click.option(
    "--mirror",
    default=named.ADDRESS,
    metavar="URL",
    help="A copy of the data folder of TEXTOIR, in place of the one on GitHub.",
)
def download(name: str, output: Path | None, mirror: str) -> None:
    """Fetch a public intent data set, and check it against its checksums."""
    folder = output or Path(name)
    named.download(name, folder, mirror)
    show(f"{folder} holds {', '.join(named.DATA_SETS[name].checksums)}.")
