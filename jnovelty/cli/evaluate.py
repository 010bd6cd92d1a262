"""`jnovelty evaluate`."""

from pathlib import Path

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import say, show, show_json, show_table
from jnovelty.core import notices
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source


@click.command()
@options.model
@options.model_version
@options.method
@options.rate
@options.published
@options.precision
@options.report("Write a page with the scores, the trade-off curves and the worst classes.")
@options.as_json
@options.table("[DATA]")
def evaluate(
    source: Source,
    path: Path,
    version: int | None,
    method: str | None,
    rate: float | None,
    published: bool,
    precision: float | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Measure a model on labelled texts.

    A row whose label the model does not know counts as novel, the positive class.
    """
    from jnovelty.api import opening
    from jnovelty.inference.evaluate import evaluate
    from jnovelty.inference.rules import Rule
    from jnovelty.runtime import files
    from jnovelty.tables import reading

    with notices.recorded() as heard:
        model = opening.opened(path, version)
        rows = reading.rows_of(options.read(source, "incoming", model))
        judge = model.judge(method)
        rows = rows._replace(inputs=model.accept(rows.inputs, rows.source))
        result = evaluate(judge, rows, Rule(rate, published=published, precision=precision))
    figures = result.figures
    if report:
        from jnovelty.reports.evaluation import page

        files.write_text(report, page(Path(rows.source).name, result, heard))
        say(f"Wrote {report}.")
    if as_json:
        show_json(figures)
        return
    per_class, routable = figures.pop("per_class"), figures.pop("coverage_at_precision")
    if judge.original.all():
        del figures["false_alarm_rate_original"], figures["false_alarm_rate_added"]
    fields = ["rows", "precision", "recall", "f1", "false_alarms"]
    lines = [[name, *map(measured.get, fields)] for name, measured in per_class.items()]
    show_table(["class", *fields], lines)
    show()
    show(
        f"{figures.pop('method')} on {counted(figures.pop('rows'), 'row')}, "
        f"{figures.pop('novel_rows'):,} of them novel (the positive class):"
    )
    show_table(["figure", "value"], figures.items())
    show()
    show_table(
        ["at a precision of", *routable], [["the best coverage here is", *routable.values()]]
    )
