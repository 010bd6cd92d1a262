"""A reviewer's decisions, on disk. `review-work.js` describes the fields.

The file names texts by their ids, and holds none. So a decision stays with its text, whatever
becomes of the pool's order, the groups or the model. Labels are saved as they were given, and take
the model's current names when they are read, so that a rollback gives the old names back.

On disk and on the page a label is a name, or a list of several. Only `Work` joins them.
"""

import hashlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, Self, TypeVar, get_args

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.inputs import has_surrogate
from jnovelty.core.labels import as_shown, label_of
from jnovelty.core.rows import Keys, spelled_id
from jnovelty.reports.review import first_rows
from jnovelty.runtime import files
from jnovelty.server.review.renames import NameHistory, current_name, name_history
from jnovelty.store import layout
from jnovelty.store.handle import SavedModel

_LONGEST_NAME = 2_000  # in characters
Fields = Literal["group", "known", "label", "audit", "removed", "part"]
Row = TypeVar("Row", int, str)  # a place in the pool, or on disk a text's id


def _is_name(text: str) -> bool:
    return len(text) <= _LONGEST_NAME and bool(text.strip()) and not has_surrogate(text)


def _names(to: str | list[str] | bool | None) -> list[str]:
    """Return the names in an edit's value."""
    if isinstance(to, str):
        return [to]
    return to if isinstance(to, list) else []


class Strict(BaseModel):
    """A record that takes no unknown field, and converts no value."""

    model_config = ConfigDict(strict=True, extra="forbid")


class Edit(Strict, Generic[Row]):
    """Sets one field of some rows to one value."""

    field: Fields
    rows: list[Row] = Field(min_length=1)
    to: str | list[str] | bool | None

    @model_validator(mode="after")
    def _fits_its_field(self) -> Self:
        if isinstance(self.to, str):
            fits = self.field != "removed" and _is_name(self.to)
        elif isinstance(self.to, list):
            are_several = len(set(self.to)) == len(self.to) > 1
            takes_names = self.field not in ("removed", "part")
            fits = takes_names and are_several and all(map(_is_name, self.to))
        elif self.to is True:
            fits = self.field == "removed"
        elif self.to is False:  # the text was skipped, or has no known class
            fits = self.field in ("label", "audit", "known")
        else:  # None clears any field
            fits = True
        if not fits:
            raise ValueError(f"`to` is no value for {self.field}")
        return self


class Change(Strict, Generic[Row]):
    """The edits of one step on the page, which are undone together."""

    id: str = Field(pattern="^[0-9A-Za-z_-]{1,64}$")  # the page's, so that sending twice is safe
    view: Literal["questions", "groups", "audit"]
    edits: list[Edit[Row]] = Field(min_length=1)
    model: str | None = None  # the identity of the version whose class names the page showed

    @property
    def teaches_several(self) -> bool:
        """Whether it gives a text several labels, other than in the audit."""
        return any(isinstance(edit.to, list) and edit.field != "audit" for edit in self.edits)


class _File(Strict):
    format: Literal[1, 2] = 2
    changes: list[Change[str]]
    models: dict[str, NameHistory] = {}  # by identity. Format 1 has none


class Work:
    """The changes that concern one pool, and what they add up to on one version of the model."""

    def __init__(self, changes: list[dict[str, Any]], model: str, forgotten: set[str]) -> None:
        self.changes = changes
        self.forgotten = forgotten  # classes whose labels are left out
        self.ids = [change["id"] for change in changes]
        self.revision = hashlib.sha256(" ".join([model, *self.ids]).encode()).hexdigest()[:16]
        fields: dict[str, dict[int, Any]] = {name: {} for name in get_args(Fields)}
        for change in changes:
            for edit in change["edits"]:
                fields[edit["field"]].update(dict.fromkeys(edit["rows"], edit["to"]))
        answers = fields["label"]
        audit = fields["audit"]
        removed = fields["removed"]
        self.labels = {row: label_of(_names(to)) for row, to in answers.items() if to}
        for row, to in fields["group"].items():
            if to and not removed.get(row):
                known = fields["known"].get(row)
                self.labels.setdefault(row, label_of([*_names(to), *_names(known)]))
        self.skipped = {row for row, to in answers.items() if to is False} - self.labels.keys()
        self.audit = {row: label_of(_names(to)) for row, to in audit.items() if to}
        self.audit_skipped = {row for row, to in audit.items() if to is False}


class Subject(NamedTuple):
    """The version of a model that a review is about, and where the work on it is kept."""

    path: Path
    lock: Path
    identity: str
    classes: tuple[str, ...]
    names: NameHistory


def subject_of(model: SavedModel) -> Subject:
    """Describe a saved model for its review, whose work lies in its folder."""
    path, lock = model.path / layout.REVIEW, model.path / layout.REVIEW_LOCK
    return Subject(path, lock, model.state.identity, model.classes, name_history(model))


class Journal:
    """Reads and writes the work on one pool, for one version of the model.

    The file is the only copy, so a purge or another process's change is seen at once.
    """

    def __init__(self, subject: Subject, ids: Keys) -> None:
        self.subject = subject
        self.path = subject.path
        self.names = subject.names
        self._ids = [spelled_id(key) for key in ids.tolist()]
        self.first = first_rows(self._ids)
        self._rows = dict(zip(self._ids, self.first, strict=True))

    def read(self) -> Work:
        """Return the work on this pool as the file now has it."""
        return self._work(*self._read())

    def step(
        self, add: Change[int] | None, undo: str | None, known_models: dict[str, NameHistory]
    ) -> tuple[str, Work]:
        """Save one more change, or one less. Give the revision before, and the work after.

        `known_models` has each version that the page may have shown, by its identity.
        """
        if add and not all(0 <= row < len(self._ids) for edit in add.edits for row in edit.rows):
            raise InputError("the pool has no such row")
        if add and add.model is not None and add.model not in known_models:
            raise InputError("this review has shown no such version of the model")
        with FileLock(self.subject.lock):
            before, models = self._read()
            models |= known_models
            after = [change for change in before if change["id"] != undo]
            if add and all(change["id"] != add.id for change in after):
                added = add.model_dump() | {"model": add.model or self.subject.identity}
                after += _mapped([added], self._ids.__getitem__)
            self._write(after, models)
        return self._work(before, models).revision, self._work(after, models)

    def drop(self, learned: Collection[str]) -> None:
        """Delete the changes with these ids, except what they say of other pools' texts."""
        with FileLock(self.subject.lock):
            changes, models = self._read()
            kept = []
            for change in changes:
                if change["id"] in learned:
                    kept += _mapped([change], lambda key: None if key in self._rows else key)
                else:
                    kept.append(change)
            self._write(kept, models)

    def _work(self, saved: Sequence[dict[str, Any]], models: dict[str, NameHistory]) -> Work:
        """Put the saved changes in terms of this pool's rows and this version's class names."""
        identity = self.subject.identity
        changes = _mapped(saved, self._rows.get)
        forgotten: set[str] = set()
        for change in changes:
            if change["model"] != identity:
                then = models.get(change["model"])
                change["edits"] = self._renamed(change["edits"], then, forgotten)
        return Work(changes, identity, forgotten)

    def _renamed(
        self, edits: list[dict[str, Any]], then: NameHistory | None, forgotten: set[str]
    ) -> list[dict[str, Any]]:
        """Give the edits their labels' current names, and add to `forgotten` those that have none.

        The audit keeps a forgotten name, which then is no class. Elsewhere the name is taken off,
        since it would bring the class back.
        """
        renamed = []
        for edit in edits:
            if edit["field"] == "part" or not _names(edit["to"]):
                renamed.append(edit)
                continue
            names = []
            for old in _names(edit["to"]):
                name, is_forgotten = current_name(old, then, self.names, self.subject.classes)
                if is_forgotten and edit["field"] != "audit":
                    forgotten.add(name)
                else:
                    names.append(name)
            renamed.append(edit | {"to": as_shown(label_of(names), as_list=False)})
            if edit["field"] == "label" and not names:  # else they would take their group's name
                renamed.append(edit | {"field": "removed", "to": True})
        return renamed

    def _read(self) -> tuple[list[dict[str, Any]], dict[str, NameHistory]]:
        """Return the file's changes, and the name histories of the versions that they name."""
        try:
            saved = _File.model_validate_json(self.path.read_bytes())
        except FileNotFoundError:
            return [], {}
        except ValidationError:
            raise ModelError(
                f"the review's work in {self.path} is damaged, or from a newer jnovelty. "
                "Restore it from a copy, or delete it to start afresh"
            ) from None
        return saved.model_dump()["changes"], saved.models

    def _write(self, changes: Sequence[dict[str, Any]], models: dict[str, NameHistory]) -> None:
        """Save the changes and the name histories that they need, or delete an empty file."""
        if not changes:
            self.path.unlink(missing_ok=True)
            return
        used = {change["model"] for change in changes}
        kept = {identity: names for identity, names in models.items() if identity in used}
        saved = _File.model_validate({"changes": changes, "models": kept})
        with files.replacing(self.path) as draft:
            draft.chmod(0o600)
            draft.write_text(saved.model_dump_json(), "utf-8")


def _mapped(changes: Sequence[dict[str, Any]], new: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """Copy the changes with new names for their rows.

    A row that gets no name is left out, and so is an edit or a change that is then empty.
    """
    kept = []
    for change in changes:
        edits = []
        for edit in change["edits"]:
            rows = [row for row in map(new, edit["rows"]) if row is not None]
            if rows:
                edits.append(edit | {"rows": rows})
        if edits:
            kept.append(change | {"edits": edits})
    return kept
