"""A model's gradient training: which rows its head and its encoder's layers learn from."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.later import Later
from jnovelty.core.rows import Embeddings, Mask, Reading
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder
from jnovelty.fitting.shifted import shifted_ids
from jnovelty.fitting.state import Parts
from jnovelty.runtime import hosts
from jnovelty.training import epochs, head, tuning
from jnovelty.training.checkpoints import Checkpoints


class Lesson(NamedTuple):
    rows: Reading
    targets: sampling.Labels
    chosen: Mask

    def distinct(self) -> Int[np.ndarray, " trained"]:
        """Copies are trained on once, so that they cannot crowd out the rest of their class."""
        at = np.flatnonzero(self.chosen)
        return at[sampling.distinct(self.targets[at], self.rows.copies[at])]


def trained_head(
    lesson: Lesson, embeddings: Embeddings, config: Config, start: Weights | None = None
) -> Weights:
    start = start or head.for_embeddings(embeddings[lesson.chosen], lesson.targets.max() + 1)
    rows = lesson.distinct()
    return epochs.fit_head(start, embeddings[rows], lesson.targets[rows], config)


def with_new_head(parts: Parts) -> Parts:
    """It is trained when a detector reads it, or the model is saved."""
    lesson = Lesson(parts.rows, parts.targets, ~parts.rows.held_out)
    fit = partial(trained_head, lesson, parts.rows.embeddings, parts.config)
    return replace(parts, head=Later(fit))


def tuned(
    encoder: TextEncoder,
    lesson: Lesson,
    config: Config,
    frozen: tuning.Frozen,
    checkpoints: Checkpoints | None,
    start: Weights | None = None,
) -> tuple[TextEncoder, Weights]:
    """The encoder and a head, trained together."""
    rows, classes = lesson.distinct(), lesson.targets.max() + 1
    odist = config.tuning.objective == "odist"
    extra = shifted_ids(encoder, config.shifts, lesson.rows, lesson.chosen) if odist else []
    ids = [*lesson.rows.tokens[rows], *extra]
    labels = np.append(lesson.targets[rows], np.full(len(extra), classes, np.int32))
    start = head.widened(
        start or head.for_tuning(encoder.shape.outputs, classes), classes + bool(extra)
    )
    encoder, trained = tuning.tune(encoder, frozen, start, ids, labels, config, checkpoints)
    return encoder, head.narrowed(trained, classes)


def embedded_again(encoder: TextEncoder, frozen: tuning.Frozen, rows: Reading) -> Embeddings:
    return hosts.shared(lambda own: frozen.embed(encoder, rows.tokens[own]), len(rows))
