"""Scoring new texts, and deciding which are novel."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jnovelty import detectors
from jnovelty.data.rows import Inputs, are_texts, fingerprints
from jnovelty.detectors import calibration
from jnovelty.detectors.base import closest
from jnovelty.encoders.encoder import embed, tokenize
from jnovelty.errors import InputError, counted, warn
from jnovelty.loop import fitting
from jnovelty.parts import Fitted, Parts

_NEIGHBOURS = 3
_closest = jax.jit(lambda points, x: closest(x, points, min(_NEIGHBOURS, len(points))))


@dataclass(frozen=True, eq=False)
class Detections:
    """One entry for each input, in order."""

    prediction: Shaped[np.ndarray, " rows"]
    """The class, or None when the text is novel."""
    novel: Bool[np.ndarray, " rows"]
    nearest: Shaped[np.ndarray, " rows"]
    """The best known class, also for a novel text."""
    score: Float[np.ndarray, " rows"]
    """Higher is more novel."""
    p_value: Float[np.ndarray, " rows"]
    """The share of known texts that look at least this novel. NaN with no calibration rows."""
    truncated: Bool[np.ndarray, " rows"]
    neighbours: list[list[dict[str, Any]]] | None
    """With `explain`, the nearest training texts: each one's text, label and distance."""

    def __len__(self) -> int:
        return len(self.score)


class Scored(NamedTuple):
    """What is known of each input before a rule is applied."""

    score: Float[np.ndarray, " rows"]
    nearest: Int[np.ndarray, " rows"]
    truncated: Bool[np.ndarray, " rows"]
    blank: Bool[np.ndarray, " rows"]
    neighbours: list[list[dict[str, Any]]] | None


def check_kind(parts: Parts, inputs: Inputs, source: str) -> None:
    expected = () if parts.encoder else parts.memory.embeddings.shape[1:]
    if len(inputs) and inputs.shape[1:] != expected:
        given, wanted = (
            f"vectors of width {shape[0]}" if shape else "texts"
            for shape in (inputs.shape[1:], expected)
        )
        raise InputError(
            f"{source} holds {given}, but the model was trained on {wanted}. Give it those"
        )


def score(parts: Parts, method: str, fitted: Fitted, inputs: Inputs, explain: bool) -> Scored:
    none = np.zeros(len(inputs), bool)
    if parts.encoder and are_texts(inputs):
        ids, truncated, blank = tokenize(parts.encoder, inputs)
        embeddings, groups = embed(parts.encoder, ids), fingerprints(ids)
    else:
        embeddings = inputs.reshape(-1, parts.memory.embeddings.shape[1])
        groups, truncated, blank = fingerprints(inputs), none, none
    features = fitting.features(parts, method, inputs, embeddings, groups)
    novelty, nearest = detectors.score(method, fitted.state, features)
    novelty = novelty.astype(float)
    if fitted.calibration.size:
        # A text with no known word has a meaningless embedding, which may land anywhere.
        top = fitted.calibration[-1]
        novelty[blank] = np.maximum(novelty[blank], top + 1e-6 * max(abs(top), 1))
    return Scored(
        novelty, nearest, truncated, blank, _neighbours(parts, embeddings) if explain else None
    )


def _neighbours(
    parts: Parts, embeddings: Float[np.ndarray, "rows width"]
) -> list[list[dict[str, Any]]]:
    if not len(embeddings):
        return []
    memory = parts.memory.take(np.unique(parts.memory.groups, return_index=True)[1])
    centre = parts.head["centre"]
    distances, rows = detectors.in_blocks(_closest, memory.embeddings - centre, embeddings - centre)
    return [
        [
            {
                "text": memory.texts[row] or None,
                "label": parts.classes[memory.labels[row]],
                "distance": round(float(distance), 4),
            }
            for distance, row in zip(*near, strict=True)
        ]
        for near in zip(distances, rows, strict=True)
    ]


def at_rate(fitted: Fitted, scored: Scored, rate: float) -> Bool[np.ndarray, " rows"]:
    return (calibration.p_values(scored.score, fitted.calibration) <= rate) | scored.blank


def decided(
    parts: Parts, fitted: Fitted, scored: Scored, novel: Bool[np.ndarray, " rows"]
) -> Detections:
    nearest = np.array(parts.classes, object)[scored.nearest]
    prediction = nearest.copy()
    prediction[novel] = None
    p_value = calibration.p_values(scored.score, fitted.calibration)
    return Detections(
        prediction, novel, nearest, scored.score, p_value, scored.truncated, scored.neighbours
    )


def warn_of_unread_text(parts: Parts, truncated: int, blank: int) -> None:
    if truncated and parts.encoder:
        warn(
            f"{counted(truncated, 'text')} cut to the model's {parts.encoder.max_tokens} tokens, "
            "and marked as truncated"
        )
    if blank:
        warn(
            f"{counted(blank, 'text')} empty or with no word that the encoder knows, "
            "and scored as novel"
        )


def detect(
    parts: Parts,
    method: str,
    fitted: Fitted,
    inputs: Inputs,
    rate: float | None = None,
    budget: int | None = None,
    explain: bool = False,
) -> Detections:
    calibration.check_rule(rate, budget)
    check_kind(parts, inputs, "the input")
    used = calibration.usable_rate(rate, len(fitted.calibration)) if budget is None else 0.0
    scored = score(parts, method, fitted, inputs, explain)
    warn_of_unread_text(parts, int(scored.truncated.sum()), int(scored.blank.sum()))
    novel = (
        at_rate(fitted, scored, used)
        if budget is None
        else calibration.within_budget(scored.score, budget)
    )
    return decided(parts, fitted, scored, novel)
