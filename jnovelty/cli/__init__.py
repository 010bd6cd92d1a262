"""The command line: parse, call, print.

Commands import the rest of the package inside their bodies, so that `--help` needs no JAX.
"""

import atexit
import gc
import io
import logging
import os
import sys
import warnings
from functools import cache
from typing import Any

import click

import jnovelty
from jnovelty.cli import signals
from jnovelty.cli.accommodate import accommodate
from jnovelty.cli.ask import ask
from jnovelty.cli.benchmark import benchmark
from jnovelty.cli.calibrate import calibrate
from jnovelty.cli.compare import compare
from jnovelty.cli.demo import demo
from jnovelty.cli.detect import detect
from jnovelty.cli.discover import discover
from jnovelty.cli.download import download
from jnovelty.cli.edit import forget, rename
from jnovelty.cli.evaluate import evaluate
from jnovelty.cli.export import export
from jnovelty.cli.guard import guard
from jnovelty.cli.info import info, rollback
from jnovelty.cli.review import review
from jnovelty.cli.rows import rows
from jnovelty.cli.serve import serve
from jnovelty.cli.split import split
from jnovelty.cli.terminal import printable, say, show_python_warning, warn
from jnovelty.cli.traffic import adapt, drift
from jnovelty.cli.train import train
from jnovelty.core import notices
from jnovelty.core.errors import JnoveltyError, RefusedError

_SERVERS = ("serve", "review")  # their output is a log, so their warnings show no texts
_OBJECTS_AT_START = 500_000  # new ones, after which garbage is first looked for
_OBJECTS_LATER = 50_000


class _Say(logging.Handler):
    """Prints the library's log on standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class _Commands(click.Group):
    """Turns the library's errors, notices and log into single lines on standard error."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit its encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        log = logging.getLogger("jnovelty")
        log.handlers = [_Say()]
        log.propagate = False
        log.setLevel(logging.INFO)
        warn_once = cache(lambda notice: warn(notice, ctx.invoked_subcommand not in _SERVERS))
        with signals.cleaning_up(), notices.sent_to(warn_once), warnings.catch_warnings():
            warnings.showwarning = show_python_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:  # as under `| head`; the final flush must not fail again
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                ctx.exit(141)
            except RefusedError as error:
                raise click.ClickException("\n".join(map(printable, error.lines))) from None
            except JnoveltyError as error:
                raise click.ClickException(printable(str(error))) from None
            except OSError as error:
                place = f"{error.filename}: " if error.filename else ""
                raise click.ClickException(printable(f"{place}{error.strerror or error}")) from None


@click.group(
    cls=_Commands,
    commands=[
        train,
        detect,
        ask,
        discover,
        review,
        accommodate,
        calibrate,
        guard,
        drift,
        adapt,
        serve,
        export,
        evaluate,
        compare,
        rows,
        rename,
        forget,
        info,
        rollback,
        download,
        split,
        benchmark,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(jnovelty.__version__, prog_name="jnovelty")
def main() -> None:
    """Classify texts, detect those of classes never seen, and learn the new classes.

    Start with `jnovelty demo`.
    """
    from jnovelty.runtime import compiled

    compiled.keep_between_runs()
    # Looking for garbage among the objects that JAX's imports make would cost a command a second.
    gc.set_threshold(_OBJECTS_AT_START)
    if _collect_sooner not in gc.callbacks:
        gc.callbacks.append(_collect_sooner)
    atexit.register(gc.freeze)


def _collect_sooner(phase: str, info: dict[str, int]) -> None:
    """Lower the threshold for looking for garbage, once the start is over."""
    gc.set_threshold(_OBJECTS_LATER)
    gc.callbacks.remove(_collect_sooner)
