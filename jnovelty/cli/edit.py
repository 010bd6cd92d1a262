"""`jnovelty rename` and `jnovelty forget`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jnovelty.cli import options
from jnovelty.cli.terminal import say, show
from jnovelty.core.errors import counted, listing
from jnovelty.tables.source import Source

if TYPE_CHECKING:
    from jnovelty.api.model import Model
    from jnovelty.api.stored import Stored


def saved(model: Stored) -> str:
    classes = counted(len(model.classes), "class")
    return f"Saved version {model.version}, with {classes}, to {model.path}."


@click.command()
@click.argument("old")
@click.argument("new")
@options.model
@click.option("--merge", is_flag=True, help="NEW is a class already, and takes OLD's texts.")
def rename(old: str, new: str, path: Path, merge: bool) -> None:
    """Give a class another name, or join two classes."""
    from jnovelty.api import stored

    model = stored.update(path, lambda model: model.rename(old, new, merge=merge))
    done = f"Merged {old!r} into" if merge else f"Renamed {old!r} to"
    show(f"{done} {new!r}. {saved(model)}")


@click.command()
@click.argument("labels", nargs=-1, metavar="[LABEL]...")
@options.model
@click.option(
    "--texts", type=options.DATA, metavar="FILE", help="Texts to remove: a table, or one a line."
)
@click.option("--traffic", is_flag=True, help="Remove the unlabelled texts that adapt stored.")
@click.option(
    "--purge",
    is_flag=True,
    help="Erase for good: delete the earlier versions, and keep these texts from coming back.",
)
@options.reading
def forget(
    source: Source,
    labels: tuple[str, ...],
    path: Path,
    texts: str | None,
    traffic: bool,
    purge: bool,
) -> None:
    """Remove whole classes, single texts or the stored traffic from a model."""
    if not (labels or texts or traffic):
        raise click.UsageError("Name a class to forget, or give --texts or --traffic.")
    from jnovelty.api import stored
    from jnovelty.tables import reading

    def change(old: Stored) -> Model:
        table = old.read(source._replace(path=texts), labelled=False) if texts else None
        return old.forget(
            labels, texts=table and reading.inputs_of(table), purge=purge, traffic=traffic
        )

    model = stored.update(path, change)
    show(f"Forgot {forgotten(model.history[-1])}. {saved(model)}")
    if not purge:
        say("Earlier versions still hold the texts. To delete those too, repeat this with --purge.")


def forgotten(entry: dict[str, Any]) -> str:
    classes = listing(entry["removed"])
    if "rows" not in entry:  # format 1 did not count them
        return classes
    return (
        f"{classes} ({counted(entry['rows'], 'row')})" if classes else counted(entry["rows"], "row")
    )
