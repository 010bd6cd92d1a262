"""`jnovelty train`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import distributed, options
from jnovelty.cli.terminal import show
from jnovelty.core.errors import counted
from jnovelty.tables.source import FORMATS, Source, extension


@click.command()
@options.model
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
@options.out_of_scope
@click.option(
    "--clean",
    multiple=True,
    type=click.Choice(["html", "email"]),
    help="Remove markup, or greetings, signatures and quoted mails, from every text that the "
    "model reads. Repeat it for both.",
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
@distributed.distributed
@options.table("[DATA]")
def train(
    source: Source,
    path: Path,
    config: str,
    encoder: str | None,
    tune_layers: Any,
    methods: tuple[str, ...],
    validation: str | None,
    classes: str | None,
    out_of_scope: tuple[str, ...],
    clean: tuple[str, ...],
    mend_typos: bool | None,
    max_windows: int | None,
    seed: int | None,
    resume: bool,
    overwrite: bool,
) -> None:
    """Train a model on labelled texts.

    DATA is a table with a text and a label column, or an .npz of embeddings and labels. With
    --config clip or joint it is images: a sub-folder for each class, or an .npz. Without it, the
    bundled sample is used.
    """
    from jnovelty.actions.recipe import Recipe, configure
    from jnovelty.api import stored
    from jnovelty.core.config import load_config
    from jnovelty.tables import reading
    from jnovelty.tables.classes import read as read_classes

    if classes and (source.path or validation or set(methods) - {"zeroshot"}):
        raise click.UsageError(
            "--classes goes without DATA, --validation and --method. Add examples with accommodate."
        )

    source = source.like(load_config(config).text_columns)

    def other(name: str) -> Source:
        return source._replace(
            path=name, format=None if extension(name) in FORMATS else source.format
        )

    def recipe() -> Recipe:
        of_images, held_out = load_config(config).of_images, None
        if classes:
            rows = read_classes(other(classes))
        elif not of_images:
            rows = reading.rows_of(options.read(source, "training", None))
        elif source.path:
            rows = reading.rows_of(reading.read_table(source, labelled=True, of_images=True))
        else:
            raise click.UsageError("Name a folder or .npz of images: the sample is of texts.")
        settings = configure(
            rows,
            config,
            encoder,
            tune_layers,
            methods or None,
            seed,
            out_of_scope=out_of_scope or None,
            clean=clean or None,
            mend_typos=mend_typos,
            max_windows=max_windows,
            text_columns=None if of_images or classes else source.usual,
        )
        if validation:
            held_out = reading.rows_of(reading.read_table(other(validation), True, of_images))
        return Recipe(settings, rows, held_out, bool(classes), not (source.path or classes))

    if not (model := stored.create(path, recipe, overwrite, resume)):
        return
    facts, method = model.info(), model.config.methods[0]
    show(
        f"Saved a model of {counted(len(model.classes), 'class')} "
        f"and {counted(facts['rows'], 'row')} to {path}."
    )
    if outside := facts["out_of_scope_rows"]:
        show(f"It also has {counted(outside, 'row')} that are out of scope.")
    if classes:
        show("With no examples it has no calibrated false-alarm rate: zeroshot's own rule decides.")
    if texts := facts["calibration_rows"][method]:
        show(
            f"Its detector, {method}, is calibrated on {counted(texts, 'text')} "
            f"left out of its fit, and classifies {model.calibration_accuracy():.1%} of them right."
        )
