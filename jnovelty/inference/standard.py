"""What a detector's scores are measured against, and the texts of which a model knows better."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from jaxtyping import Float, Int, UInt64

from jnovelty.core.rows import Keys, Mask


class Outcome(IntEnum):
    """What an audit row is, if it is given its nearest class. Saved models hold these numbers."""

    RIGHT = 0
    WRONG = 1
    OUT_OF_SCOPE = 2
    NOVEL = 3


def _empty(dtype: type) -> Any:
    return lambda: np.empty(0, dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class Standard:
    calibration: Float[np.ndarray, " known"]  # the scores of known texts that it had not seen
    # Texts that came often, by sorted `Rows.copies`, and the class of each.
    repeated: UInt64[np.ndarray, " texts"] = field(default_factory=_empty(np.uint64))
    repeated_as: Int[np.ndarray, " texts"] = field(default_factory=_empty(np.int32))
    on_audit: bool = False
    # The scores of audit rows, left out, and the `Outcome` of each.
    audit: Float[np.ndarray, " audited"] = field(default_factory=_empty(float))
    outcomes: Int[np.ndarray, " audited"] = field(default_factory=_empty(np.int8))
    # The traffic that it learned from, by sorted `Rows.copies`, as scored when left out.
    guessed: UInt64[np.ndarray, " guesses"] = field(default_factory=_empty(np.uint64))
    guessed_scores: Float[np.ndarray, " guesses"] = field(default_factory=_empty(float))
    guessed_as: Int[np.ndarray, " guesses"] = field(default_factory=_empty(np.int32))

    @property
    def out_of_scope(self) -> Float[np.ndarray, " outside"]:
        """The scores of such audit rows. Their like is to be expected, and no new topic."""
        return self.audit[(self.outcomes == Outcome.OUT_OF_SCOPE) & self.on_audit]


def overruled(
    standard: Standard, copies: Keys, blank: Mask, novelty: Any, nearest: Any
) -> tuple[Float[np.ndarray, " rows"], Int[np.ndarray, " rows"]]:
    novelty, nearest, known = novelty.astype(float), nearest.copy(), standard.calibration
    # Stored traffic was taught as of no class, which would make even the known texts look novel.
    stored, at = _found(copies, standard.guessed)
    novelty[stored], nearest[stored] = standard.guessed_scores[at], standard.guessed_as[at]
    if known.size:
        # A text that came again and again is known, however unlike the rest of its class.
        again, at = _found(copies, standard.repeated)
        median = known[[(len(known) - 1) // 2, len(known) // 2]].mean()
        novelty[again] = np.minimum(novelty[again], median)
        nearest[again] = standard.repeated_as[at]
        # A text with no known word has a meaningless embedding, which may land anywhere.
        novelty[blank] = np.maximum(novelty[blank], known[-1] + 1e-6 * max(abs(known[-1]), 1))
    return novelty, nearest


def _found(keys: Keys, ascending: Keys) -> tuple[Mask, Int[np.ndarray, " found"]]:
    at = np.searchsorted(ascending, keys)
    there = np.searchsorted(ascending, keys, "right") > at
    return there, at[there]
