"""`jnovelty ask`."""

import sys
from pathlib import Path

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import say, shortened, show_table
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source


@click.command()
@options.model
@options.model_version
@click.option("--count", default=50, show_default=True, metavar="N", help="How many texts.")
@click.option(
    "--random", is_flag=True, help="Draw a random sample, to be labelled as an audit for calibrate."
)
@options.output
@options.table("[POOL|-]")
def ask(
    source: Source, path: Path, version: int | None, count: int, random: bool, output: Path | None
) -> None:
    """Choose the texts of a pool that are most worth a label.

    Fill in the label column of --output, give that file to accommodate, and ask again.
    Without --output, a pipe gets JSON Lines.
    """
    from jnovelty.actions.ask import check
    from jnovelty.api import stored
    from jnovelty.reports.records import of_questions
    from jnovelty.tables import writing

    check(count)
    options.check_output(output, source)
    if output and output.resolve() == Path(source.path).resolve():
        raise click.UsageError("Write to another file: the pool would lose its other rows.")
    model = stored.opened(path, version)
    if output and (unlearned := model.unlearned(source._replace(path=str(output)))):
        raise click.UsageError(
            f"{output} has {counted(unlearned, 'label')} that the model has not learned. "
            "Give it to accommodate or calibrate first, or write to another file."
        )
    table = options.read(source, "incoming", model, labelled=False)
    inputs = options.whole(table)
    found = model.ask(inputs, count, random=random)

    if output:
        writing.write_table(output, *of_questions(table, found))
    elif not sys.stdout.isatty():
        writing.json_lines(sys.stdout.buffer, *of_questions(table, found))
        sys.stdout.buffer.flush()
    elif found:
        texts = map(shortened, inputs[found.rows] if model.takes == "texts" else found.rows)
        rows = zip(found.reason, found.suggestion, texts, strict=True)
        show_table(["reason", "suggestion", "text"], rows, elastic=2)
    if not found:
        say("There is nothing to ask: the pool has no readable text without a label.")
        return
    if found.left:
        say(what_is_left(found.left))
    if output:
        step = "calibrate" if random else "accommodate"
        say(f"Wrote {counted(len(found), 'text')} to {output}. Fill in their labels, and then run:")
        say(f"  {options.command_line(step, output, path, source.usual)}")
    elif sys.stdout.isatty():
        say("To label them, add --output questions.csv, or use `jnovelty review`.")


def what_is_left(left: dict[str, int]) -> str:
    doubtful = f"The class of {counted(left['doubtful'], 'text')} is in doubt."
    if not left["regions"]:
        return f"Every region of the pool is explained. {doubtful}"
    return (
        f"No label explains {counted(left['regions'], 'region')} of the pool, "
        f"with {counted(left['unexplained'], 'text')}. Elsewhere, {doubtful.lower()}"
    )
