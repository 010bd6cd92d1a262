"""Reading a model's history, which has one entry for each change since its first training."""

import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

Entry: TypeAlias = dict[str, Any]
History: TypeAlias = Sequence[Entry]


def new_entry(action: str, **details: object) -> Entry:
    """Make the entry of a change, with an id of its own and the time."""
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return {"id": uuid.uuid4().hex, "time": time, "action": action, **details}


def changes_since(history: History, other: History) -> list[Entry]:
    """Return the entries of `history` that `other` lacks."""
    shared = {entry["id"] for entry in other}
    return [entry for entry in history if entry["id"] not in shared]


def follow_renames(labels: Iterable[str], source: History, target: History) -> dict[str, str]:
    """Map labels of the model with history `source` to their names in the one with `target`.

    The renames that only the source has are undone, and then those that only the target has are
    applied. A merge cannot be undone. Models that share no history have only their names in common.
    """
    names = {label: label for label in labels}
    if source[0]["id"] != target[0]["id"]:
        return names
    for entry in reversed(changes_since(source, target)):
        if entry["action"] == "rename" and not entry["merged"]:
            names = _renamed(names, entry["new"], entry["old"])
    for entry in changes_since(target, source):
        if entry["action"] == "rename":
            names = _renamed(names, entry["old"], entry["new"])
    return names


def present_names(labels: Iterable[str], history: History) -> dict[str, str]:
    """Map labels that a model once used to the names that its renames and merges have led to."""
    return follow_renames(labels, history[:1], history)


def _renamed(names: dict[str, str], old: str, new: str) -> dict[str, str]:
    return {label: new if name == old else name for label, name in names.items()}
