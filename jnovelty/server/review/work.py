"""A reviewer's decisions, on disk. `review-work.js` describes the fields.

The file names texts by their ids, and holds none. So a decision stays with its text, whatever
becomes of the pool's order, the groups or the model.
"""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, Literal, Self, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from jnovelty import files
from jnovelty.core.errors import InputError, ModelError
from jnovelty.core.inputs import has_surrogate
from jnovelty.core.rows import Keys, spelled_id
from jnovelty.reports.review import first_rows
from jnovelty.store import deleting, layout

_LONGEST_LABEL = 2_000
Fields = Literal["group", "label", "audit", "removed", "part"]
Row = TypeVar("Row", int, str)  # a place in the pool, or on disk a text's id


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Edit(Strict, Generic[Row]):
    field: Fields
    rows: list[Row] = Field(min_length=1)
    to: str | bool | None

    @model_validator(mode="after")
    def _fits_its_field(self) -> Self:
        to = self.to
        if isinstance(to, str):
            fits = self.field != "removed" and len(to) <= _LONGEST_LABEL and bool(to.strip())
            fits = fits and not has_surrogate(to)
        else:
            fits = to is None or self.field in (("removed",) if to else ("label", "audit"))
        if not fits:
            raise ValueError(f"`to` is no value for {self.field}")
        return self


class Change(Strict, Generic[Row]):
    id: str = Field(pattern="^[0-9A-Za-z_-]{1,64}$")  # the page's, so that sending twice is safe
    view: Literal["questions", "groups", "audit"]
    edits: list[Edit[Row]] = Field(min_length=1)


class _File(Strict):
    format: Literal[1] = 1
    changes: list[Change[str]]


class Work:
    """The changes that concern one pool, and what they add up to."""

    def __init__(self, changes: list[dict[str, Any]]) -> None:
        self.changes, self.ids = changes, [change["id"] for change in changes]
        self.revision = hashlib.sha256(" ".join(self.ids).encode()).hexdigest()[:16]
        fields: dict[str, dict[int, Any]] = {name: {} for name in get_args(Fields)}
        for edit in (edit for change in changes for edit in change["edits"]):
            fields[edit["field"]].update(dict.fromkeys(edit["rows"], edit["to"]))
        own, audit, removed = fields["label"], fields["audit"], fields["removed"]
        self.labels: dict[int, str] = {row: to for row, to in own.items() if to}
        for row, to in fields["group"].items():
            if to and not removed.get(row):
                self.labels.setdefault(row, to)
        self.skipped = {row for row, to in own.items() if to is False} - self.labels.keys()
        self.audit: dict[int, str] = {row: to for row, to in audit.items() if to}
        self.audit_skipped = {row for row, to in audit.items() if to is False}


class Journal:
    """The file is the only copy, so a purge or another process's change is seen at once."""

    def __init__(self, model: Path, ids: Keys) -> None:
        self._folder, self.path = model, model / layout.REVIEW
        self._ids = [spelled_id(key) for key in ids.tolist()]
        self.first = first_rows(self._ids)
        self._rows = dict(zip(self._ids, self.first, strict=True))

    def read(self) -> Work:
        return self._work(self._read())

    def step(self, add: Change[int] | None, undo: str | None) -> tuple[str, Work]:
        """Save one more change, or one less. Gives the revision before, and the work after."""
        if add and not all(0 <= row < len(self._ids) for edit in add.edits for row in edit.rows):
            raise InputError("the pool has no such row")
        with deleting.reviewing(self._folder):
            before = self._read()
            after = [change for change in before if change["id"] != undo]
            if add and all(change["id"] != add.id for change in after):
                after += _mapped([add.model_dump()], self._ids.__getitem__)
            self._write(after)
        return self._work(before).revision, self._work(after)

    def drop(self, learned: Collection[str]) -> None:
        """These changes, but for what they say of other pools' texts."""
        with deleting.reviewing(self._folder):
            kept = []
            for change in self._read():
                spent = self._rows if change["id"] in learned else {}
                kept += _mapped([change], _unless_in(spent))
            self._write(kept)

    def _work(self, saved: Sequence[dict[str, Any]]) -> Work:
        return Work(_mapped(saved, self._rows.get))

    def _read(self) -> list[dict[str, Any]]:
        try:
            return _File.model_validate_json(self.path.read_bytes()).model_dump()["changes"]
        except FileNotFoundError:
            return []
        except ValidationError:
            raise ModelError(
                f"the review's work in {self.path} is damaged, or from a newer jnovelty. "
                "Restore it from a copy, or delete it to start afresh"
            ) from None

    def _write(self, changes: Sequence[dict[str, Any]]) -> None:
        if not changes:
            self.path.unlink(missing_ok=True)
            return
        with files.replacing(self.path) as draft:
            draft.chmod(0o600)
            draft.write_text(_File.model_validate({"changes": changes}).model_dump_json(), "utf-8")


def _unless_in(spent: Mapping[str, int]) -> Callable[[str], str | None]:
    return lambda key: None if key in spent else key


def _mapped(changes: Sequence[dict[str, Any]], new: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """With new names for the rows. One that gets none goes, and so does whatever is then empty."""
    kept = []
    for change in changes:
        edits = [
            edit | {"rows": rows}
            for edit in change["edits"]
            if (rows := [row for row in map(new, edit["rows"]) if row is not None])
        ]
        if edits:
            kept.append(change | {"edits": edits})
    return kept
