"""The record that inputs become, in three stages: read, encoded, and kept as a model's rows."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from enum import IntEnum
from typing import Any, Self, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Shaped, UInt8, UInt32, UInt64

from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, Labelled, are_texts, as_strings
from jnovelty.core.kept import Kept, nothing_kept

Mask: TypeAlias = Bool[np.ndarray, " rows"]
Keys: TypeAlias = UInt64[np.ndarray, " rows"]
Embeddings: TypeAlias = Float[np.ndarray, "rows width"]


class Role(IntEnum):
    """Where a row came from. Saved models hold these numbers."""

    TRAIN = 0
    FEEDBACK = 1  # picked for looking novel, so it sets the threshold only if nothing else can
    NAME = 2  # a class's name and description, and no example of it
    AUDIT = 3  # of a labelled random sample of the traffic
    TRAFFIC = 4  # its label is empty
    TEST = 5  # it judges changes, and is never among the rows that a model is fitted on


ROLES = {role.name.lower(): role for role in Role}


@dataclass(frozen=True, eq=False)
class Reading:
    """Inputs, as an encoder has read them."""

    inputs: Inputs  # of a text, its requests with their typos mended
    texts: Shaped[np.ndarray, " rows"]  # as given; a vector has an empty one
    requests: Shaped[np.ndarray, " rows"]  # the text without its markup and filler
    ids: Keys  # the identity, which alone decides what feedback corrects and `forget` removes
    copies: Keys  # equal where the model cannot tell inputs apart
    tokens: Shaped[np.ndarray, " rows"]  # an array of token ids each; a vector has none
    truncated: Mask
    blank: Mask  # no token that the encoder knows

    def __len__(self) -> int:
        return len(self.ids)

    def columns(self) -> dict[str, Any]:
        """Return every field by its name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, which: Any) -> Self:
        """Return the rows that a mask, a slice or an array of indices selects."""
        return type(self)(**{name: column[which] for name, column in self.columns().items()})

    def updated(self, rows: Any, other: "Reading") -> Self:
        """Return a copy in which these rows have the values of `other`, in the columns it has."""
        columns = {name: column.copy() for name, column in self.columns().items()}
        for name, column in other.columns().items():
            columns[name][rows] = column
        return type(self)(**columns)

    def with_embeddings(self, embeddings: Embeddings) -> "Encoded":
        """Return these inputs together with their embeddings."""
        return Encoded(**self.columns(), embeddings=embeddings)

    def extended(self, more: Self) -> Self:
        """Return these rows, and then those of `more`, which has at least the same columns."""
        columns = self.columns().items()
        joined = {name: np.concatenate([column, getattr(more, name)]) for name, column in columns}
        return type(self)(**joined)


@dataclass(frozen=True, eq=False)
class Encoded(Reading):
    """Inputs that have been read, with their embeddings."""

    embeddings: Embeddings


@dataclass(frozen=True, eq=False)
class Rows(Encoded):
    """All that a model was given. An edit changes these, and the rest is then fitted anew."""

    labels: Shaped[np.ndarray, " rows"]  # as `core.labels` makes them
    roles: UInt8[np.ndarray, " rows"]
    held_out: Mask  # the head and tuned layers never learn these
    duplicates: Keys  # equal for copies and near-copies, which are held or left out together
    audits: UInt32[np.ndarray, " rows"]  # the number of the audit that drew the row, or else 0
    labelled_in: UInt32[np.ndarray, " rows"]  # counts the changes that gave labels; training is 0
    kept: Kept  # its values in the columns that the user chose to keep

    def of_role(self, *roles: Role) -> Mask:
        """Mark the rows that have one of these roles."""
        return np.isin(self.roles, roles)

    @property
    def has_names(self) -> bool:
        """Tell whether any row is a class's name."""
        return bool((self.roles == Role.NAME).any())

    def as_given(self, source: str) -> Labelled:
        """Return the rows as a user would give them: texts or vectors, with labels and roles."""
        inputs = self.texts if are_texts(self.inputs) else self.inputs
        return Labelled(inputs, self.labels, np.arange(len(self)), source, self.roles, self.kept)


def untokenized(
    inputs: Inputs, texts: Shaped[np.ndarray, " rows"], ids: Keys, blank: Mask
) -> Reading:
    """Return the reading of inputs that have no tokens, so that only equal ones are copies."""
    tokens = np.empty(len(ids), object)
    tokens.fill(np.empty(0, np.int32))
    truncated = np.zeros(len(ids), bool)
    return Reading(inputs, texts, texts, ids, ids, tokens, truncated, blank)


def as_rows(
    encoded: Encoded, labels: Shaped[np.ndarray, " rows"], role: Role, kept: Kept | None = None
) -> Rows:
    """Make rows of one role, with none held out and no near-copies found yet."""
    return Rows(
        **encoded.columns(),
        labels=labels,
        roles=np.full(len(labels), role, np.uint8),
        held_out=np.zeros(len(labels), bool),
        duplicates=encoded.copies,
        audits=np.zeros(len(labels), np.uint32),
        labelled_in=np.zeros(len(labels), np.uint32),
        kept=nothing_kept(len(labels)) if kept is None else kept,
    )


def roles_of(given: Labelled) -> UInt8[np.ndarray, " rows"]:
    """Return the roles that these rows came with. Rows that came with none are feedback."""
    if given.roles is None:
        return np.full(len(given.labels), Role.FEEDBACK, np.uint8)
    return given.roles


def as_roles(names: Iterable[object], count: int) -> UInt8[np.ndarray, " rows"]:
    """Turn the names of `count` roles, as `rows` spells them, into their numbers."""
    spelled = as_strings(names, "roles")
    if len(spelled) != count or not set(spelled) <= set(ROLES):
        raise InputError(f"give one role for each of the {count:,} rows, from: {', '.join(ROLES)}")
    return np.array([ROLES[name] for name in spelled], np.uint8)


def spelled_id(key: int) -> str:
    """Spell a row's id, with a letter first so that no spreadsheet takes it for a number."""
    return f"r{key:016x}"


def unit(vectors: Embeddings) -> Embeddings:
    """Scale each row to length 1. A row of zeros stays as it is."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)
