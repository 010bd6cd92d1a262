"""The records that a scorer gives: inputs with their scores, and then with their decisions."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Keys, Mask

Ranking: TypeAlias = list[dict[str, Any]]  # the best classes, each with its label and score


class Scored(NamedTuple):
    """What is known of each input before a rule is applied."""

    score: Float[np.ndarray, " rows"]
    nearest: Int[np.ndarray, " rows"]
    truncated: Mask
    blank: Mask  # nothing in it can be read
    foreign: Mask  # mostly unknown to the encoder
    inputs: Inputs  # as prepared
    copies: Keys
    top: list[Ranking] | None


@dataclass(frozen=True, eq=False)
class Detections:
    """The answers of `detect`, with one entry for each input, in order."""

    prediction: Shaped[np.ndarray, " rows"]
    """The class, or None when the text is novel or doubtful."""
    novel: Bool[np.ndarray, " rows"]
    nearest: Shaped[np.ndarray, " rows"]
    """The best known class, also for a novel text."""
    score: Float[np.ndarray, " rows"]
    """Higher is more novel."""
    p_value: Float[np.ndarray, " rows"]
    """The share of known texts that look at least this novel. NaN with no calibration rows."""
    truncated: Bool[np.ndarray, " rows"]
    neighbours: list[list[dict[str, Any]]] | None = None
    """With `explain`, the nearest examples that led to the decision: text, label and distance."""
    words: list[list[dict[str, Any]]] | None = None
    """With `explain`, the words without which the decision would weaken most: word and weight."""
    doubtful: Bool[np.ndarray, " rows"] | None = None
    """Under a target precision: not novel, but held back as too unsure."""
    top: list[list[dict[str, Any]]] | None = None
    """With `top`, the best classes, starting with the nearest: label and score."""
    parts: list[list[dict[str, Any]]] | None = None
    """With `explain`, each part of the message: text, label, novel and filler."""

    def __len__(self) -> int:
        return len(self.score)


class Extras(NamedTuple):
    """The optional fields that a caller of `detect` has asked for."""

    explain: bool = False
    top: int | None = None
