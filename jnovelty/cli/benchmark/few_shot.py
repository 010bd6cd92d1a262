"""`jnovelty benchmark few-shot`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show_results
from jnovelty.tables.source import Source


@click.command("few-shot")
@click.argument("data")
@options.results("few-shot-results")
@options.config
@options.encoder
@options.tune_layers
@click.option(
    "--shots",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    metavar="N",
    help="Each seed draws so many examples of each class from the training split.",
)
@click.option(
    "--examples",
    type=options.DATA,
    metavar="FILE",
    help="Train on this labelled table, as a published fixed set, in place of those draws.",
)
@options.seeds(3)
@click.option(
    "--false-alarm-rate",
    "rate",
    default=0.1,
    show_default=True,
    metavar="R",
    help="The share of known texts that may be flagged.",
)
@click.option(
    "--traffic",
    is_flag=True,
    help="Give each model the training split to adapt to, with no labels.",
)
@click.option(
    "--split",
    type=click.Choice(["test", "validation"]),
    default="test",
    show_default=True,
    help="What to measure on. Choose settings on validation.",
)
@options.as_json
@options.reading
def few_shot(
    source: Source,
    data: str,
    output: Path,
    config: str,
    encoder: str | None,
    tune_layers: Any,
    shots: int,
    examples: str | None,
    seeds: list[int],
    rate: float,
    traffic: bool,
    split: str,
    as_json: bool,
) -> None:
    """Train on a few examples of each class, and measure the accuracy on known texts.

    DATA is as for open-set. banking77 and clinc150 get the best published figure beside ours.
    """
    from jnovelty.actions.recipe import configure
    from jnovelty.core.inputs import learnable
    from jnovelty.protocols import few_shot as protocol
    from jnovelty.protocols import workspace
    from jnovelty.protocols.open_set.data import read
    from jnovelty.reports import few_shot as report
    from jnovelty.tables import reading
    from jnovelty.tables.labels import with_one_label

    if examples and options.is_given("shots"):
        raise click.UsageError("--examples are the shots. Leave out --shots.")
    data_set = read(source._replace(path=data))
    fixed = None
    if examples:
        table = reading.read_table(source._replace(path=examples), labelled=True)
        fixed = learnable(with_one_label(reading.rows_of(table), "This benchmark"))
    settings = configure(data_set.train, config, encoder=encoder, tune_layers=tune_layers, seed=0)
    plan = protocol.Plan(shots, fixed, seeds, rate, traffic, split == "validation")
    with workspace.opened(output, settings, {}) as work:
        results = protocol.run(data_set, settings, plan, work)
        workspace.publish(output, results, {"tables.md": report.markdown(results)})
    show_results(results, report.tables(results), as_json)
