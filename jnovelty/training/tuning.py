"""Fine-tuning an encoder, with the outputs of its frozen blocks computed once."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int, Shaped

from jnovelty.config import Config
from jnovelty.data import splits
from jnovelty.encoders import batching
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.encoder import Encoder, Sequences, embed, hidden_states, split_blocks
from jnovelty.training import fit
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.step import Tuned


def tune(
    encoder: Encoder,
    head: Weights,
    ids: Sequences,
    rows: Int[np.ndarray, " trained"],
    labels: splits.Labels,
    config: Config,
    checkpoints: Checkpoints | None = None,
) -> tuple[Encoder, Weights, Float[np.ndarray, "texts width"]]:
    """Train on `rows` of the texts. Gives the new encoder and head, and every text's embedding."""
    frozen, blocks = split_blocks(encoder.shape, config.tune_layers)
    lengths = np.array([len(ids[row]) for row in rows], np.int32)
    fits = (
        np.cumsum(lengths, dtype=np.int64) * encoder.shape.width * 4 <= config.tuning.cache_mb << 20
    )

    def through_frozen(which: list[int]) -> dict[int, Shaped[np.ndarray, "length ..."]]:
        sequences = [ids[row] for row in which]
        states = hidden_states(encoder, sequences, frozen) if frozen else sequences
        return dict(zip(which, states, strict=True))

    # It lives only as long as this call, in which the frozen weights cannot change.
    cache = through_frozen(rows[fits].tolist())

    def fetch(batch: Int[np.ndarray, " batch"]) -> Shaped[np.ndarray, "batch tokens ..."]:
        wanted = rows[batch].tolist()
        fresh = through_frozen(sorted({row for row in wanted if row not in cache}))
        return batching.one_a_row([cache[row] if row in cache else fresh[row] for row in wanted])

    task = fit.Task(fetch, lengths, labels[rows])
    tuned = Tuned(encoder.shape, blocks, encoder.pooling, config.tuning.dropout)
    head, weights = fit.fit_tuned(
        tuned, head, encoder.pretrained | encoder.tuned, task, config, checkpoints
    )

    result = replace(encoder, tuned=encoder.tuned | weights)
    embeddings = np.empty((len(ids), encoder.shape.width), np.float32)
    rest = [row for row in range(len(ids)) if row not in cache]
    embeddings[list(cache)] = embed(result, list(cache.values()), blocks)
    embeddings[rest] = embed(result, [ids[row] for row in rest])
    return result, head, embeddings
