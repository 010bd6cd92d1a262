"""Compiling ahead all that `detect` can need, so that no request waits for it."""

from collections.abc import Hashable

import numpy as np

from jnovelty.encoders import batching, text
from jnovelty.fitting import detect
from jnovelty.fitting.state import Parts


def encoder(parts: Parts, done: Hashable) -> Hashable:
    """Gives what its programs depend on. If that is `done`, they are compiled already."""
    if not isinstance(own := parts.encoder, text.TextEncoder):
        return None
    if (needs := (own.shape, own.max_tokens, own.pooling, own.precision)) != done:
        for lengths in batching.of_every_shape(own.max_tokens, text.batch_tokens()):
            text.embed(own, [np.zeros(length, np.int32) for length in lengths])
    own.embed_texts(["and its tokenizer and weights are loaded"])
    own.prepared("<p>so are its cleaners</p>")
    return needs


def detectors(parts: Parts, most_texts: int) -> None:
    for fitted in parts.detectors.values():
        for count in {min(size, most_texts) for size in fitted.method.block_sizes}:
            detect.score(parts, fitted, parts.rows.take(np.zeros(count, int)), top=1)
