"""Options that several commands share, and what they lead to."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from jnovelty import detectors
from jnovelty.tables.source import FORMATS, Source

if TYPE_CHECKING:
    from jnovelty.tables.reading import Table

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

DEFAULT_MODEL = "jnovelty-model"
DATA = click.Path(exists=True, allow_dash=True)
METHODS = f"{', '.join(detectors.names()[:-1])} or {detectors.names()[-1]}"
DISCOVERY_METHODS = "graph, pcn or kmeans"
STRATEGIES = ("instant", "sampled", "finetune", "retrain")

model = click.option(
    "--model",
    "path",
    type=click.Path(path_type=Path),
    default=DEFAULT_MODEL,
    metavar="DIR",
    show_default=True,
    help="The model's folder.",
)
model_version = click.option(
    "--model-version",
    "version",
    type=int,
    metavar="N",
    help="One of the versions that the folder keeps.  [default: the current one]",
)
method = click.option(
    "--method", metavar="NAME", help=f"The detector: {METHODS}.  [default: the model's own]"
)
rate = click.option(
    "--false-alarm-rate",
    "rate",
    type=float,
    metavar="R",
    help="The share of known texts that may be flagged.  [default: the model's rule, or 0.10]",
)
precision = click.option(
    "--target-precision",
    "precision",
    type=float,
    metavar="P",
    help="Route only texts of which this share is right, as 0.97. It needs an audit.",
)
out_of_scope = click.option(
    "--out-of-scope",
    multiple=True,
    metavar="LABEL",
    help="A label of texts that belong to no class. Repeat it for more.",
)
published = click.option(
    "--published-rule",
    "published",
    is_flag=True,
    help="Decide as the method's paper does, in place of a rate.",
)
force = click.option(
    "--force",
    is_flag=True,
    help="Go on even if the labels look wrong, or the guard's tests refuse the change.",
)
force_guard = click.option(
    "--force", is_flag=True, help="Go on even if the guard's tests refuse the change."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
config = click.option(
    "--config",
    default="default",
    show_default=True,
    metavar="NAME|FILE",
    help="A preset (default, fast, tuned, accurate, multilingual, authorship, cnn, paper, clip, "
    "joint) or a YAML file.",
)
encoder = click.option(
    "--encoder",
    metavar="ID|DIR",
    help="A checkpoint of BERT or its kin, of model2vec or of CLIP, by hub name or folder.",
)


def _layers(ctx: click.Context, param: click.Parameter, value: str | None) -> int | str | None:
    if value is None or value == "all" or value.endswith("%"):
        return value
    if not value.isdecimal():
        raise click.BadParameter("give a number of layers, a share as 50%, or 'all'")
    return int(value)


tune_layers = click.option(
    "--tune-layers",
    metavar="N|P%|all",
    callback=_layers,
    help="Fine-tune the encoder's top N layers, a share of them, or all of it.",
)


output = click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a .csv, .tsv, .jsonl, .json, .parquet or .xlsx file.",
)


def check_output(path: Path | None, source: Source, table: Table | None = None) -> None:
    """Refuse an output that is sure to fail: by its name, and by the `table` once that is read."""
    from jnovelty.tables import writing

    if path is None:
        return
    if table:
        records = (record for chunk in table.chunks for record in chunk.records)
        writing.check_output(path, table.rows, records)
    writing.check_output(path)
    if path.suffix.lower() == ".xlsx" and is_input(path, source):
        raise click.UsageError("Write to another workbook: this one would lose its other sheets.")


def is_input(output: Path | None, source: Source) -> bool:
    """Tell whether an output would replace the command's own data."""
    return bool(output and source.path and output.resolve() == Path(source.path).resolve())


def _page(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("end its name in .html")
    if path and not path.parent.is_dir():
        raise click.BadParameter(f"there is no folder {path.parent}")
    return path


def report(purpose: str) -> Decorator:
    """Make the option that names a page to write."""
    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option("--report", type=kind, callback=_page, metavar="FILE.html", help=purpose)


known_ratio = click.option(
    "--known-ratio",
    "ratio",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.5,
    show_default=True,
    metavar="R",
    help="The share of the classes that are known.",
)


def seeds(count: int) -> Decorator:
    """Make a benchmark's option for its seeds, which are the first `count` by default."""
    return click.option(
        "--seed",
        "seeds",
        multiple=True,
        type=click.IntRange(0, 2**32 - 1),
        callback=lambda ctx, param, given: sorted(set(given or range(count))),
        metavar="N",
        help=f"Draws the classes or rows. Repeat it for more.  [default: 0 to {count - 1}]",
    )


def results(default: str) -> Decorator:
    """Make a benchmark's option for its output folder."""
    return click.option(
        "--output",
        type=click.Path(file_okay=False, path_type=Path),
        default=default,
        show_default=True,
        metavar="DIR",
        help="For the results, and the finished work that a later run goes on from.",
    )


def compared(default: str) -> Decorator:
    """Make a benchmark's option for the methods that it compares."""
    return click.option(
        "--method",
        "methods",
        multiple=True,
        metavar="NAME",
        help=f"A detector: {METHODS}; or your own, as FILE.py:NAME. Repeat it for more.  "
        f"[default: {default}]",
    )


def _separator(ctx: click.Context, param: click.Parameter, separator: str | None) -> str | None:
    if separator == "":
        raise click.BadParameter("give what stands between two labels, as in ';'")
    return separator


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options for reading tables. The command gets them as one `source` with no path."""

    @click.option(
        "--text-column",
        "columns",
        multiple=True,
        default=["text"],
        metavar="NAME",
        help="The column of texts. Repeat it to join several.  [default: the model's, or text]",
    )
    @click.option(
        "--label-column",
        default="label",
        show_default=True,
        metavar="NAME",
        help="The column of labels.",
    )
    @click.option(
        "--label-separator",
        callback=_separator,
        metavar="S",
        help="What stands between several labels in one cell, as in ';'.",
    )
    @click.option(
        "--encoding", default="utf-8", show_default=True, metavar="NAME", help="Of a text file."
    )
    @click.option(
        "--input-format",
        type=click.Choice(FORMATS),
        metavar="NAME",
        help=f"In place of the extension: {', '.join(FORMATS)}.",
    )
    @wraps(command)
    def with_source(
        columns: tuple[str, ...],
        label_column: str,
        label_separator: str | None,
        encoding: str,
        input_format: str | None,
        **rest: Any,
    ) -> None:
        named = tuple(dict.fromkeys(columns)) if is_given("columns") else ()
        source = Source("", columns[0], label_column, encoding, input_format, named[1:], named)
        command(source=source._replace(label_separator=label_separator), **rest)

    return with_source


def table(argument: str, kind: click.Path = DATA) -> Decorator:
    """Add the data argument and the options for reading it, which the command gets as `source`.

    Its path is empty if no data was given.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("data", type=kind, required=False, metavar=argument)
        @reading
        @wraps(command)
        def with_path(source: Source, data: str | None, **rest: Any) -> None:
            command(source=source._replace(path=data or ""), **rest)

        return with_path

    return decorate


def command_line(command: str, data: object, model: Path, columns: Sequence[str] = ()) -> str:
    """Spell out a command on this data and model, to be pasted.

    It keeps the running command's --label-separator.
    """
    words = ["jnovelty", command, str(data)]
    if model != Path(DEFAULT_MODEL):
        words += ["--model", str(model)]
    for name in columns:
        words += ["--text-column", name]
    separator = click.get_current_context().params.get("label_separator")
    if separator:
        words += ["--label-separator", separator]
    return shlex.join(words)


def is_given(parameter: str) -> bool:
    """Tell whether the user gave this option of the running command, and left it to no default."""
    return click.get_current_context().get_parameter_source(parameter) != ParameterSource.DEFAULT
