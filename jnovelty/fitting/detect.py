"""Scoring new texts with a model's detector."""

import numpy as np
from scipy.special import softmax

from jnovelty.core.predictions import Outputs
from jnovelty.core.rows import Encoded, Mask, Reading
from jnovelty.detectors.base import Features
from jnovelty.fitting.features import features
from jnovelty.fitting.state import Fitted, Parts
from jnovelty.inference.judge import Scored, ranked
from jnovelty.inference.standard import overruled
from jnovelty.runtime import devices
from jnovelty.text.reader import foreign


def unreadable(given: Reading, by_ngrams: bool) -> Mask:
    """N-grams read any script."""
    return np.array([not text.strip() for text in given.inputs], bool) if by_ngrams else given.blank


def score(parts: Parts, fitted: Fitted, given: Encoded, top: int | None = None) -> Scored:
    devices.claim()
    found = features(parts, fitted.method, given)
    blank = unreadable(given, found.ngrams is not None)
    own = fitted.method.predict(fitted.state, found, with_outputs=top is not None)
    novelty, nearest = overruled(fitted, given.copies, blank, *own[:2])
    best = None
    if top is not None:
        table = outputs(fitted, found) if own.outputs is None else own.outputs
        best = ranked(parts.classes, table, nearest, top)
    marks = given.truncated, blank, foreign(parts.encoder, given)
    return Scored(novelty, nearest, *marks, given.inputs, given.copies, best)


def outputs(fitted: Fitted, found: Features) -> Outputs:
    """The detector's own or, if it has none, the head's probabilities."""
    if not len(found.ids):
        return np.empty((0, 1))
    if fitted.method.ranks_classes:
        return np.asarray(fitted.method.predict(fitted.state, found, with_outputs=True).outputs)
    return softmax(found.logits, axis=1)
