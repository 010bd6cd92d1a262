"""`jnovelty info` and `jnovelty rollback`."""

from pathlib import Path
from typing import Any

import click

from jnovelty.cli import options
from jnovelty.cli.calibrate import worded
from jnovelty.cli.edit import forgotten
from jnovelty.cli.export import agreement
from jnovelty.cli.terminal import say, show, show_json, show_table
from jnovelty.core.errors import counted, listing


@click.command()
@options.model
@options.model_version
@options.as_json
def info(path: Path, version: int | None, as_json: bool) -> None:
    """Describe a model: its classes, encoder and history."""
    from jnovelty.api import opening

    facts = (model := opening.opened(path, version)).info()
    if as_json:
        show_json(facts)
    elif isinstance(model, opening.StoredExport):
        _show_export(path, facts)
    else:
        _show_model(path, facts)


def _show_export(path: Path, facts: dict[str, Any]) -> None:
    encoder, kind = facts["encoder"], "int8" if facts["int8"] else "float32"
    show(
        f"Export:    {path}, in {kind}"
        + f", of version {facts['version']}" * bool(facts["version"])
    )
    show(f"Encoder:   {encoder['name']}, up to {encoder['max_tokens']} tokens")
    show(f"Detector:  {facts['method']} ({counted(facts['calibration_rows'], 'calibration text')})")
    show(f"Rule:      {worded(facts['rule'])}")
    show(
        f"Cleans:    {', '.join(facts['clean'] + ['typos'] * encoder['mends_typos']) or 'nothing'}"
    )
    show(agreement(facts["agreement"]))
    show()
    origin = dict.fromkeys(facts["classes"], "training") | dict.fromkeys(facts["added"], "feedback")
    show_table(["class", "from"], origin.items())


def _show_model(path: Path, facts: dict[str, Any]) -> None:
    show(
        f"Model:     {path}, version {facts['version']} "
        f"(kept: {listing(facts['versions'], most=20)}), format {facts['format']}"
    )
    if encoder := facts["encoder"]:
        tuned = f"tuned: {', '.join(encoder['tuned'])}" if encoder["tuned"] else "frozen"
        show(f"Encoder:   {encoder['name']}, up to {encoder['max_tokens']} tokens, {tuned}")
    elif network := facts["images"]:
        show(
            f"Encoder:   {facts['config']['encoder'] if network == 'clip' else network}, of images"
        )
    else:
        show(f"Encoder:   none; it takes vectors of width {facts['width']}")
    basis = {name: f", from {on}" if on else "" for name, on in facts["calibrated_on"].items()}
    calibrated = (
        f"{name} ({counted(rows, 'calibration text')}{basis[name]})"
        for name, rows in facts["calibration_rows"].items()
    )
    show(f"Detectors: {', '.join(calibrated)}")
    show(f"Rule:      {worded(facts['rule'])}")
    config = facts["config"]
    steps = [*config["clean"], *["typos"] * bool(encoder and encoder["mends_typos"])]
    aside = {"audit": "audit_rows", "traffic": "traffic_rows", "out of scope": "out_of_scope_rows"}
    for title, items in {
        "Columns:  ": config["text_columns"],
        "Cleans:   ": steps,
        "No class: ": config["out_of_scope"],
        "Also has: ": [
            f"{counted(facts[key], 'row')} ({kind})" for kind, key in aside.items() if facts[key]
        ],
        "Erased:   ": [counted(facts["erased"], "text")] if facts["erased"] else [],
        "Rescued:  ": [str(path / "rescued" / name) for name in facts["rescue_files"]],
    }.items():
        if items:
            show(f"{title} {', '.join(items)}")
    show()
    show_table(
        ["class", "rows", "held out", "from"],
        [
            [name, own["rows"], own["held_out"], "feedback" if own["added"] else "training"]
            for name, own in facts["per_class"].items()
        ],
    )
    show()
    for entry in facts["history"]:
        show(f"{entry['time']}  {_change(entry)}")
    if len(facts["kept_versions"]) > 1:
        show()
        _show_versions(facts["kept_versions"])


def _show_versions(versions: list[dict[str, Any]]) -> None:
    lines = []
    for version in versions:
        number, entry = version["version"], version["change"]
        lines.append(
            [
                f"{number} (current)" if version["current"] else number,
                version["made_from"] or "",
                entry["time"] if entry else "",
                _change(entry) if entry else "(damaged)",
            ]
        )
    show_table(["version", "made from", "time", "last change"], lines)


def _change(entry: dict[str, Any]) -> str:
    if entry["action"] == "train":
        return f"train on {counted(entry['rows'], 'name' if entry.get('names') else 'row')}" + (
            " of the sample" if entry["sample"] else ""
        )
    if entry["action"] == "forget":
        return f"forget {forgotten(entry)}"
    if entry["action"] == "rename":
        verb, link = ("merge", "into") if entry["merged"] else ("rename", "to")
        return f"{verb} {entry['old']!r} {link} {entry['new']!r}"
    if entry["action"] == "calibrate":
        return f"calibrate on {counted(entry['rows'], 'row')}, for {worded(entry['rule'])}"
    if entry["action"] == "adapt":
        return f"adapt to {counted(entry['rows'], 'row')} of traffic"
    added = listing(entry["added"]) or "no class"
    return f"accommodate {counted(entry['rows'], 'row')} ({entry['strategy']}), adding {added}"


@click.command()
@options.model
@click.option(
    "--to",
    type=int,
    metavar="N",
    help="Any kept version, also a later one.  [default: the one that the current was made from]",
)
def rollback(path: Path, to: int | None) -> None:
    """Make another kept version the current one. Nothing is deleted."""
    from jnovelty.api import stored

    model = stored.rollback(path, to)
    show(
        f"{path} is back at version {model.version}, with {counted(len(model.classes), 'class')}: "
        f"{_change(model.history[-1])}."
    )
    say("The other versions stay. `info` lists them, and `rollback --to N` goes to any.")
