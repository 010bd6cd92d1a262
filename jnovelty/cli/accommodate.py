"""`jnovelty accommodate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jnovelty.cli import options
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import say, show, show_json, show_table
from jnovelty.core.errors import counted, listing
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from jnovelty.store.handle import SavedModel


def _names(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[int, str]:
    """Parse the values of --name into a label for each cluster."""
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
    help="instant tunes no layers. sampled trains on the feedback and some old rows, "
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
@options.force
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
    force: bool,
    as_json: bool,
) -> None:
    """Learn new classes without forgetting the old ones.

    FEEDBACK is a table of labelled texts. Rows of old classes are further examples, or
    corrections where the model already has the text.
    """
    from jnovelty.actions import accommodate as action
    from jnovelty.cli import reading
    from jnovelty.fitting.state import ModelState
    from jnovelty.store.handle import ModelFolder
    from jnovelty.tables import named_groups

    if names and not source.path:
        raise click.UsageError("--name needs the file of `discover --output` as FEEDBACK.")
    if names and source.label_column != "label":  # an older column would overrule every name
        raise click.UsageError(
            "--name goes with the label column that `discover` wrote. Leave --label-column out."
        )

    def change(old: SavedModel) -> ModelState:
        table = reading.table_or_sample(source, "feedback", old, labelled=True)
        feedback = reading.labelled_rows(old, table, old.config.keep_columns, old.state.erased)
        if names:
            feedback = named_groups.named(table, feedback, names)
        return action.accommodate(
            old.state,
            feedback,
            strategy,
            tune_layers=tune_layers,
            max_drop=max_drop,
            out_of_scope=out_of_scope,
            restore_erased=restore_erased,
            force=force,
        )

    new = ModelFolder(path).update(change, save_as)
    if strategy != "instant":
        _say_if_untuned(new, strategy)
    report = new.history[-1]
    if as_json:
        place = {"model": str(new.path), "version": new.version}
        show_json(report | {"classes": len(new.classes)} | place)
        return
    _show_report(report)
    show(saved(new))


def _say_if_untuned(model: SavedModel, strategy: str) -> None:
    """Tell the user where a strategy that trains has changed less than they would expect."""
    method = model.state.method()
    if model.state.encoder.static:
        if strategy != "retrain":
            say(f"The encoder is a table, so {strategy} did the same as instant.")
    elif model.takes == "texts" and not model.config.tune_layers and "logits" not in method.needs:
        say(
            f"The encoder is frozen, so {strategy} trained only the head, and {method.name} "
            "answers as after instant. To train the encoder too, add --tune-layers."
        )
    if model.takes == "images":
        say(f"The model keeps no images, so {strategy} left its encoder as it was.")


def _show_report(report: dict[str, Any]) -> None:
    learned = f"Learned from {counted(report['rows'], 'row')} ({report['strategy']})"
    if report["corrected"]:
        learned += f", corrected {counted(report['corrected'], 'row')}"
    added = f"Added {counted(len(report['added']), 'new class')}"
    if report["added"]:
        added += f": {listing(report['added'])}"
    show(f"{learned}. {added}.")
    show_table(
        ["old classes' accuracy", "before", "after", "rows"],
        [[name, *figures.values()] for name, figures in report["old_class_accuracy"].items()],
    )
