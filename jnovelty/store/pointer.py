"""The pointer file, which says which versions a folder keeps and which of them is current."""

import json
from itertools import pairwise
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from jnovelty.core.errors import ModelError, NewerFormatError
from jnovelty.export.layout import holds_export
from jnovelty.runtime import files
from jnovelty.store.layout import CHECKPOINTS, FORMAT, LOCK, MARKER, POINTER, numbered_folders


class Pointer(BaseModel):
    """The content of the pointer file."""

    model_config = ConfigDict(extra="forbid")  # or a damaged key would pass for a missing one

    format: int = Field(ge=1)  # of the current version
    versions: list[int] = Field(min_length=1)  # the kept ones, with the current one last
    latest: int  # a number is never used twice, so a slow reader cannot mix two versions
    made_from: dict[int, int]  # for each kept version, the one that it changed or replaced
    rolled_back: bool = False  # a rollback chose the current version, and so made it the best
    undone: list[str] = []  # the ids of the changes that were rolled back
    last_purge: int = 0  # the version whose purge deleted all before it

    @property
    def current(self) -> int:
        return self.versions[-1]

    @property
    def kept(self) -> list[int]:
        """The kept versions, the oldest first."""
        return sorted(self.versions)

    def parent(self, version: int) -> int | None:
        """Return the version that this one was made from, if that is still kept."""
        parent = self.made_from.get(version)
        return parent if parent in self.versions else None


def is_marked(folder: Path) -> bool:
    """Tell whether a writer of ours has been in the folder."""
    return any((folder / name).is_file() for name in (MARKER, POINTER, LOCK))


def holds_model(folder: Path) -> bool:
    """Tell whether the folder has a saved model, whole or damaged."""
    if (folder / POINTER).is_file():
        content = (folder / POINTER).read_bytes()
        return all(content != _unsaved(number) for number in range(1, FORMAT + 1))
    return is_marked(folder) and bool(numbered_folders(folder))


def read_pointer(folder: Path) -> Pointer:
    """Read the folder's pointer, or raise a ModelError that says what is there in its place."""
    if not holds_model(folder):
        raise _no_model(folder)
    try:
        fields = json.loads((folder / POINTER).read_bytes())
        if fields["format"] > FORMAT:
            raise NewerFormatError(
                f"the model in {folder} has format {fields['format']}, newer than the "
                f"{FORMAT} that this jnovelty reads. Upgrade jnovelty"
            )
        # Up to format 2, each kept version was made from the one before it.
        in_line = {later: earlier for earlier, later in pairwise(fields["versions"])}
        return Pointer.model_validate({"made_from": in_line} | fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise ModelError(
            f"the model in {folder} is damaged: {POINTER} is missing or unreadable. "
            "Restore it from a copy, or train again with --overwrite"
        ) from None


def write_pointer(folder: Path, pointer: Pointer) -> None:
    """Put a new pointer in place, in one step."""
    files.write_text(folder / POINTER, pointer.model_dump_json())


def mark_unsaved(folder: Path) -> None:
    """Write the pointer of a first save that is under way.

    It tells a save that was cut short from a model that has lost its pointer.
    """
    files.write_text(folder / POINTER, _unsaved(FORMAT).decode())


def _unsaved(format_number: int) -> bytes:
    return json.dumps({"format": format_number, "versions": []}).encode()


def _no_model(folder: Path) -> ModelError:
    if holds_export(folder):
        return ModelError(
            f"{folder} is an export, which only detect, evaluate, compare, info and serve take, "
            "and in Python jnovelty.Export. Give the model that it was made from"
        )
    if (folder / CHECKPOINTS).exists():
        fix = "Its training has not finished: wait, or run train again with --resume"
    else:
        fix = (
            "Train one, or name its folder with --model. With no labels yet, give --new to "
            "review, ask or discover"
        )
    return ModelError(f"there is no model in {folder}. {fix}")
