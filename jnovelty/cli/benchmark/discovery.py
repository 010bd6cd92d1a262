"""`jnovelty benchmark discovery`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import show_results
from jnovelty.tables.source import Source

_POOLS = ("novel", "flagged", "long-tail")
_LITERATURE_RATIO = 0.75


@click.command()
@click.argument("data", nargs=-1, required=True)
@click.option(
    "--protocol",
    type=click.Choice(["pools", "literature", "labels"]),
    default="pools",
    show_default=True,
    help="pools groups novel texts with no count. literature is USNID's protocol, with 0.75 of the "
    "classes known. labels measures accuracy as `ask` gets labels, beside random labelling.",
)
@click.option(
    "--labels",
    multiple=True,
    type=click.IntRange(1, 8_000),
    default=(100, 200, 571),
    show_default=True,
    metavar="N",
    help="For the labels protocol: measure after so many. Repeat it for more.",
)
@options.results("discovery-results")
@options.config
@options.encoder
@options.tune_layers
@click.option(
    "--method",
    "methods",
    multiple=True,
    default=("graph", "kmeans"),
    show_default=True,
    metavar="NAME",
    help=f"{options.DISCOVERY_METHODS}, which is told the number of novel classes. "
    "Repeat it for more.",
)
@click.option(
    "--pool",
    "pools",
    multiple=True,
    type=click.Choice(_POOLS),
    default=_POOLS,
    help="The novel test texts, the flagged ones, or novel classes of 5 to 300 texts with a fifth "
    "of known texts. Repeat it for more.  [default: all]",
)
@options.known_ratio
@options.seeds(5)
@options.as_json
@options.reading
def discovery(
    source: Source,
    data: tuple[str, ...],
    protocol: str,
    labels: tuple[int, ...],
    output: Path,
    config: str,
    encoder: str | None,
    tune_layers: Any,
    methods: tuple[str, ...],
    pools: tuple[str, ...],
    ratio: float,
    seeds: list[int],
    as_json: bool,
) -> None:
    """Train on some of the classes, and find the others among unlabelled texts.

    DATA is as for open-set. After a stop, the same command goes on where it was.
    """
    from jnovelty.actions.recipe import configure
    from jnovelty.protocols import discovery as benchmark
    from jnovelty.protocols import workspace
    from jnovelty.protocols.open_set.data import read
    from jnovelty.reports import discovery as report

    sets = [read(source._replace(path=path)) for path in data]
    for data_set in sets:
        settings = configure(
            data_set.train, config, encoder=encoder, tune_layers=tune_layers, seed=0
        )
    if protocol == "literature" and not options.is_given("ratio"):
        ratio = _LITERATURE_RATIO
    plan = benchmark.Plan(
        ratio=ratio,
        seeds=seeds,
        methods=list(dict.fromkeys(methods)),
        pools=list(dict.fromkeys(pools)),
        protocol=protocol,
        labels=sorted(set(labels)),
    )
    benchmark.check(sets, plan)
    with workspace.opened(output, settings, {}) as work:
        results = benchmark.run(sets, settings, plan, work)
        workspace.publish(output, results, {"tables.md": report.markdown(results)})
    show_results(results, report.tables(results), as_json)
