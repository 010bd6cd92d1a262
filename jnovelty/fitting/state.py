"""What a model is made of. `loop` computes these values, and `store` keeps them."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Int, UInt64

from jnovelty import detectors
from jnovelty.core.config import Config
from jnovelty.core.erasure import Digests
from jnovelty.core.inputs import numbered
from jnovelty.core.later import Later
from jnovelty.core.rows import Role, Rows
from jnovelty.detectors.base import BaseDetector, Method, State
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.bert import Weights
from jnovelty.inference import remarks
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Standard


@dataclass(frozen=True, eq=False)
class Fitted(Standard):
    """A detector, ready to use."""

    method: Method
    state: State
    nearest: Int[np.ndarray, " rows"]  # its class for the rows that measure it; else -1
    on_feedback: bool = False  # whether the calibration had to draw on feedback


@dataclass(frozen=True, eq=False)
class Parts:
    config: Config
    classes: tuple[str, ...]
    encoder: Encoder
    head: Later[Weights]
    rows: Rows  # those that make the classes
    detectors: dict[str, Fitted]
    own_validation: bool  # the user chose the held-out rows, so only those calibrate
    history: tuple[dict[str, Any], ...]  # an `event` for each change
    aside: Rows  # the audit, the traffic and the out-of-scope rows: no gradient sees them
    rule: Rule = field(default_factory=Rule)
    erased: Digests = field(default_factory=Digests)  # texts that were purged, and stay out
    # By the id of a change, the texts whose labels it was asked to forget or to correct.
    withdrawn: Mapping[str, Digests] = field(default_factory=dict)
    # Work that the next refit may reuse. It changes no result, and is never saved.
    memo: dict[str, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle all that is only kept to save time, which can hold older rows."""
        state = {part.name: getattr(self, part.name) for part in fields(self)}
        return state | {"memo": {}, "history": tuple(self.reports)}

    @property
    def withdrawn_since_purge(self) -> dict[str, Digests]:
        """The part of `withdrawn` that still matters.

        A purge deletes the versions before it, so of the earlier changes only the corrections of
        audits' rows do, which a repeated audit must not undo.
        """
        kept, is_purged = {}, False
        for entry in reversed(self.history):
            is_purged = is_purged or bool(entry.get("purged"))
            digests = self.withdrawn.get(entry["id"], Digests())
            if is_purged and entry["action"] == "accommodate":
                digests = digests.only(self.all_rows.ids[self.all_rows.audits > 0])
            elif is_purged:
                continue
            if digests:
                kept[entry["id"]] = digests
        return kept

    @cached_property
    def all_rows(self) -> Rows:
        return self.rows.extended(self.aside) if len(self.aside) else self.rows

    @cached_property
    def labelled_copies(self) -> UInt64[np.ndarray, " labelled"]:
        return self.all_rows.copies[~self.all_rows.of_role(Role.TRAFFIC)]

    @property
    def identity(self) -> str:
        return self.history[-1]["id"]

    @property
    def reports(self) -> list[dict[str, Any]]:
        """A copy of the history, with the figures that were left for `Later`."""
        return json.loads(json.dumps(self.history, default=lambda later: later()))

    @cached_property
    def targets(self) -> Int[np.ndarray, " rows"]:
        """The number of each row's class."""
        return numbered(self.rows.labels, self.classes)

    @cached_property
    def original(self) -> Bool[np.ndarray, " classes"]:
        """Which classes have rows from the first training: the false-alarm promise covers those."""
        return np.isin(np.arange(len(self.classes)), self.targets[self.rows.roles != Role.FEEDBACK])

    @cached_property
    def markup(self) -> dict[str, float]:
        return remarks.markup_shares(self.rows.inputs, self.config.clean)

    def method(self, name: str | None = None, own: BaseDetector | None = None) -> Method:
        """What a name stands for in this model. With none, its default method."""
        offers = detectors.offered(self.encoder.offers, self.config.detectors)
        return detectors.resolve(self.config.methods[0] if name is None else name, offers, own)


def event(action: str, **details: object) -> dict[str, Any]:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return {"id": uuid.uuid4().hex, "time": time, "action": action, **details}
