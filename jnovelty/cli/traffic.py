"""`jnovelty drift` and `jnovelty adapt`."""

import shlex
from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import SHOWN_ROWS, say, shortened, show, show_json, show_table
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source

_TRAFFIC = "the traffic"  # what messages call the data
_SHOWN_TOPICS = 8


@click.command()
@options.model
@options.model_version
@options.report("Write a page that draws the verdict.")
@options.as_json
@options.table("[TRAFFIC|-]")
def drift(
    source: Source, path: Path, version: int | None, report: Path | None, as_json: bool
) -> None:
    """Tell whether traffic is steady, has new topics, or words known classes differently.

    TRAFFIC needs no labels. About 500 texts are enough. Each new topic is shown with its keywords
    and typical texts.
    """
    from jnovelty.cli import reading
    from jnovelty.inspection import drift as inspection
    from jnovelty.reports import drift as wording
    from jnovelty.runtime import files
    from jnovelty.store.handle import ModelFolder

    model = ModelFolder(path).open(version)
    inputs = reading.all_inputs(model, reading.incoming_table(source, model), _TRAFFIC)
    result = inspection.drift(model.state, model.state.encoder.encode(inputs), _TRAFFIC)
    steps = _next_steps(result, source, path)
    if report:
        title = Path(source.name).name or "the sample"
        files.write_text(report, wording.page(title, result, steps))
        say(f"Wrote {report}.")
    if as_json:
        show_json(result)
        return
    for line in wording.sentences(result):
        show(line)
    if result["topics"]:
        show()
        table = wording.topics({"topics": result["topics"][:_SHOWN_TOPICS]})
        show_table(table.header, [list(map(shortened, row)) for row in table.rows], elastic=2)
        if len(result["topics"]) > _SHOWN_TOPICS:
            show(f"--json and --report have all {len(result['topics'])} topics.")
    if result["moved"]:
        show()
        table = wording.moved(result)
        show_table(table.header, table.rows[:SHOWN_ROWS])
    for purpose, command in steps.items():
        show()
        show(f"{purpose}:")
        show(f"  {command}")


def _next_steps(result: dict[str, Any], source: Source, model: Path) -> dict[str, str]:
    """Return the command lines that follow from a verdict, by their purpose."""
    data = [source.path] if source.path else []
    for name in source.usual:
        data += ["--text-column", name]
    if source.label_separator:
        data += ["--label-separator", source.label_separator]
    if source.encoding != "utf-8":
        data += ["--encoding", source.encoding]
    if source.format:
        data += ["--input-format", source.format]
    folder = [] if model == Path(options.DEFAULT_MODEL) else ["--model", str(model)]

    def on_traffic(name: str, *more: str) -> str:
        return shlex.join(["jnovelty", name, *data, *more, *folder])

    if result["next"] is None:
        return {}
    if result["next"] == "calibrate":
        calibrate = options.command_line("calibrate", "audit.csv", model, source.usual)
        if result["calibrated_on"] == "audit":  # which is of the traffic as it was
            calibrate += " --replace"
        return {
            "Draw a random sample": on_traffic(
                "ask", "--random", "--count", "150", "--output", "audit.csv"
            ),
            "Fill in its labels, and run": calibrate,
        }
    return {
        "To see the new topics": on_traffic("discover", "--report", "review.html"),
        "To label and learn them": on_traffic("review"),
        "Or to get a file of them to label": on_traffic("ask", "--output", "questions.csv"),
        "To flag them better": on_traffic("adapt"),
    }


@click.command()
@options.model
@click.option(
    "--force",
    is_flag=True,
    help="Adapt even where the traffic is reworded, the audit shows no gain or the guard refuses.",
)
@options.table("[TRAFFIC|-]")
def adapt(source: Source, path: Path, force: bool) -> None:
    """Learn from unlabelled traffic, which the model then holds.

    It learns what is novel and, by guessed labels, more of the classes that accommodate added.
    It changes nothing where there is nothing to learn, or where it would do harm.
    """
    from jnovelty.actions import adapt as action
    from jnovelty.cli import reading
    from jnovelty.fitting.state import ModelState
    from jnovelty.store import cache
    from jnovelty.store.handle import ModelFolder, SavedModel
    from jnovelty.tables.kept_columns import kept_in

    old_version = None

    def change(old: SavedModel) -> ModelState:
        nonlocal old_version
        old_version = old.version
        table = reading.incoming_table(source, old)
        inputs = reading.all_inputs(old, table, _TRAFFIC)
        kept = kept_in(table, old.config.keep_columns, old.state.erased)
        traffic = cache.encode_pool(old.state, inputs, _TRAFFIC)
        return action.adapt(old.state, traffic, _TRAFFIC, kept=kept, force=force)

    model = ModelFolder(path).update(change)
    if model.version == old_version:
        show(f"{path} stays at version {model.version}.")
        return
    report = model.history[-1]
    show(holds_traffic(report))
    auroc = report["audit_auroc"]
    if auroc:
        show(f"The audit's AUROC went from {auroc['before']:.3f} to {auroc['after']:.3f}.")
    show(saved(model))


def holds_traffic(report: dict[str, Any]) -> str:
    """Say what a model has of the traffic, from the report of `adapt`."""
    return (
        f"The model holds {counted(report['kept'], 'text')} of traffic, and learned from "
        f"{report['taught']:,}. `forget --traffic` removes them."
    )
