"""`jnovelty discover`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import say, shortened, show_table
from jnovelty.core.errors import InputError, counted
from jnovelty.tables.source import Source, extension

if TYPE_CHECKING:
    from jnovelty.actions.discover import Discovery


@click.command()
@options.model
@options.model_version
@click.option("--all", "everything", is_flag=True, help="Group every text, flagged or not.")
@options.rate
@click.option(
    "--method",
    default="graph",
    show_default=True,
    metavar="NAME",
    help=f"How to group: {options.DISCOVERY_METHODS}.",
)
@click.option(
    "--clusters", type=int, metavar="N", help="Make N groups at most, of every flagged text."
)
@options.output
@options.report("Write a page on which to name the groups.")
@options.table("[DATA|-]")
def discover(
    source: Source,
    path: Path,
    version: int | None,
    everything: bool,
    rate: float | None,
    method: str,
    clusters: int | None,
    output: Path | None,
    report: Path | None,
) -> None:
    """Group the texts that the model flags into candidate new classes.

    Name them on the page of --report. Or give the file of --output to accommodate, with --name
    or with its label column filled in. With neither, a pipe gets JSON Lines.
    """
    from jnovelty.actions.discover import Request
    from jnovelty.api import stored
    from jnovelty.reports.records import of_groups
    from jnovelty.runtime import files
    from jnovelty.tables import writing

    options.check_output(output, source)
    model = stored.opened(path, version)
    if report and model.takes != "texts":
        raise InputError("the model was not trained on texts, so a page would have none to show")
    table = options.read(source, "incoming", model, labelled=False)
    options.check_output(output, source, table)
    inputs, found, vectors = model.discovery(table, Request(method, clusters, everything, rate))

    if output:
        writing.write_table(output, *of_groups(table, found))
    if report:
        from jnovelty.reports import review

        title = Path(table.source.name).name
        learn = options.command_line("accommodate", "feedback.jsonl", path)
        out_of_scope = model.config.out_of_scope
        page = review.page(title, learn, model.classes, inputs, found, vectors, out_of_scope)
        files.write_text(report, page)
    if not (output or report or sys.stdout.isatty()):
        writing.json_lines(sys.stdout.buffer, *of_groups(table, found))
        sys.stdout.buffer.flush()
    elif found:
        show_groups(found)
    say(summary(found, everything))
    if output:
        learn = options.command_line("accommodate", output, path, source.usual)
        naming = (
            f" To name group 0: {learn} --name 0=LABEL"
            if found and extension(source.path) != "npz"
            else ""
        )
        if found and not naming:
            naming = " To teach the groups, add their labels to the .npz, and accommodate that."
        say(f"Wrote {output}.{naming}")
    if report:
        say(f"Wrote {report}." + " Open it in a browser to name the groups." * bool(found))
    if found and not (output or report) and sys.stdout.isatty():
        say("To name the groups, add --report review.html or --output groups.csv.")


def summary(found: Discovery, everything: bool) -> str:
    flagged, rows = int(found.flagged.sum()), counted(len(found.flagged), "text")
    pool = rows if everything else f"the {flagged:,} flagged of {rows}"
    if not found:
        return f"Nothing new: no group stands out among {pool}."
    left = flagged - int((found.cluster >= 0).sum())
    return f"Found {counted(len(found), 'group')} among {pool}; {left:,} in no group."


def show_groups(found: Discovery) -> None:
    rows = [
        [g.cluster, g.size, g.name, g.nearest, shortened(g.typical[0]) if g.typical else ""]
        for g in found
    ]
    show_table(["cluster", "texts", "name", "nearest class", "typical text"], rows, elastic=4)
