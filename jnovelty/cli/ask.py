"""`jnovelty ask`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jnovelty.cli import options, start
from jnovelty.cli.terminal import in_words, pipe, say, shortened, show_table
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source, extension

if TYPE_CHECKING:
    from jnovelty.actions.ask import Questions
    from jnovelty.core.inputs import Inputs
    from jnovelty.store.handle import SavedModel
    from jnovelty.tables.reading import Table

_LABELS_PER_REGION = 2  # with fewer, a first model lacks many of the classes


@click.command()
@options.model
@options.model_version
@click.option("--count", default=50, show_default=True, metavar="N", help="How many texts.")
@click.option(
    "--random", is_flag=True, help="Draw a random sample, to be labelled as an audit for calibrate."
)
@options.output
@start.new_options
@options.table("[POOL|-]")
def ask(
    source: Source,
    path: Path,
    version: int | None,
    count: int,
    random: bool,
    output: Path | None,
    new: start.New | None,
) -> None:
    """Choose the texts of a pool that are most worth a label.

    Fill in the label column of --output, give that file to accommodate, and ask again. With --new
    there is no model yet, and the file goes to train. Without --output, a pipe gets JSON Lines.
    """
    from jnovelty.actions import ask as action
    from jnovelty.reports.records import of_questions
    from jnovelty.tables import writing

    action.check(count)
    options.check_output(output, source)
    if options.is_input(output, source):
        raise click.UsageError("Write to another file: the pool would lose its other rows.")
    if new:
        table, inputs, questions = _ask_first(source, new, count, random, output)
    else:
        table, inputs, questions = _ask_model(source, path, version, count, random, output)

    if output:
        writing.write_table(output, *of_questions(table, questions))
    elif not sys.stdout.isatty():
        pipe(*of_questions(table, questions))
    elif questions:
        _show_questions(questions, inputs)
    if not questions:
        say("There is nothing to ask: the pool has no readable text without a label.")
        return
    if questions.left:
        say(_how_many_to_ask(questions.left, count) if new else what_is_left(questions.left))
    if not output:
        if sys.stdout.isatty():
            review = "jnovelty review --new" if new else "jnovelty review"
            say(f"To label them, add --output questions.csv, or use `{review}`.")
        return
    count_text = counted(len(questions), "text")
    say(f"Wrote {count_text} to {output}. Fill in their labels, and then run:")
    if new and extension(source.path) == "npz":
        say("  jnovelty train, on an .npz of those rows' vectors and labels")
    elif new:
        say(f"  {start.train_command(output, source, path, new)}")
        start.say_what_follows(path, are_chosen=not random)
    else:
        step = "calibrate" if random else "accommodate"
        say(f"  {options.command_line(step, output, path, source.usual)}")


def _ask_model(
    source: Source, path: Path, version: int | None, count: int, random: bool, output: Path | None
) -> tuple[Table, Inputs, Questions]:
    """Read the pool, and choose its questions by a saved model."""
    from jnovelty.actions import ask as action
    from jnovelty.cli import reading
    from jnovelty.store import cache
    from jnovelty.store.handle import ModelFolder

    model = ModelFolder(path).open(version)
    if output:
        _check_learned(model, source, output)
    table = reading.incoming_table(source, model)
    inputs = reading.all_inputs(model, table, "the pool")
    if random:
        return table, inputs, action.at_random(model.state, inputs, count)
    pool = cache.encode_pool(model.state, inputs, "the pool", keep=True)
    return table, inputs, action.ask(model.state, pool, count)


def _ask_first(
    source: Source, new: start.New, count: int, random: bool, output: Path | None
) -> tuple[Table, Inputs, Questions]:
    """Read the pool, and choose its questions with no model."""
    from jnovelty.actions import ask as action
    from jnovelty.store import cache

    table, inputs, config = start.read_pool(source, new, output)
    questions = action.ask_first(config, inputs, count, random, cache.encode_first_pool)
    return table, inputs, questions


def _show_questions(questions: Questions, inputs: Inputs) -> None:
    from jnovelty.core.inputs import are_texts

    shown = inputs[questions.rows] if are_texts(inputs) else questions.rows
    texts = [shortened(part or text) for part, text in zip(questions.part, shown, strict=True)]
    suggestions = [in_words(suggestion or "") for suggestion in questions.suggestion]
    rows = zip(questions.reason, suggestions, texts, strict=True)
    show_table(["reason", "suggestion", "text"], rows, elastic=2)


def _how_many_to_ask(left: dict[str, int], count: int) -> str:
    """Say how many classes a pool may have, and advise a larger count if this one is too low."""
    line = f"The pool has {counted(left['regions'], 'region')}, each of which may be a class."
    advised = _LABELS_PER_REGION * left["regions"]
    if count >= advised:
        return line
    return f"{line} For about two labels each, give --count {advised}."


def _check_learned(model: SavedModel, source: Source, output: Path) -> None:
    """Refuse to write over a file with labels that the model has not learned."""
    from jnovelty.cli import reading
    from jnovelty.fitting.survey import is_labelled

    inputs = reading.labelled_inputs(model, source, output)
    if inputs is None:
        return
    answered = model.state.encoder.read(inputs)
    unlearned = int((~is_labelled(model.state, answered.ids, answered.copies)).sum())
    if unlearned:
        raise click.UsageError(
            f"{output} has {counted(unlearned, 'label')} that the model has not learned. "
            "Give it to accommodate or calibrate first, or write to another file."
        )


def what_is_left(left: dict[str, int]) -> str:
    """Say how much of the pool is unexplained or in doubt."""
    doubtful = f"The class of {counted(left['doubtful'], 'text')} is in doubt."
    if not left["regions"]:
        return f"Every region of the pool is explained. {doubtful}"
    return (
        f"No label explains {counted(left['regions'], 'region')} of the pool, "
        f"with {counted(left['unexplained'], 'text')}. Elsewhere, {doubtful.lower()}"
    )
