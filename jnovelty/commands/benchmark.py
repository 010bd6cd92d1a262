"""`jnovelty benchmark`."""

import json
from pathlib import Path
from typing import Any

import click

from jnovelty.commands import options
from jnovelty.commands.terminal import say, show, show_json, show_table
from jnovelty.data.source import Source


@click.group()
def benchmark() -> None:
    """Compare methods under a published protocol."""


@benchmark.command("novelty-task")
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="novelty-task-results",
    show_default=True,
    metavar="DIR",
    help="For the results, and the finished work that a later run goes on from.",
)
@options.config
@options.encoder
@options.tune_layers
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help=f"A detector: {options.METHODS}. Repeat it for more.  "
    "[default: the paper's six, and random]",
)
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    type=click.Choice(options.STRATEGIES),
    help="A way to accommodate. Repeat it for more.  [default: the paper's three]",
)
@click.option(
    "--budget",
    "budgets",
    multiple=True,
    type=click.IntRange(0),
    metavar="N",
    help="Accommodate after flagging N texts. Repeat it for more.  "
    "[default: ten even steps, up to the number of novel texts]",
)
@click.option(
    "--feedback-from",
    multiple=True,
    metavar="NAME",
    help="Accommodate only this detector's feedback. Repeat it for more.",
)
@click.option("--detection-only", is_flag=True, help="Stop before accommodation.")
@click.option("--seed", type=int, metavar="N", help="For the training, the detectors and ties.")
@options.as_json
@options.table("[DIR]", click.Path(exists=True, file_okay=False))
def novelty_task(
    source: Source,
    output: Path,
    config: str,
    encoder: str | None,
    tune_layers: Any,
    methods: tuple[str, ...],
    strategies: tuple[str, ...],
    budgets: tuple[int, ...],
    feedback_from: tuple[str, ...],
    detection_only: bool,
    seed: int | None,
    as_json: bool,
) -> None:
    """Train, detect, earn feedback and accommodate, as in the NoveltyTask paper.

    DIR holds the tables train, detection and accommodation, as `jnovelty split` writes them
    (default: novelty-task). After a stop, the same command goes on where it was.
    """
    from jnovelty import files
    from jnovelty.evaluation import workspace
    from jnovelty.evaluation.novelty_task import protocol, task
    from jnovelty.loop.train import configure
    from jnovelty.reports import novelty_task as report

    if detection_only and (strategies or feedback_from):
        raise click.UsageError("--detection-only takes no --strategy and no --feedback-from.")
    data = task.read(source._replace(path=source.path or "novelty-task"))
    plan = protocol.make_plan(
        data,
        methods or (*protocol.PAPER_METHODS, "random"),
        feedback_from,
        () if detection_only else strategies or protocol.PAPER_STRATEGIES,
        budgets,
    )
    settings = configure(data.train, config, encoder, tune_layers, plan.methods, seed)
    # Budgets need no threshold, so every training row is trained on, as in the paper.
    settings = settings.model_copy(update={"holdout": 0.0})

    with workspace.opened(output, protocol.basis(data, settings)) as work:
        results = protocol.run(data, settings, plan, work)
        written = {
            "results.json": json.dumps(results) + "\n",
            "tables.md": report.markdown(results),
            "report.html": report.page(results),
        }
        for name, text in written.items():
            with files.replacing(output / name) as draft:
                draft.write_text(text, "utf-8")

    if as_json:
        show_json(results)
    else:
        for table in report.summaries(results):
            show(table.title)
            show_table(table.header, table.rows)
            show()
    say(f"Wrote {', '.join(written)} to {output}.")
