"""What `ask`, `discover` and `review` share when they start from no model, with `--new`."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import say
from jnovelty.core.errors import InputError, counted
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from jnovelty.core.config import Config
    from jnovelty.core.inputs import Inputs
    from jnovelty.store.handle import SavedModel
    from jnovelty.tables.reading import Table

# The options that are about an existing model, by their parameters.
_OF_A_MODEL = {"version": "--model-version", "max_drop": "--max-drop"}


class New(NamedTuple):
    """The settings that came with `--new`. One of None was not given."""

    config: str | None
    encoder: str | None


class Pool(NamedTuple):
    """A pool that is read and checked, with the settings of its first model."""

    table: Table
    inputs: Inputs
    config: Config


def new_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--new` and its settings. The command gets them as one `new`, which is None without."""

    @click.option(
        "--new",
        is_flag=True,
        help="Start from no model, and ignore any that exists. Only then do --config and "
        "--encoder apply.",
    )
    @options.config
    @options.encoder
    @wraps(command)
    def with_new(new: bool, config: str, encoder: str | None, **rest: Any) -> None:
        settings = New(config if options.is_given("config") else None, encoder)
        if not new and settings != (None, None):
            raise click.UsageError(
                "--config and --encoder go with --new. To change a model's, use train --from."
            )
        for parameter, option in _OF_A_MODEL.items():
            if new and parameter in rest and options.is_given(parameter):
                raise click.UsageError(f"--new starts from no model, so leave out {option}.")
        command(new=settings if new else None, **rest)

    return with_new


def read_pool(source: Source, new: New, output: Path | None = None) -> Pool:
    """Read a pool, and choose its settings as `train` would.

    It refuses an `output` that has labels, since no model has learned those.
    """
    from jnovelty.actions import start
    from jnovelty.cli.reading import labelled_inputs
    from jnovelty.core.config import load_config
    from jnovelty.tables import reading

    if not source.path:
        raise click.UsageError("--new needs a pool: name a data file, or - for standard input.")
    source = source.like(load_config(new.config or "default").text_columns)
    answered = labelled_inputs(None, source, output) if output else None
    if answered is not None and len(answered):
        raise click.UsageError(
            f"{output} has {counted(len(answered), 'label')}. Give it to train, or write to "
            "another file."
        )
    table = reading.read_table(source)
    inputs = reading.inputs_of(table)
    config = start.configure(
        inputs, source.name, new.config, encoder=new.encoder, text_columns=source.usual or None
    )
    return Pool(table, inputs, config)


def check_has_texts(source: Source, inputs: Inputs) -> None:
    """Refuse a pool of vectors for a page."""
    from jnovelty.core.inputs import are_texts

    if not are_texts(inputs):
        raise InputError(f"{source.name} holds vectors, so a page would have no texts to show")


def train_command(answers: object, source: Source, model: Path, new: New) -> str:
    """Spell out the command that makes a model of these answers and the pool, to be pasted."""
    words = ["--traffic", _pool_name(source), *_encoding(source)]
    for option, value in (("--config", new.config), ("--encoder", new.encoder)):
        if value:
            words += [option, value]
    return f"{options.command_line('train', answers, model, source.usual)} {shlex.join(words)}"


def say_what_follows(model: Path, are_chosen: bool = True) -> None:
    """Tell what to know before training: of the false-alarm rate, and of a model in the way."""
    from jnovelty.store.pointer import holds_model

    if are_chosen:
        say(
            "Those texts are no random sample, so the false-alarm rate will rest on the pool, "
            "until you add an audit with ask --random and calibrate."
        )
    if holds_model(model):
        say(f"{model} holds a model already, so give train another --model, or --overwrite.")


def offer_audit(model: SavedModel, pool: Source) -> None:
    """Say what a model's false-alarm rate rests on and how to draw an audit, unless it has one."""
    from jnovelty.actions.traffic import RESTS_ON_POOL

    if model.state.default_detector.calibration.on_audit:
        return
    path = model.path
    if model.state.default_detector.calibration.on_traffic:
        say(RESTS_ON_POOL)
    else:
        say(
            "The false-alarm rate rests on the labelled texts. If they were chosen, as by ask, "
            "discover or review, they are no random sample, and the model may flag far more or far "
            "fewer known texts than the rate says."
        )
    say("For a rate that holds, draw an audit, fill in its labels, and calibrate:")
    words = ["--random", "--count", "150", "--output", "audit.csv", *_encoding(pool)]
    say(f"  {options.command_line('ask', _pool_name(pool), path)} {shlex.join(words)}")
    say(f"  {options.command_line('calibrate', 'audit.csv', path)}")


def _pool_name(source: Source) -> str:
    return "POOL" if source.path == "-" else source.path


def _encoding(source: Source) -> list[str]:
    return ["--encoding", source.encoding] if source.encoding != "utf-8" else []
