"""`jnovelty drift` and `jnovelty adapt`."""

import shlex
from pathlib import Path

import click

from jnovelty.cli import options
from jnovelty.cli.edit import saved
from jnovelty.cli.terminal import SHOWN_ROWS, say, show, show_json, show_table
from jnovelty.core.errors import counted
from jnovelty.tables.source import Source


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

    TRAFFIC needs no labels. About 500 texts are enough.
    """
    from jnovelty.api import stored
    from jnovelty.reports import drift as shown
    from jnovelty.runtime import files

    model = stored.opened(path, version)
    found = model.drift(options.inputs(source, model))
    steps = _next_steps(found["next"], source, path)
    if report:
        files.write_text(report, shown.page(Path(source.name).name or "the sample", found, steps))
        say(f"Wrote {report}.")
    if as_json:
        show_json(found)
        return
    for line in shown.sentences(found):
        show(line)
    if found["moved"]:
        show()
        table = shown.moved(found)
        show_table(table.header, table.rows[:SHOWN_ROWS])
    for purpose, command in steps.items():
        show()
        show(f"{purpose}:")
        show(f"  {command}")


def _next_steps(command: str | None, source: Source, model: Path) -> dict[str, str]:
    def line(*words: str) -> str:
        named = ["--model", str(model)] * (model != Path(options.DEFAULT_MODEL))
        return shlex.join(["jnovelty", *filter(None, words), *named])

    data = [source.path, *(word for name in source.usual for word in ("--text-column", name))]
    data += ["--encoding", source.encoding] * (source.encoding != Source("").encoding)
    data += ["--input-format", source.format] if source.format else []
    if command == "calibrate":
        sample = "--random", "--count", "150", "--output", "audit.csv"
        return {
            "Draw a random sample": line("ask", *data, *sample),
            "Fill in its labels, and run": options.command_line(
                command, "audit.csv", model, source.usual
            ),
        }
    steps = {
        "To see the new topics": line("discover", *data, "--report", "review.html"),
        "To label and learn them": line("review", *data),
        "To flag them better": line("adapt", *data),
    }
    return steps if command else {}


@click.command()
@options.model
@click.option(
    "--force",
    is_flag=True,
    help="Adapt even where the traffic is reworded, or the audit shows no gain.",
)
@options.table("[TRAFFIC|-]")
def adapt(source: Source, path: Path, force: bool) -> None:
    """Learn from unlabelled traffic, which the model then holds.

    It learns what is novel and, by guessed labels, more of the classes that accommodate added.
    It changes nothing where there is nothing to learn, or where it would do harm.
    """
    from jnovelty.api import stored
    from jnovelty.api.model import Model

    versions = []

    def change(old: stored.Stored) -> Model:
        versions.append(old.version)
        return old.adapt(options.inputs(source, old), force=force)

    model = stored.update(path, change)
    if model.version in versions:
        show(f"{path} stays at version {model.version}.")
        return
    report = model.history[-1]
    show(
        f"The model holds {counted(report['kept'], 'text')} of traffic, and learned from "
        f"{report['taught']:,}. `forget --traffic` removes them."
    )
    if audit := report["audit_auroc"]:
        show(f"The audit's AUROC went from {audit['before']:.3f} to {audit['after']:.3f}.")
    show(saved(model))
