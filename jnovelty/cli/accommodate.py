"""`jnovelty accommodate`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import say, show, show_json, show_table
from jnovelty.core.errors import counted, listing
from jnovelty.tables.source import Source


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    names: dict[int, str] = {}
    for pair in given:
        cluster, _, label = (part.strip() for part in pair.partition("="))
        if not (cluster.isdecimal() and label) or not label.isprintable():
            raise click.BadParameter(f"write a cluster and its label as 3=refund, not {pair!r}")
        if names.setdefault(int(cluster), label) != label:
            raise click.BadParameter(f"cluster {cluster} has two names. Give it one")
    return names


@click.command()
@options.model
@click.option(
    "--name",
    "names",
    multiple=True,
    callback=_names,
    metavar="CLUSTER=LABEL",
    help="Label a cluster in the file of `discover --output`. Repeat it for more.",
)
@click.option(
    "--strategy",
    type=click.Choice(options.STRATEGIES),
    default="instant",
    show_default=True,
    help="instant leaves the encoder alone. sampled trains on the feedback and some old rows, "
    "finetune on the feedback alone, and retrain afresh on everything.",
)
@options.tune_layers
@click.option(
    "--max-drop",
    type=float,
    metavar="X",
    help="Keep the previous model if the old classes lose more accuracy (0.02 is two points).",
)
@options.out_of_scope
@click.option(
    "--restore-erased",
    is_flag=True,
    help="Also learn texts that `forget --purge` erased, which are otherwise left out.",
)
@click.option(
    "--save-as",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Write to a new folder, and leave the model as it is.",
)
@options.as_json
@options.table("[FEEDBACK]")
def accommodate(
    source: Source,
    path: Path,
    names: dict[int, str],
    strategy: str,
    tune_layers: Any,
    max_drop: float | None,
    out_of_scope: tuple[str, ...],
    restore_erased: bool,
    save_as: Path | None,
    as_json: bool,
) -> None:
    """Learn new classes without forgetting the old ones.

    FEEDBACK is a table of labelled texts. Rows of old classes are further examples, or
    corrections where the model already has the text.
    """
    from jnovelty.api import stored
    from jnovelty.api.model import Model
    from jnovelty.tables import named_groups, reading

    if names and not source.path:
        raise click.UsageError("--name needs the file of `discover --output` as FEEDBACK.")
    if names and source.label_column != "label":  # an older column would overrule every name
        raise click.UsageError(
            "--name goes with the label column that `discover` wrote. Leave --label-column out."
        )

    def change(old: stored.Stored) -> Model:
        table = options.read(source, "feedback", old)
        feedback = named_groups.named(table, names) if names else reading.rows_of(table)
        settings = strategy, tune_layers, max_drop, out_of_scope, restore_erased
        return old.accommodated(feedback, *settings)

    new = stored.update(path, change, save_as)
    report, method, asked = new.history[-1], new.config.methods[0], strategy != "instant"
    if asked and new.takes == "texts" and not new.config.tune_layers and not new.reads_logits():
        say(
            f"The encoder is frozen, so {strategy} trained only the head, and {method} "
            "answers as after instant. To train the encoder too, add --tune-layers."
        )
    if asked and new.takes == "images":
        say(f"The model keeps no images, so {strategy} left its encoder as it was.")
    if as_json:
        place = {"model": str(new.path), "version": new.version}
        show_json(report | {"classes": len(new.classes)} | place)
        return
    show_accommodation(report)
    show(saved(new))


def show_accommodation(report: dict[str, Any]) -> None:
    added = f"{counted(len(report['added']), 'new class')}" + (
        f": {listing(report['added'])}" if report["added"] else ""
    )
    corrected = f", corrected {counted(report['corrected'], 'row')}" if report["corrected"] else ""
    show(
        f"Learned from {counted(report['rows'], 'row')} ({report['strategy']}){corrected}. "
        f"Added {added}."
    )
    accuracy = report["old_class_accuracy"].items()
    show_table(
        ["old classes' accuracy", "before", "after", "rows"],
        [[name, *figures.values()] for name, figures in accuracy],
    )
