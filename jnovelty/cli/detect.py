"""`jnovelty detect`."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import figure, say, shortened, show_table
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from jnovelty.inference.judge import Detections
    from jnovelty.tables.reading import Chunk


@click.command()
@options.model
@options.model_version
@click.option(
    "--text", "texts", multiple=True, help="A text to judge, in place of DATA. Repeat it for more."
)
@options.method
@options.rate
@click.option(
    "--budget", type=int, metavar="N", help="Flag the N most novel texts, in place of a rate."
)
@options.published
@options.precision
@click.option(
    "--top", type=click.IntRange(1), metavar="K", help="Add the K best classes, with their scores."
)
@click.option("--explain", is_flag=True, help="Add the examples and words behind each decision.")
@options.output
@options.table("[DATA|-]")
def detect(
    source: Source,
    path: Path,
    version: int | None,
    texts: tuple[str, ...],
    method: str | None,
    rate: float | None,
    budget: int | None,
    published: bool,
    precision: float | None,
    top: int | None,
    explain: bool,
    output: Path | None,
) -> None:
    """Classify texts, and flag those of no known class.

    DATA is a table or has one text a line; - is standard input. The result is a table on a
    terminal, and JSON Lines in a pipe.
    """
    from jnovelty.api import opening
    from jnovelty.inference.rules import Rule
    from jnovelty.inference.settling import settled
    from jnovelty.inference.stream import Extras
    from jnovelty.reports.records import of_detections
    from jnovelty.tables import reading, records, writing

    if texts and source.path:
        raise click.UsageError("Give DATA or --text, not both.")
    options.check_output(output, source)
    model = opening.opened(path, version)
    if texts and model.takes == "images":
        raise click.UsageError("The model is of images. Give it a file or a folder, and no --text.")
    if texts:
        given = enumerate(({source.text_column: text} for text in texts), 1)
        table = reading.table_of(
            Source("--text", source.text_column), records.Opened(None, given, {})
        )
    else:
        table = options.read(source, "incoming", model, labelled=False)
    options.check_output(output, source, table)

    judge, extras = model.judge(method), Extras(explain, top)
    rule, flagged, doubtful = settled(Rule(rate, budget, published, precision), judge), 0, 0

    def results() -> Iterable[tuple[Chunk, Detections]]:
        nonlocal flagged, doubtful
        for chunk, found in opening.detections(model, judge, table, rule, extras):
            flagged += int(found.novel.sum())
            doubtful += 0 if found.doubtful is None else int(found.doubtful.sum())
            yield chunk, found

    if output:
        writing.write_table(output, *of_detections(table, results(), rule, extras))
    elif sys.stdout.isatty():
        for chunk, found in results():
            show_detections(chunk.inputs if model.takes == "texts" else _places(chunk), found)
    else:
        writing.json_lines(sys.stdout.buffer, *of_detections(table, results(), rule, extras))
        sys.stdout.buffer.flush()
    say(
        f"{judge.method} flagged {flagged:,} of {counted(table.rows, 'row')} as novel."
        + (f" It held back {doubtful:,} more as doubtful." if rule.precision else "")
        + (f" Wrote {output}." if output else "")
    )


def _places(chunk: Chunk) -> list[object]:
    """An image's path, or else the row's number."""
    return [own.get("image", row) for row, own in zip(chunk.numbers, chunk.records, strict=True)]


def show_detections(texts: Iterable[object], found: Detections) -> None:
    rows: list[list[object]] = []
    for index, text in enumerate(texts):
        mark = " (truncated)" if found.truncated[index] else ""
        held = "(novel) near " if found.novel[index] else "(doubtful) "
        prediction = found.prediction[index] or held + found.nearest[index]
        rows.append([shortened(text) + mark, prediction, found.score[index], found.p_value[index]])
        for other in found.top[index][1:] if found.top else ():
            rows.append([f"  or (output {figure(other['score'])})", other["label"], "", ""])
        if found.words and (words := [own["word"] for own in found.words[index]]):
            rows.append([f"  by the words: {shortened(', '.join(words))}", "", "", ""])
        for near in found.neighbours[index] if found.neighbours else ():
            line = f"  ~ {shortened(near['text'] or '')} ({figure(near['distance'])} away)"
            rows.append([line, near["label"], "", ""])
    show_table(["text", "prediction", "score", "p_value"], rows, elastic=0)
