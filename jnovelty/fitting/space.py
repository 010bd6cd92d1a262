"""A model's texts as the points that grouping works on."""

import numpy as np
from jaxtyping import Int

from jnovelty.clustering import base, latent
from jnovelty.clustering.base import Points
from jnovelty.core import sampling
from jnovelty.core.rows import Encoded
from jnovelty.fitting.state import ModelState

_LESSON_ROWS = 15  # of each known class at least, if it has them


def points(
    model: ModelState, pool: Encoded, labelled: Encoded, rng: np.random.Generator
) -> tuple[Points, Points]:
    def of(given: Encoded) -> Points:
        return Points(given.embeddings, model.encoder.terms(given))

    both = of(pool), of(labelled)
    return latent.of_ngrams(*both, rng) if model.config.detectors.ngrams else both


def known_rows(
    model: ModelState, pool_rows: int, rng: np.random.Generator
) -> Int[np.ndarray, " some"]:
    """About as many as the pool has, so that their neighbours lie as close."""
    rows = sampling.distinct(model.example_targets, model.examples.copies)
    chosen = rng.permutation(len(model.classes))[: base.SAMPLE // _LESSON_ROWS]
    quota = max(_LESSON_ROWS, min(pool_rows, base.SAMPLE) / len(chosen))
    turns = sampling.rank_in_class(model.example_targets[rows], rng.random(len(rows)))
    return rows[(turns < quota) & np.isin(model.example_targets[rows], chosen)]
