"""`jnovelty split`."""

import json
import math
from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show
from jnovelty.core.errors import InputError, counted
from jnovelty.runtime import files
from jnovelty.tables.source import Source

_COUNT = click.IntRange(1, 1_000_000)  # rows of one class in one part


@click.command()
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    default="novelty-task",
    show_default=True,
    metavar="DIR",
    help="A new folder for the parts.",
)
@click.option(
    "--setting",
    type=click.Choice(["base", "detection-200", "detection-500"]),
    default="base",
    show_default=True,
    help="The paper's numbers. The next five options override them.",
)
@click.option("--known", type=click.IntRange(2, 5_000), metavar="K", help="Known classes.")
@click.option("--novel", type=click.IntRange(1, 5_000), metavar="N", help="Novel classes.")
@click.option("--train-rows", type=_COUNT, metavar="N", help="Of each known class.")
@click.option("--detection-rows", type=_COUNT, metavar="N", help="Of each class.")
@click.option("--accommodation-rows", type=_COUNT, metavar="N", help="Of each class.")
@click.option(
    "--imbalance",
    type=float,
    metavar="X",
    help="Make the smallest class X times smaller than the largest.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="For the classes and the rows."
)
@options.table("DATA")
def split(source: Source, output: Path, setting: str, **overrides: Any) -> None:
    """Cut a labelled table into the three parts of a NoveltyTask.

    The training part has the known classes. The detection and accommodation parts have those
    and the novel ones. No text is in two parts.
    """
    import jnovelty
    from jnovelty.core.config import task_setting
    from jnovelty.protocols.novelty_task import split
    from jnovelty.tables import reading, writing

    if not source.path:
        raise click.UsageError("Name a data file, or - for standard input.")
    chosen = {name: value for name, value in overrides.items() if value is not None}
    numbers = split.Setting(**task_setting(setting) | chosen)
    if not 1 <= numbers.imbalance < math.inf:
        raise InputError("--imbalance is the largest class's size over the smallest's: 1 or more")
    if output.exists():
        raise InputError(f"{output} exists already. Name a new folder with --output")

    # Made first, so that a place that cannot be written is found before a long read.
    output.parent.mkdir(parents=True, exist_ok=True)
    with files.scratch(output.parent) as scratch:
        with reading.open_table(source, labelled=True) as opened:
            result = split.split(
                source.name, reading.chunks_of(source, opened, labelled=True), numbers
            )
        draft = Path(scratch, "parts")
        draft.mkdir()
        for name, records in result.parts.items():
            writing.write_table(draft / f"{name}.jsonl", {"text": None, "label": None}, records)
        facts = {
            "source": Path(source.name).name,
            "jnovelty": jnovelty.__version__,
            "setting": numbers._asdict(),
            "known": result.known,
            "novel": result.novel,
        }
        (draft / "split.json").write_text(json.dumps(facts, indent=2) + "\n", "ascii")
        draft.rename(output)

    show(f"Drew {numbers.known:,} known and {numbers.novel:,} novel classes.")
    for name, records in result.parts.items():
        show(f"{output / name}.jsonl: {counted(len(records), 'row')}")
