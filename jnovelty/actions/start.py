"""Starting from a pool of unlabelled texts, with no model."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int, Shaped
from scipy import sparse

from jnovelty import clustering
from jnovelty.actions.recipe import configure_for_language
from jnovelty.clustering.base import Known, Points
from jnovelty.core import sampling
from jnovelty.core.config import Config, ConfigSource
from jnovelty.core.errors import InputError
from jnovelty.core.inputs import Inputs, Labelled, are_texts, check_size, ids_of
from jnovelty.core.rows import Encoded, Mask
from jnovelty.encoders import kinds
from jnovelty.encoders.base import Encoder

MOST_TEXTS = 10_000  # distinct ones that are read of a pool, where a sample will do
_GATE_TEXTS = 500  # distinct ones that the gate learns from
_TOPICS = 16  # into which those are cut
_GOLDEN = np.uint64(
    0x9E3779B97F4A7C15
)  # 2 ** 64 over the golden ratio: its multiples spread evenly


class Start(NamedTuple):
    """What stands in for a model before there is one. It reads texts, and has no class."""

    config: Config
    encoder: Encoder
    examples: Encoded  # none
    example_targets: sampling.Labels = np.empty(0, np.int32)
    classes: tuple[str, ...] = ()


def configure(inputs: Inputs, name: str, source: ConfigSource | None, **options: object) -> Config:
    """Choose the settings for a pool as `train` would, and refuse what cannot start from one.

    `name` is what a message calls the pool. A source or an option of None was not given.
    """
    check_size(name, len(inputs), 0)
    if not has_content(inputs).any():
        raise InputError(f"{name} has no text, so there is nothing to start from")
    rows = Labelled(inputs, np.full(len(inputs), "", object), np.arange(len(inputs)), name)
    config = configure_for_language(rows, source, **options)
    if kinds.takes_images(config) or (config.network == "cnn" and are_texts(inputs)):
        raise InputError(
            f"a start from no model needs a pretrained encoder of texts, and the network is "
            f"{config.network}. Choose another config"
        )
    return config


def begin(config: Config, inputs: Inputs, encoder: Encoder | None = None) -> Start:
    """Prepare to read a pool as a model would: its visible text, without the filler.

    `encoder` is one from `kinds.new_encoder`, if the caller has it already.
    """
    encoder = encoder or kinds.new_encoder(config, inputs)
    texts = inputs[has_content(inputs)]
    texts = texts[sample_rows(texts, _GATE_TEXTS)]
    encoder = encoder.learn_gate(texts, np.full(len(texts), "", object))
    if encoder.has_gate:
        # A footer is known by coming with several classes. Rough topics stand in for those.
        encoder = encoder.learn_gate(texts, _rough_topics(encoder.encode(texts), config.seed))
    return Start(config, encoder, encoder.encode(inputs[:0]))


def _rough_topics(texts: Encoded, seed: int) -> Shaped[np.ndarray, " rows"]:
    """Give each text the number of a cluster, as its label."""
    _, first, copy_of = np.unique(texts.copies, return_index=True, return_inverse=True)
    points = Points(texts.embeddings[first], sparse.csr_array((len(first), 0)))
    nothing_known = Known(points.take(slice(0)), np.empty(0, int))
    rng = np.random.default_rng(seed)
    topics = clustering.cluster("kmeans", points, nothing_known, _TOPICS, rng)
    return topics[copy_of].astype(str).astype(object)


def has_content(inputs: Inputs) -> Mask:
    """Tell which inputs are vectors, or texts with more than white space."""
    if not are_texts(inputs):
        return np.ones(len(inputs), bool)
    return np.array([bool(text.strip()) for text in inputs], bool)


def sample_rows(inputs: Inputs, most: int = MOST_TEXTS) -> Int[np.ndarray, " sample"]:
    """Draw rows at random until they have `most` distinct texts, and return them in their order.

    Each copy of a text is drawn by itself, so the sample is fair. The lots come from the texts'
    hashes, so the same texts are drawn whatever their order.
    """
    ids = ids_of(inputs)
    distinct, copy_of = np.unique(ids, return_inverse=True)
    if len(distinct) <= most:
        return np.arange(len(inputs))
    occurrences = sampling.rank_in_class(copy_of, np.arange(len(ids), dtype=float))
    lots = ids + occurrences.astype(np.uint64) * _GOLDEN  # it wraps around
    lowest_lots = np.full(len(distinct), lots.max())
    np.minimum.at(lowest_lots, copy_of, lots)
    return np.flatnonzero(lots <= np.sort(lowest_lots)[most - 1])
