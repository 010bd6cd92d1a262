"""`jnovelty benchmark`."""

import click

from jnovelty.cli.benchmark import (
    discovery,
    few_shot,
    multi_label,
    novelty_task,
    open_set,
    weeks,
    zero_shot,
)


@click.group(
    commands=[
        novelty_task.novelty_task,
        open_set.open_set,
        few_shot.few_shot,
        discovery.discovery,
        zero_shot.zero_shot,
        multi_label.multi_label,
        weeks.weeks,
    ]
)
def benchmark() -> None:
    """Compare methods under a published protocol, or try a model that runs unattended."""
