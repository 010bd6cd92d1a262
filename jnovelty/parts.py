"""What a model is made of. `loop` computes these values, and `store` keeps them."""

import json
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt64

from jnovelty import detectors
from jnovelty.core.config import Config
from jnovelty.core.inputs import numbered
from jnovelty.core.later import Later
from jnovelty.core.rows import Role, Rows
from jnovelty.core.rules import Rule
from jnovelty.detectors.base import Detector, Method, State
from jnovelty.encoders.base import Encoder
from jnovelty.encoders.bert import Weights


class Outcome(IntEnum):
    """What an audit row is, if it is given its nearest class. Saved models hold these numbers."""

    RIGHT = 0
    WRONG = 1
    OUT_OF_SCOPE = 2
    NOVEL = 3


class Fitted(NamedTuple):
    """A detector, ready to use."""

    method: Method
    state: State
    calibration: Float[np.ndarray, " known"]  # the scores of known texts that it had not seen
    nearest: Int[np.ndarray, " rows"]  # its class for the rows that measure it; else -1
    on_feedback: bool = False  # whether the calibration had to draw on feedback
    repeated: UInt64[np.ndarray, " texts"] = np.empty(0, np.uint64)  # sorted `Rows.copies`
    repeated_as: Int[np.ndarray, " texts"] = np.empty(0, np.int32)  # the class of each
    on_audit: bool = False
    audit: Float[np.ndarray, " audited"] = np.empty(0)  # the scores of audit rows, left out
    outcomes: Int[np.ndarray, " audited"] = np.empty(0, np.int8)  # the `Outcome` of each
    # The traffic that it learned from, by sorted `Rows.copies`, as scored when left out.
    guessed: UInt64[np.ndarray, " guesses"] = np.empty(0, np.uint64)
    guessed_scores: Float[np.ndarray, " guesses"] = np.empty(0)
    guessed_as: Int[np.ndarray, " guesses"] = np.empty(0, np.int32)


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
    # Work that the next refit may reuse. It changes no result, and is never saved.
    memo: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def all_rows(self) -> Rows:
        return self.rows.extended(self.aside) if len(self.aside) else self.rows

    @property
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

    @property
    def original(self) -> Bool[np.ndarray, " classes"]:
        """Which classes have rows from the first training: the false-alarm promise covers those."""
        return np.isin(np.arange(len(self.classes)), self.targets[self.rows.roles != Role.FEEDBACK])

    def method(self, name: str | None = None, own: Detector | None = None) -> Method:
        """What a name stands for in this model. With none, its default method."""
        offers = detectors.offered(self.encoder.offers, self.config.detectors)
        return detectors.resolve(self.config.methods[0] if name is None else name, offers, own)


def event(action: str, **details: object) -> dict[str, Any]:
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return {"id": uuid.uuid4().hex, "time": time, "action": action, **details}
