"""`jnovelty benchmark novelty-task`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show_results
from jnovelty.tables.source import Source


@click.command("novelty-task")
@options.results("novelty-task-results")
@options.config
@options.encoder
@options.tune_layers
@options.compared("the paper's six, and random")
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
    (default: novelty-task). With a config that has n-grams, as authorship does, the defaults are
    kernel and instant, which read them. After a stop, the same command goes on where it was.
    """
    from jnovelty.actions.recipe import configure
    from jnovelty.protocols import own_detectors, workspace
    from jnovelty.protocols.novelty_task import protocol, task
    from jnovelty.reports import novelty_task as report

    if detection_only and (strategies or feedback_from):
        raise click.UsageError("--detection-only takes no --strategy and no --feedback-from.")
    data = task.read(source._replace(path=source.path or "novelty-task"))
    custom = own_detectors.loaded([*methods, *feedback_from])
    given = {"encoder": encoder, "tune_layers": tune_layers, "seed": seed}
    usual_methods, usual_strategies = protocol.defaults(
        configure(data.train, config, None, **given)
    )
    plan = protocol.make_plan(
        data,
        methods=methods or usual_methods,
        feedback_methods=feedback_from,
        strategies=() if detection_only else strategies or usual_strategies,
        budgets=budgets,
    )
    settings = configure(data.train, config, custom, methods=plan.methods, **given)
    # Budgets need no threshold, so every training row is trained on, as in the paper.
    settings = settings.model_copy(update={"holdout": 0.0})
    with workspace.opened(output, settings, data.digests) as work:
        results = protocol.run(data, settings, plan, work, custom)
        written = {"tables.md": report.markdown(results), "report.html": report.page(results)}
        workspace.publish(output, results, written)
    show_results(results, report.summaries(results), as_json)
