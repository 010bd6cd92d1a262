"""`jnovelty benchmark open-set`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show_results
from jnovelty.tables.source import Source


@click.command("open-set")
@click.argument("data", nargs=-1, required=True)
@options.results("open-set-results")
@options.config
@options.encoder
@options.tune_layers
@options.compared("the config's")
@click.option(
    "--known-ratio",
    "ratios",
    multiple=True,
    type=click.FloatRange(0, 1, min_open=True),
    default=(0.25, 0.5, 0.75),
    show_default=True,
    metavar="R",
    help="The share of the classes that are trained on. Repeat it for more.",
)
@options.seeds(10)
@click.option(
    "--false-alarm-rate",
    "rates",
    multiple=True,
    type=float,
    metavar="R",
    help="Repeat it for more. A method's published rule is always reported too.  [default: 0.10]",
)
@click.option(
    "--growing",
    is_flag=True,
    help="As in L2AC: train at the smallest ratio, and add the other classes to that model.",
)
@click.option(
    "--traffic",
    is_flag=True,
    help="Give each model the validation split to adapt to, with no labels. This is not the "
    "published protocol.",
)
@options.as_json
@options.reading
def open_set(
    source: Source,
    data: tuple[str, ...],
    output: Path,
    config: str,
    encoder: str | None,
    tune_layers: Any,
    methods: tuple[str, ...],
    ratios: tuple[float, ...],
    seeds: list[int],
    rates: tuple[float, ...],
    growing: bool,
    traffic: bool,
    as_json: bool,
) -> None:
    """Train on some of the classes and test on all, as ADB and TEXTOIR do.

    Each DATA is a labelled table, a folder with the tables train, test and perhaps dev, or one of
    banking77, clinc150 and stackoverflow. After a stop, the same command goes on where it was.
    """
    from jnovelty.actions.recipe import configure
    from jnovelty.inference.p_values import DEFAULT_RATE
    from jnovelty.protocols import own_detectors, workspace
    from jnovelty.protocols.open_set import protocol
    from jnovelty.protocols.open_set.data import read
    from jnovelty.reports import open_set as report

    custom = own_detectors.loaded(methods)
    sets = [read(source._replace(path=path)) for path in data]
    given = {"encoder": encoder, "tune_layers": tune_layers, "methods": methods or None, "seed": 0}
    for data_set in sets:
        settings = configure(data_set.train, config, custom, **given)
    plan = protocol.Plan(
        ratios=sorted(set(ratios)),
        seeds=seeds,
        methods=list(dict.fromkeys(settings.methods)),
        rates=sorted(set(rates or [DEFAULT_RATE])),
        growing=growing,
        traffic=traffic,
    )
    protocol.check(sets, plan)
    with workspace.opened(output, settings, {}) as work:
        results = protocol.run(sets, settings, plan, work, custom)
        written = {"tables.md": report.markdown(results), "plot.svg": report.plot(results)}
        workspace.publish(output, results, written)
    show_results(results, report.tables(results), as_json)
