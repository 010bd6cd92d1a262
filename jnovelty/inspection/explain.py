"""Why a text got its answer: the examples behind it, and the words that it rests on."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Float

from jnovelty.core.inputs import Inputs, among, are_texts, numbered
from jnovelty.core.rows import Encoded, Role
from jnovelty.encoders.base import encode
from jnovelty.fitting import detect
from jnovelty.fitting.features import features
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.judge import Detections

_SHOWN = 3
_TRIED = 24  # words of a text, each of which costs another encoding
_READ = 2_000  # characters in which they are looked for
_WORD = re.compile(r"\w+(?:['\u2019]\w+)?")


def explained(parts: Parts, fitted: Fitted, inputs: Inputs, found: Detections) -> Detections:
    given = encode(parts.encoder, inputs)
    words = [
        _words(parts, fitted, given.take([row]), found.nearest[row], found.novel[row])
        if are_texts(inputs)
        else []
        for row in range(len(given))
    ]
    return replace(found, neighbours=_neighbours(parts, fitted, given, found), words=words)


def _neighbours(
    parts: Parts, fitted: Fitted, given: Encoded, found: Detections
) -> list[list[dict[str, Any]]]:
    """Of the nearest class, since only they raise its output. Rows of no class may flag a text."""
    rows = parts.all_rows.take(~parts.all_rows.of_role(Role.TRAFFIC))
    targets = numbered(rows.labels, parts.classes)
    rejecting = ~among(rows.labels, parts.classes) & fitted.method.rejects
    shown = []
    for x, nearest, novel in zip(
        given.embeddings, numbered(found.nearest, parts.classes), found.novel, strict=True
    ):
        own = np.flatnonzero((targets == nearest) | (rejecting & novel))
        own = own[np.unique(rows.copies[own], return_index=True)[1]]
        distances = np.linalg.norm(rows.embeddings[own] - x, axis=1)
        shown.append(
            [
                {
                    "text": rows.texts[own[at]] or None,
                    "label": rows.labels[own[at]],
                    "distance": round(float(distances[at]), 4),
                }
                for at in np.argsort(distances, kind="stable")[:_SHOWN]
            ]
        )
    return shown


def _words(
    parts: Parts, fitted: Fitted, one: Encoded, nearest: str, novel: bool
) -> list[dict[str, Any]]:
    """Each is left out in turn. Its weight is the fall in novelty, or in the class's output."""

    def support(given: Encoded) -> Float[np.ndarray, " rows"]:
        if novel:
            return detect.score(parts, fitted, given).score
        found = features(parts, fitted.method, given)
        return detect.outputs(fitted, found)[:, parts.classes.index(nearest)]

    text = one.inputs[0]
    tried = sorted(dict.fromkeys(_WORD.findall(text[:_READ])), key=len, reverse=True)[:_TRIED]
    if len(tried) < 2:  # nothing would be left to compare with
        return [{"word": word, "weight": round(float(support(one)[0]), 4)} for word in tried]
    without = [re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "", text) for word in tried]
    whole, *rest = support(one.extended(encode(parts.encoder, np.array(without, object))))
    weights = whole - np.array(rest)
    return [
        {"word": tried[at], "weight": round(float(weights[at]), 4)}
        for at in np.argsort(-weights, kind="stable")[:_SHOWN]
        if weights[at] > 0
    ]
