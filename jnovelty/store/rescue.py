"""Rescue files, which hold the labels that would be lost when a version is deleted.

Each is a table like that of `rows`, so `accommodate` takes it and every row gets its role back.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from jnovelty.core.errors import InputError, ModelError, counted
from jnovelty.core.history import Entry, History, changes_since, follow_renames
from jnovelty.core.inputs import Labelled, among, are_texts, ids_of
from jnovelty.core.notices import muted, notify
from jnovelty.core.rows import Keys, Mask, Role, roles_of, spelled_id
from jnovelty.fitting.state import Parts
from jnovelty.runtime import files
from jnovelty.store import contents
from jnovelty.store.layout import RESCUED, version_folder
from jnovelty.tables import reading, writing
from jnovelty.tables.source import Source


def rescue_files(folder: Path) -> list[Path]:
    """List the folder's rescue files."""
    paths = (folder / RESCUED).glob("version-*")
    return sorted(path for path in paths if path.suffix in (".jsonl", ".npz"))


def rescued_rows(folder: Path) -> dict[Path, Labelled]:
    """Read each rescue file that has rows. A user may have edited it."""
    found = {}
    for path in rescue_files(folder):
        try:
            with muted():
                table = reading.read_table(Source(str(path)), labelled=True)
        except InputError as error:
            raise ModelError(f"a rescue file is damaged: {error}. Or move it away") from None
        if table.rows:
            found[path] = reading.rows_of(table)
    return found


def rescue(folder: Path, number: int, current: Parts) -> None:
    """Write the labels that would go with version `number` to a rescue file, and name that."""
    version = version_folder(folder, number)
    try:
        history = contents.read_manifest(version)["history"]
        if not _may_lose_labels(history, current):
            return
        rows = contents.read_given_rows(version)
    except contents.DAMAGE:
        notify("damaged", f"version {number} is deleted, and was too damaged to read its labels")
        return
    lost = _lost(rows, history, current)
    if not len(lost.labels):
        return
    path = folder / RESCUED / f"version-{number}.{'jsonl' if are_texts(lost.inputs) else 'npz'}"
    for other_path, other in rescued_rows(folder).items():
        if other_path != path:
            lost = lost.take(~_is_held(lost, ids_of(other.inputs), other.labels, roles_of(other)))
    if len(lost.labels):
        _write(path, lost)
        notify(
            "rescued",
            f"version {number} is deleted, with {counted(len(lost.labels), 'label')} that the "
            f"current one lacks. They are kept in {path}. To learn them, give it to `accommodate`",
        )


def rename_labels(folder: Path, before: History, after: History) -> None:
    """Give the rescued labels the names that they have in the version that becomes current."""
    changes = changes_since(before, after) + changes_since(after, before)
    if not before or not any(entry["action"] == "rename" for entry in changes):
        return
    for path, rows in rescued_rows(folder).items():
        names = follow_renames(set(rows.labels), before, after)
        if any(label != name for label, name in names.items()):
            _write(path, rows._replace(labels=np.array([names[y] for y in rows.labels], object)))


def purge(folder: Path, current: Parts, purges: list[Entry]) -> None:
    """Remove from every rescue file what these changes have purged."""
    for draft in (folder / RESCUED).glob(".version-*.tmp"):
        draft.unlink()
    for path, rows in rescued_rows(folder).items():
        purged = _is_purged(rows, current, purges)
        if purged.all():
            path.unlink()
        elif purged.any():
            _write(path, rows.take(~purged))


def _may_lose_labels(history: History, current: Parts) -> bool:
    """Tell from a version's history whether the current model can lack its labels unasked.

    Along one line of changes, only a later audit drops a label that no one withdrew.
    """
    is_side_branch = bool(changes_since(history, current.history))
    later = changes_since(current.history, history)
    return is_side_branch or any(entry["action"] == "calibrate" for entry in later)


def _lost(rows: Labelled, history: History, current: Parts) -> Labelled:
    """Return a version's rows that the current model lacks, though no one asked for that.

    Their labels get the names that the current model uses.
    """
    ids, roles, held = ids_of(rows.inputs), roles_of(rows), current.all_rows
    names = follow_renames(set(rows.labels), history, current.history)
    renamed = rows._replace(labels=np.array([names[label] for label in rows.labels], object))
    if changes_since(history, current.history):
        lost = np.isin(roles, [Role.FEEDBACK, Role.AUDIT])
        if not history[0]["sample"]:
            lost |= roles == Role.TRAIN
        lost &= ~_is_held(renamed, held.ids, held.labels, held.roles)
        # If the version merged two classes, only its own names show that a label is the same.
        old_names = follow_renames(set(held.labels), current.history, history)
        lost &= ~_is_held(rows, held.ids, [old_names[y] for y in held.labels], held.roles)
    else:
        lost = (roles == Role.AUDIT) & ~np.isin(ids, held.ids[~held.of_role(Role.TRAFFIC)])
    later = changes_since(current.history, history)
    for entry in later:
        if entry["id"] in current.withdrawn:
            lost[lost] = ~current.withdrawn[entry["id"]].contains(ids[lost])
    candidates = renamed.take(lost)
    purges = [entry for entry in later if entry.get("purged")]
    return candidates.take(~_is_purged(candidates, current, purges))


def _is_purged(rows: Labelled, current: Parts, purges: list[Entry]) -> Mask:
    """Find the rows whose text is erased, or whose label or text one of these purges removed."""
    ids = ids_of(rows.inputs)
    purged = current.erased.contains(ids)
    for entry in purges:
        purged |= among(rows.labels, entry.get("labels", ()))
        if entry["id"] in current.withdrawn:
            purged |= current.withdrawn[entry["id"]].contains(ids)
    return purged


def _is_held(
    rows: Labelled, ids: Keys, labels: Iterable[str], roles: UInt8[np.ndarray, " others"]
) -> Mask:
    """Tell for each row whether one of these other rows has its text and its label.

    Where the other rows' audit has fewer draws of it, all of its draws count as missing.
    """
    pairs = list(zip(ids_of(rows.inputs).tolist(), rows.labels, strict=True))
    other_pairs = list(zip(ids.tolist(), labels, strict=True))
    is_draw = roles_of(rows) == Role.AUDIT
    draws = Counter(compress(pairs, is_draw))
    other_draws = Counter(compress(other_pairs, roles == Role.AUDIT))
    present = set(other_pairs)
    has_fewer = np.array([0 < other_draws[pair] < draws[pair] for pair in pairs], bool)
    return np.array([pair in present for pair in pairs], bool) & ~(is_draw & has_fewer)


def _write(path: Path, rows: Labelled) -> None:
    path.parent.mkdir(exist_ok=True)
    ids = [spelled_id(row_id) for row_id in ids_of(rows.inputs).tolist()]
    roles = [Role(role).name.lower() for role in roles_of(rows)]
    if are_texts(rows.inputs):
        columns = {"id": ids, "text": rows.inputs, "label": rows.labels, "role": roles}
        lines = zip(*columns.values(), strict=True)
        records = (dict(zip(columns, line, strict=True)) for line in lines)
        writing.write_table(path, dict.fromkeys(columns, "string"), records)
        return
    arrays: dict[str, Any] = {"id": ids, "labels": rows.labels.astype(str), "role": roles}
    with files.replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, embeddings=rows.inputs, **arrays)
