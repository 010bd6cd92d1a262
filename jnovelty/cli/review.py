"""`jnovelty review`."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jnovelty.cli import options, start
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import say, show
from jnovelty.core.errors import InputError, counted
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from jnovelty.server.review.desk import AbstractDesk

# Seconds for which the server still answers after saving, so that each open page learns of it.
_LINGER = 5


def _share(ctx: click.Context, param: click.Parameter, value: float) -> float:
    if not 0 <= value < 1:
        raise click.BadParameter("give a share, as 0.02 for two points")
    return value


@click.command()
@options.model
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="On this machine's loopback address.  [default: any free one]",
)
@click.option(
    "--max-drop",
    default=0.02,
    show_default=True,
    callback=_share,
    metavar="X",
    help="Refuse to finish if the old classes lose more accuracy (0.02 is two points).",
)
@options.force
@start.new_options
@options.table("[POOL|-]")
def review(
    source: Source, path: Path, port: int, max_drop: float, force: bool, new: start.New | None
) -> None:
    """Label a pool of texts on a live page, and teach the model.

    Answer the model's questions, name its groups, or label an audit. Each decision is saved at
    once, so you can stop and go on later. Finishing writes one new version.

    With --new there is no model yet. Finishing then trains one, and never replaces another.
    """
    from jnovelty.server import hosting

    with hosting.listen(port) as listener:
        from jnovelty.server.review import app

        if new:
            desk = _first_desk(source, path, new, force)
        else:
            desk = _model_desk(source, path, max_drop, force)
        earlier = len(desk.journal.read().changes)
        if earlier:
            say(f"Going on from {counted(earlier, 'saved decision')}.")
        with suppress(KeyboardInterrupt), app.serving(desk, listener) as address:
            say("Open this address in a browser. Ctrl-C stops the server, and keeps your work.")
            show(address)
            if sys.stdout.isatty() and _has_desktop():
                click.launch(address)
            while not desk.finished.wait(1):  # Windows interrupts no endless wait
                pass
            time.sleep(_LINGER)
    if desk.saved:
        show(saved(desk.saved))
    elif new:
        say("Stopped. There is no model yet. Run the same command to go on.")
    else:
        say("Stopped. The review has not changed the model. Run the same command to go on.")
    if desk.saved and new:
        start.offer_audit(desk.saved, source)


def _model_desk(source: Source, path: Path, max_drop: float, force: bool) -> AbstractDesk:
    """Open the review of a pool by a saved model."""
    from jnovelty.cli import reading
    from jnovelty.server.review.desk import Desk
    from jnovelty.store.handle import ModelFolder
    from jnovelty.tables.kept_columns import kept_in

    model = ModelFolder(path).open()
    if model.takes != "texts":
        raise InputError("the model was not trained on texts, so a page would have none to show")
    name = source.name if source.path else "the sample"
    table = reading.incoming_table(source, model)
    kept = kept_in(table, model.config.keep_columns, model.state.erased)
    return Desk(model, reading.all_inputs(model, table), name, max_drop, kept, force)


def _first_desk(source: Source, path: Path, new: start.New, force: bool) -> AbstractDesk:
    """Open the review of a pool with no model."""
    from jnovelty.server.review.start import StartDesk, check_free
    from jnovelty.tables.kept_columns import check_can_keep, kept_in

    check_free(path)
    table, texts, config = start.read_pool(source, new)
    start.check_has_texts(source, texts)
    check_can_keep(table, config.keep_columns)
    return StartDesk(path, config, texts, source.name, kept_in(table, config.keep_columns), force)


def _has_desktop() -> bool:
    """Tell whether there is a desktop. Without one, a text browser would take over the terminal."""
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
