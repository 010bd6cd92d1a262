"""`jnovelty train`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jnovelty.cli import distributed, options, start
from jnovelty.cli.edit import on_tests
from jnovelty.cli.terminal import show
from jnovelty.cli.traffic import holds_traffic
from jnovelty.core.errors import counted
from jnovelty.tables.source import FORMATS, Source, extension

if TYPE_CHECKING:
    from jnovelty.actions.recipe import Recipe
    from jnovelty.actions.traffic import Traffic
    from jnovelty.core.config import Config
    from jnovelty.core.erasure import Erasures
    from jnovelty.fitting.state import ModelState
    from jnovelty.store.handle import SavedModel, Training


@click.command()
@options.model
@click.option(
    "--from",
    "origin",
    type=click.Path(path_type=Path),
    metavar="MODEL",
    help="In place of DATA: take this model's rows, rule and settings, and change only what is "
    "given. Into the same folder it makes a new version.",
)
@options.config
@options.encoder
@options.tune_layers
@click.option(
    "--method",
    "methods",
    multiple=True,
    metavar="NAME",
    help=f"A detector to save with the model: {options.METHODS}. "
    "Repeat it for more; the first is the default.",
)
@click.option(
    "--validation",
    type=options.DATA,
    metavar="FILE",
    help="Labelled texts that set the threshold, in place of held-out rows.",
)
@click.option(
    "--classes",
    type=options.DATA,
    metavar="FILE",
    help="In place of DATA: one class name a line, or a table with label and description.",
)
@click.option(
    "--traffic",
    type=options.DATA,
    metavar="FILE",
    help="Unlabelled texts to learn from too, as by adapt, such as the pool that DATA came from.",
)
@options.out_of_scope
@click.option(
    "--keep-column",
    "keep_columns",
    multiple=True,
    metavar="NAME",
    help="Store this column, such as a customer's id, with each row. Repeat it for more.",
)
@click.option(
    "--clean",
    multiple=True,
    type=click.Choice(["html", "email", "none"]),
    help="With none, read each text as it is. html and email turn cleaning on where the preset "
    "has it off.  [default: the visible text, without greetings, signatures and other filler]",
)
@click.option(
    "--mend-typos/--no-mend-typos",
    default=None,
    help="Read an unknown word as the training word one edit away.  [default: the config's]",
)
@click.option(
    "--max-windows",
    type=int,
    metavar="N",
    help="Read a long text in up to N pieces, in place of cutting it.  [default: the config's]",
)
@click.option("--seed", type=int, metavar="N", help="For the held-out rows and the training.")
@click.option(
    "--resume", is_flag=True, help="Go on from the last checkpoint of a run that was stopped."
)
@click.option("--overwrite", is_flag=True, help="Replace the model in the folder.")
@options.force_guard
@distributed.distributed
@options.table("[DATA]")
def train(
    source: Source,
    path: Path,
    origin: Path | None,
    config: str,
    validation: str | None,
    classes: str | None,
    traffic: str | None,
    resume: bool,
    overwrite: bool,
    force: bool,
    **settings: Any,
) -> None:
    """Train a model on labelled texts.

    DATA is a table with a text and a label column, or an .npz of embeddings and labels. With
    --config clip or joint it is images: a sub-folder for each class, or an .npz. Without it, the
    bundled sample is used. Mails need a sub-folder or an mbox for each class.

    With no preset and no encoder, texts that are mostly not English get the preset multilingual.
    """
    from jnovelty.core.config import cleaning_steps
    from jnovelty.store.handle import ModelFolder
    from jnovelty.store.versions import erased_in

    # A setting that was not given is None, also where its option can be repeated.
    settings = {name: None if value == () else value for name, value in settings.items()}
    settings["clean"] = cleaning_steps(settings["clean"] or ())
    if classes and (source.path or validation or set(settings["methods"] or ()) - {"zeroshot"}):
        raise click.UsageError(
            "--classes goes without DATA, --validation and --method. Add examples with accommodate."
        )
    if origin and (source.path or validation or classes):
        raise click.UsageError(
            "--from goes without DATA, --validation and --classes. Add rows with accommodate."
        )
    if force and not origin:
        raise click.UsageError("--force goes with --from. To replace a model, add --overwrite.")
    if origin and (source.label_column != "label" or (source.format and not traffic)):
        raise click.UsageError("--from reads no table, so it takes no option for one.")
    if traffic == "-" and "-" in (source.path, validation):
        raise click.UsageError("Only one table can come from standard input.")

    given_config = config if options.is_given("config") else None
    pool = _other_file(source, traffic) if traffic else None

    def from_data() -> Training:
        erased = erased_in(path)
        data = _beside_traffic(source) if pool else source
        recipe = _recipe(data, given_config, settings, validation, classes, erased)
        return _first_training(recipe, pool, erased)

    if origin:
        is_same_folder = origin.resolve() == path.resolve()
        settings["text_columns"] = source.usual or None
        training = _rebuilding(origin, given_config, settings, pool, force)
        model = ModelFolder(path).create(lambda: training, overwrite or is_same_folder, resume)
    else:
        model = ModelFolder(path).create(from_data, overwrite, resume)
    if model:
        _show_result(model, is_rebuilt=bool(origin))
    if model and pool and not origin:
        start.offer_audit(model, pool)


def _beside_traffic(source: Source) -> Source:
    """Let DATA have a column `text` in place of the traffic's named ones, as a page's file has."""
    return source._replace(text_column="text", more_columns=())


def _first_training(recipe: Recipe, pool: Source | None, erased: Erasures) -> Training:
    """Return the training of a recipe, once any traffic is read and checked."""
    from jnovelty.actions.traffic import check_recipe
    from jnovelty.actions.train import train as train_first

    traffic = _read_traffic(pool, recipe.config, erased) if pool else None
    if traffic:
        check_recipe(recipe, traffic)
    return lambda erased, checkpoints: _with_traffic(
        train_first(recipe._replace(erased=erased), checkpoints), traffic
    )


def _read_traffic(source: Source, config: Config, erased: Erasures) -> Traffic:
    """Read unlabelled texts by the config's text columns, with their values in its kept ones."""
    from jnovelty.actions.traffic import Traffic, check_config
    from jnovelty.tables import reading
    from jnovelty.tables.kept_columns import kept_in

    check_config(config)
    table = reading.read_table(source.like(config.text_columns))
    kept = kept_in(table, config.keep_columns, erased)
    return Traffic(reading.inputs_of(table), source.name, kept)


def _with_traffic(model: ModelState, traffic: Traffic | None, force: bool = False) -> ModelState:
    """Learn from any traffic. Of a job's processes, only the one that saves the model does."""
    from jnovelty.actions.traffic import learn
    from jnovelty.runtime import hosts

    return learn(model, traffic, force) if traffic and hosts.is_leader() else model


def _recipe(
    source: Source,
    config: str | None,
    settings: dict[str, Any],
    validation: str | None,
    classes: str | None,
    erased: Erasures,
) -> Recipe:
    """Read the data of a first training, and check the settings against it."""
    from jnovelty.actions.recipe import Recipe, configure_for_language
    from jnovelty.cli.reading import table_or_sample
    from jnovelty.core.config import load_config
    from jnovelty.core.labels import has_several
    from jnovelty.encoders import kinds
    from jnovelty.tables import classes as class_names
    from jnovelty.tables import reading
    from jnovelty.tables.kept_columns import check_can_keep, check_keeps_erased, rows_with_kept

    preset = load_config(config or "default", keep_columns=settings["keep_columns"])
    source = source.like(preset.text_columns)
    if classes:
        rows = class_names.read(_other_file(source, classes))
        return Recipe(configure_for_language(rows, config, **settings), rows, of_names=True)

    of_images = kinds.takes_images(preset)
    if of_images and not source.path:
        raise click.UsageError("Name a folder or .npz of images: the sample is of texts.")
    if of_images:
        table = reading.read_table(source, labelled=True, of_images=True)
    else:
        table = table_or_sample(source, "training", None, labelled=True)
        settings = settings | {"text_columns": source.usual}
    if table.rows:
        check_can_keep(table, preset.keep_columns)
        check_keeps_erased(table, preset.keep_columns, erased)
    rows = rows_with_kept(table, preset.keep_columns)
    configured = configure_for_language(rows, config, **settings)
    held_out = None
    if validation:
        other = _other_file(source, validation)._replace(several_labels=has_several(rows.labels))
        table = reading.read_table(other, True, of_images)
        held_out = rows_with_kept(table, preset.keep_columns)
    return Recipe(configured, rows, held_out, is_sample=not source.path)


def _other_file(source: Source, path: str) -> Source:
    """Return a source with the same options. Its own extension wins over --input-format."""
    return source._replace(path=path, format=None if extension(path) in FORMATS else source.format)


def _rebuilding(
    origin: Path, config: str | None, settings: dict[str, Any], pool: Source | None, force: bool
) -> Training:
    """Return the training of `--from`, which reads the old model once it has the folder's lock."""
    from jnovelty.actions import rebuild
    from jnovelty.actions.traffic import check_rebuild
    from jnovelty.store.handle import ModelFolder
    from jnovelty.store.pointer import read_pointer

    read_pointer(origin)  # so that no folder is made if there is no such model

    def training(erased: Erasures, checkpoints: Any) -> ModelState:
        old, traffic = ModelFolder(origin).open().state, None
        if pool:
            new_config = rebuild.configure(old, config, settings)
            traffic = _read_traffic(pool, new_config, old.erased)
            check_rebuild(old, traffic)
        model = rebuild.rebuild(old, config, settings, checkpoints, force)
        return _with_traffic(model, traffic, force)

    return training


def _show_result(model: SavedModel, is_rebuilt: bool) -> None:
    from jnovelty.actions.traffic import how_much_is_flagged
    from jnovelty.inspection import describe

    state = model.state
    size = f"{counted(len(model.classes), 'class')} and {counted(state.example_count, 'row')}"
    if is_rebuilt:
        show(f"Saved version {model.version}, with {size}, to {model.path}.")
        rebuilds = [entry for entry in state.history if entry["action"] == "rebuild"]
        show(f"Changed: {', '.join(rebuilds[-1]['changed']) or 'no setting'}.")
        if state.guard:
            show(on_tests(state.history[-1]["guard"]))
    else:
        show(f"Saved a model of {size} to {model.path}.")
    if state.has_several_labels:
        show("A text can have several labels: `detect` gives them all in the field `labels`.")
    out_of_scope = int(state.is_out_of_scope.sum())
    if out_of_scope:
        verb = "is" if out_of_scope == 1 else "are"
        show(f"It also has {counted(out_of_scope, 'row')} that {verb} out of scope.")
    if state.history[-1]["action"] == "adapt":
        show(" ".join([holds_traffic(state.history[-1]), *how_much_is_flagged(state)]))
    calibration_texts = len(state.default_detector.calibration)
    if state.default_detector.calibration.on_traffic:
        show(f"Its detector, {model.methods[0]}, is calibrated on the traffic.")
    elif calibration_texts:
        measure = "classifies {:.1%} of them right"
        if state.has_several_labels:
            measure = "its first label is right for {:.1%} of them"
        show(
            f"Its detector, {model.methods[0]}, is calibrated on "
            f"{counted(calibration_texts, 'text')} left out of its fit, and "
            f"{measure.format(describe.calibration_accuracy(state))}."
        )
    elif state.rows.has_names:
        show("With no examples it has no calibrated false-alarm rate: zeroshot's own rule decides.")
