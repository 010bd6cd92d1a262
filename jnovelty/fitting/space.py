"""A model's texts as the points that grouping works on."""

from typing import Protocol

import numpy as np
from jaxtyping import Int

from jnovelty.clustering import base, latent
from jnovelty.clustering.base import Points
from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.rows import Encoded
from jnovelty.encoders.base import Encoder

_FEWEST_PER_CLASS = 15  # rows that show a known class to grouping, if it has so many


class KnownClasses(Protocol):
    """What grouping needs of a model. A start from no model has it too, with no class."""

    @property
    def config(self) -> Config: ...

    @property
    def encoder(self) -> Encoder: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def examples(self) -> Encoded: ...

    @property
    def example_targets(self) -> sampling.Labels: ...


def points(
    model: KnownClasses, pool: Encoded, labelled: Encoded, rng: np.random.Generator
) -> tuple[Points, Points]:
    """Return a pool and some labelled rows as points in one space.

    A model that reads n-grams gets its vectors from those.
    """
    pool_points = Points(pool.embeddings, model.encoder.terms(pool))
    labelled_points = Points(labelled.embeddings, model.encoder.terms(labelled))
    if model.config.detectors.ngrams:
        return latent.of_ngrams(pool_points, labelled_points, rng)
    return pool_points, labelled_points


def known_rows(
    model: KnownClasses, pool_rows: int, rng: np.random.Generator
) -> Int[np.ndarray, " known"]:
    """Draw the distinct examples that show grouping how fine a class is.

    They are about as many as the pool has, so that their neighbours lie as close. If the classes
    are too many for a sample, only some are drawn from.
    """
    if not model.classes:
        return np.empty(0, int)
    rows = sampling.distinct(model.example_targets, model.examples.copies)
    targets = model.example_targets[rows]
    classes = rng.permutation(len(model.classes))[: base.SAMPLE // _FEWEST_PER_CLASS]
    per_class = max(_FEWEST_PER_CLASS, min(pool_rows, base.SAMPLE) / len(classes))
    turns = sampling.rank_in_class(targets, rng.random(len(rows)))
    return rows[(turns < per_class) & np.isin(targets, classes)]
