"""`jnovelty discover`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from jnovelty.cli import options, start
from jnovelty.cli.terminal import pipe, say, shortened, show_table
from jnovelty.core.errors import InputError, counted
from jnovelty.tables.source import Source, extension

if TYPE_CHECKING:
    from jnovelty.actions.discover import Discovery, Request
    from jnovelty.actions.start import Start
    from jnovelty.clustering.base import Vectors
    from jnovelty.core.rows import Encoded
    from jnovelty.fitting.state import ModelState
    from jnovelty.tables.reading import Table

_FEEDBACK = "feedback.jsonl"  # the file that the page saves


class _Found(NamedTuple):
    """The groups of a table, with all that their page needs."""

    table: Table
    model: ModelState | Start
    pool: Encoded
    discovery: Discovery
    vectors: Vectors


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
@start.new_options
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
    new: start.New | None,
) -> None:
    """Group the texts that the model flags into candidate new classes.

    Name them on the page of --report. Or give the file of --output to accommodate, with --name
    or with its label column filled in. With neither, a pipe gets JSON Lines.

    With --new there is no model yet. All texts are grouped, and the labels go to train.
    """
    from jnovelty.actions.discover import Request
    from jnovelty.reports.records import of_groups
    from jnovelty.runtime import files
    from jnovelty.tables import writing

    options.check_output(output, source)
    request = Request(method, clusters, everything, rate)
    if new:
        found = _discover_first(source, new, request, output, report)
        learn = start.train_command(_FEEDBACK, source, path, new)
    else:
        found = _discover_by_model(source, path, version, request, output, report)
        learn = options.command_line("accommodate", _FEEDBACK, path)
    table, model, pool, discovery, vectors = found

    if output:
        writing.write_table(output, *of_groups(table, discovery))
    if report:
        from jnovelty.reports import review

        title = Path(table.source.name).name
        files.write_text(report, review.page(title, learn, model, pool, discovery, vectors))
    if not (output or report or sys.stdout.isatty()):
        pipe(*of_groups(table, discovery))
    elif discovery:
        show_groups(discovery)
    say(summary(discovery, everything or bool(new)))
    _say_next_step(bool(discovery), source, path, output, report, new)


def _discover_by_model(
    source: Source,
    path: Path,
    version: int | None,
    request: Request,
    output: Path | None,
    report: Path | None,
) -> _Found:
    """Read the table, and group the texts that a saved model flags."""
    from jnovelty.actions import discover as action
    from jnovelty.cli import reading
    from jnovelty.store import cache
    from jnovelty.store.handle import ModelFolder

    model = ModelFolder(path).open(version)
    if report and model.takes != "texts":
        raise InputError("the model was not trained on texts, so a page would have none to show")
    table = reading.incoming_table(source, model)
    options.check_output(output, source, table)
    action.check(model.state, request)
    pool = cache.encode_pool(model.state, reading.all_inputs(model, table), table.source.name)
    return _Found(table, model.state, pool, *action.discover(model.state, pool, request))


def _discover_first(
    source: Source, new: start.New, request: Request, output: Path | None, report: Path | None
) -> _Found:
    """Read the table, and group all of it with no model."""
    from jnovelty.actions import discover as action
    from jnovelty.actions.start import begin
    from jnovelty.store import cache

    action.check_first(request)
    table, inputs, config = start.read_pool(source, new, output)
    if report:
        start.check_has_texts(source, inputs)
    options.check_output(output, source, table)
    begun = begin(config, inputs)
    pool = cache.encode_first_pool(begun, inputs)
    return _Found(table, begun, pool, *action.discover_first(begun, pool, request))


def _say_next_step(
    has_groups: bool,
    source: Source,
    model: Path,
    output: Path | None,
    report: Path | None,
    new: start.New | None,
) -> None:
    """Name the files that were written, and say how to teach the groups."""
    if output and not has_groups:
        say(f"Wrote {output}.")
    elif output and extension(source.path) == "npz":
        step = "train on" if new else "accommodate"
        say(f"Wrote {output}. To teach the groups, add their labels to the .npz, and {step} that.")
    elif output and new:
        say(f"Wrote {output}. Fill in the labels of some or all of each group, and then run:")
        say(f"  {start.train_command(output, source, model, new)}")
    elif output:
        learn = options.command_line("accommodate", output, model, source.usual)
        say(f"Wrote {output}. To name group 0: {learn} --name 0=LABEL")
    if report:
        advice = " Open it in a browser to name the groups." if has_groups else ""
        say(f"Wrote {report}.{advice}")
    if has_groups and new and (output or report):
        start.say_what_follows(model)
    if has_groups and not (output or report) and sys.stdout.isatty():
        say("To name the groups, add --report review.html or --output groups.csv.")


def summary(discovery: Discovery, everything: bool) -> str:
    """Say how many groups were found, and among which texts."""
    flagged = int(discovery.flagged.sum())
    texts = counted(len(discovery.flagged), "text")
    pool = texts if everything else f"the {flagged:,} flagged of {texts}"
    if not discovery:
        return f"Nothing new: no group stands out among {pool}."
    ungrouped = flagged - int((discovery.cluster >= 0).sum())
    return f"Found {counted(len(discovery), 'group')} among {pool}; {ungrouped:,} in no group."


def show_groups(discovery: Discovery) -> None:
    """Print a line for each group."""
    has_model = any(group.nearest for group in discovery)
    rows = []
    for group in discovery:
        nearest = [group.nearest] if has_model else []
        typical = shortened(group.typical[0]) if group.typical else ""
        rows.append([group.cluster, group.size, group.name, *nearest, typical])
    header = ["cluster", "texts", "name", *(["nearest class"] if has_model else []), "typical text"]
    show_table(header, rows, elastic=len(header) - 1)
