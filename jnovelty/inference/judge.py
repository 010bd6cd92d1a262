"""One method of a model or an export, ready to score, and the records that it gives."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jnovelty.core.inputs import Inputs
from jnovelty.core.rows import Keys, Mask
from jnovelty.inference.rules import Rule
from jnovelty.inference.standard import Standard

Ranking: TypeAlias = list[dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Detections:
    """One entry for each input, in order."""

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

    def __len__(self) -> int:
        return len(self.score)


class Scored(NamedTuple):
    """What is known of each input before a rule is applied."""

    score: Float[np.ndarray, " rows"]
    nearest: Int[np.ndarray, " rows"]
    truncated: Mask
    blank: Mask
    foreign: Mask  # mostly unknown to the encoder
    inputs: Inputs  # as prepared
    copies: Keys
    top: list[Ranking] | None


@dataclass(frozen=True, eq=False)
class Judge:
    method: str
    classes: Sequence[str]
    original: Bool[np.ndarray, " classes"]  # those that the false-alarm promise covers
    standard: Standard
    rule: Rule  # the model's own
    score: Callable[[Inputs, int | None], Scored]  # with so many of the best classes
    explained: Callable[[Inputs, Detections], Detections] | None
    published: Sequence[str]  # the methods at hand that have such a rule
    needs_examples: bool
    max_tokens: int | None
    # For each step of cleaning that it lacks, the share of its training texts that would need it.
    markup: Callable[[], Mapping[str, float]]
    seen: Keys  # the `copies` of its labelled rows


def ranked(
    classes: Sequence[str],
    outputs: Float[np.ndarray, "rows classes"],
    nearest: Int[np.ndarray, " rows"],
    count: int,
) -> list[Ranking]:
    first = np.arange(outputs.shape[1])[None] == nearest[:, None]
    order = np.argsort(np.where(first, -np.inf, -outputs), axis=1, kind="stable")[:, :count]
    return [
        [{"label": classes[at], "score": round(float(row[at]), 4)} for at in own]
        for row, own in zip(outputs, order, strict=True)
    ]
