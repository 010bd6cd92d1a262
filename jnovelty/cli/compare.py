"""`jnovelty compare`."""

from collections import Counter
from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import SHOWN_ROWS, say, shortened, show, show_json, show_table
from jnovelty.core.errors import ModelError, counted
from jnovelty.tables.source import Source

_VERDICTS = {
    "after": "The model is better than the one before",
    "before": "The model is worse than the one before",
    None: "Neither is clearly better",
}


@click.command()
@options.model
@options.model_version
@click.option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder of the other model.  [default: the model's own]",
)
@click.option(
    "--against-version",
    type=int,
    metavar="N",
    help="Its version.  [default: the one that the model was made from, or with --against, the "
    "current one]",
)
@options.output
@options.as_json
@options.table("DATA")
def compare(
    source: Source,
    path: Path,
    version: int | None,
    against: Path | None,
    against_version: int | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show the predictions that differ between two models, or two versions of one.

    If DATA has labels, it also says which is better. --output gets the rows that changed.
    """
    from jnovelty.api import stored
    from jnovelty.core.inputs import check_size
    from jnovelty.reports.records import of_changes
    from jnovelty.tables import reading, writing

    options.check_output(output, source)
    if output and source.path and output.resolve() == Path(source.path).resolve():
        raise click.UsageError("Write to another file: this one would lose its unchanged rows.")
    model = stored.opened(path, version)
    if against is None and against_version is None:
        against_version = model.pointer.parent(model.version)
        if against_version is None:
            raise ModelError(
                f"{path} keeps no version that this one was made from. "
                "Name another with --against-version, or another model with --against"
            )
    other = stored.opened(against or path, against_version)
    if model.takes == "images" and source.path:  # each model makes its own vectors of them
        table = reading.read_table(source, of_images=True)
    else:
        table = options.read(source, "incoming", model, labelled=False)
    check_size(source.name, table.rows, 0)
    found = model.compare(reading.inputs_of(table), reading.labels_if_any(table), against=other)
    sides = {"before": other, "after": model}
    places = {side: {"model": str(own.path), "version": own.version} for side, own in sides.items()}
    if output:
        writing.write_table(output, *of_changes(table, found["changes"]))
        say(f"Wrote {output}.")
    if as_json:
        show_json({"models": places} | found)
        return
    for side, place in places.items():
        show(f"{side.capitalize() + ':':8}{place['model']}, version {place['version']}")
    show(f"{found['changed']:,} of {counted(found['rows'], 'prediction')} changed.")
    _show_changes(found["changes"])
    if "better" in found:
        show()
        figures = [[name, own, found["after"][name]] for name, own in found["before"].items()]
        show_table([f"on {counted(found['labelled'], 'labelled row')}", *sides], figures)
        show(
            f"{_VERDICTS[found['better']]}: {found['fixed']:,} became right, and "
            f"{found['broken']:,} wrong (sign test, p = {found['p_value']:.2g})."
        )


def _show_changes(changes: list[dict[str, Any]]) -> None:
    """The commonest kinds, each with an example."""
    example = {(own["before"], own["after"]): own["text"] or "" for own in reversed(changes)}
    kinds = Counter((own["before"], own["after"]) for own in changes).most_common(SHOWN_ROWS)
    if cells := [
        [n, *(y or "(novel)" for y in kind), shortened(example[kind])] for kind, n in kinds
    ]:
        show()
        show_table(["rows", "before", "after", "example"], cells, elastic=3)
