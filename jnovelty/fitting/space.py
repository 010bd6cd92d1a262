"""A model's texts as the points that grouping works on."""

import numpy as np
from jaxtyping import Int
from scipy import sparse

from jnovelty.clustering import base, latent
from jnovelty.clustering.base import Points
from jnovelty.core import sampling
from jnovelty.core.rows import Encoded
from jnovelty.encoders.text import TextEncoder, token_sets
from jnovelty.fitting.state import Parts
from jnovelty.text.ngrams import ngrams

_LESSON_ROWS = 15  # of each known class at least, if it has them


def points(
    parts: Parts, pool: Encoded, labelled: Encoded, rng: np.random.Generator
) -> tuple[Points, Points]:
    def of(given: Encoded) -> Points:
        if not isinstance(encoder := parts.encoder, TextEncoder):
            return Points(given.embeddings, sparse.csr_array((len(given), 0)))
        has = ngrams(given.inputs) if encoder.whole else token_sets(encoder, given)
        return Points(given.embeddings, has)

    both = of(pool), of(labelled)
    return latent.of_ngrams(*both, rng) if parts.config.detectors.ngrams else both


def known_rows(parts: Parts, pool_rows: int, rng: np.random.Generator) -> Int[np.ndarray, " some"]:
    """About as many as the pool has, so that their neighbours lie as close."""
    rows = sampling.distinct(parts.targets, parts.rows.copies)
    chosen = rng.permutation(len(parts.classes))[: base.SAMPLE // _LESSON_ROWS]
    quota = max(_LESSON_ROWS, min(pool_rows, base.SAMPLE) / len(chosen))
    turns = sampling.rank_in_class(parts.targets[rows], rng.random(len(rows)))
    return rows[(turns < quota) & np.isin(parts.targets[rows], chosen)]
