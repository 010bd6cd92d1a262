"""Fine-tuning an encoder, with the outputs of its frozen blocks computed once."""

from functools import partial

import jax
import numpy as np
from jaxtyping import Float, Int

from jnovelty.core import sampling
from jnovelty.core.config import Config, TuningConfig
from jnovelty.core.notices import notify
from jnovelty.encoders import batching
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder, embed, hidden_states, split_blocks
from jnovelty.runtime import devices
from jnovelty.text.reader import Sequences
from jnovelty.training import episodes, epochs
from jnovelty.training.batches import Task
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.losses import Tuned


class Frozen:
    """The blocks below the tuned ones. It keeps their outputs until `cache_mb` is used up."""

    def __init__(self, encoder: TextEncoder, config: Config) -> None:
        self._encoder, self._room = encoder, config.tuning.cache_mb << 20
        self._blocks, self.above = split_blocks(encoder.shape, config.tune_layers)
        self._kept: dict[bytes, Float[np.ndarray, "length width"]] = {}

    def keep(self, ids: Sequences) -> None:
        """Run as many of these texts as there is room for, in batches that pack well."""
        ids = self._encoder.windows(ids)[0]
        new = {key: text for text in ids if (key := text.tobytes()) not in self._kept}
        sizes = np.cumsum([len(text) * self._encoder.shape.width * 4 for text in new.values()])
        if self._blocks and (count := int(np.sum(sizes <= self._room))):
            states = hidden_states(self._encoder, list(new.values())[:count], self._blocks)
            self._kept.update(zip(new, states, strict=False))
            self._room -= int(sizes[count - 1])

    def outputs(self, ids: Sequences) -> Sequences:
        if not self._blocks:
            return ids
        new = {key: text for text in ids if (key := text.tobytes()) not in self._kept}
        states = hidden_states(self._encoder, list(new.values()), self._blocks)
        fresh = dict(zip(new, states, strict=True))
        return [fresh[key] if (key := text.tobytes()) in fresh else self._kept[key] for text in ids]

    def embed(self, tuned: TextEncoder, ids: Sequences) -> Float[np.ndarray, "texts width"]:
        """The embeddings of an encoder that differs from this one only above these blocks."""
        return tuned.over_windows(ids, partial(self._of_windows, tuned))

    def _of_windows(self, tuned: TextEncoder, ids: Sequences) -> Float[np.ndarray, "texts width"]:
        kept = np.array([text.tobytes() in self._kept for text in ids], bool)
        embeddings = np.empty((len(ids), tuned.shape.outputs), np.float32)
        known, rest = (
            [ids[row] for row in np.flatnonzero(rows).tolist()] for rows in (kept, ~kept)
        )
        embeddings[kept] = embed(tuned, self.outputs(known), self.above)
        embeddings[~kept] = embed(tuned, rest)
        return embeddings


def tune(
    encoder: TextEncoder,
    frozen: Frozen,
    head: Weights,
    ids: Sequences,
    labels: sampling.Labels,
    config: Config,
    checkpoints: Checkpoints | None,
) -> tuple[TextEncoder, Weights]:
    """The encoder and the head, trained on these texts. Each window is a row of its own."""
    fewest = episodes.WAYS * episodes.SHOTS * jax.device_count()
    if config.tuning.objective == "fewshot" and config.tuning.batch_size < fewest:
        notify(
            "episodes",
            "the fewshot objective teaches little or nothing from so few texts on a device. "
            f"Raise tuning.batch_size to {fewest} or more",
        )
    ids, owners = encoder.windows(ids)
    labels = labels[owners]
    frozen.keep(ids)
    weights, whole = encoder.pretrained | encoder.tuned, "embeddings" in frozen.above
    if whole:
        used, ids, weights = only_used_words(ids, weights)
    task = task_of(frozen, ids, labels, config)
    tuned = part_to_tune(encoder, frozen.above, config.tuning)
    head, trained = epochs.fit_tuned(tuned, head, weights, task, config, checkpoints)
    if whole:
        before = (encoder.pretrained | encoder.tuned)["embeddings"]["words"]
        words = jax.tree.map(partial(_replaced, used), before, trained["embeddings"]["words"])
        trained["embeddings"] |= {"words": words}
    return encoder.retuned(encoder.tuned | trained), head


def only_used_words(
    ids: Sequences, weights: Weights
) -> tuple[Int[np.ndarray, " used"], Sequences, Weights]:
    """The words of these texts, and the texts and weights with a table of those alone.

    No other word can get a gradient, and most of the table would be work for the optimiser.
    """
    used = np.unique(np.concatenate(ids))
    rows = np.resize(used, batching.bucket(len(used)))  # so that runs share compiled steps
    words = jax.tree.map(lambda table: table[rows], weights["embeddings"]["words"])
    renumbered = [np.searchsorted(used, text).astype(np.int32) for text in ids]
    return used, renumbered, weights | {"embeddings": weights["embeddings"] | {"words": words}}


def _replaced(
    rows: Int[np.ndarray, " used"],
    table: Float[np.ndarray, "vocabulary width"],
    trained: Float[np.ndarray, "more width"],
) -> Float[np.ndarray, "vocabulary width"]:
    table = table.copy()
    table[rows] = trained[: len(rows)]
    return table


def task_of(frozen: Frozen, ids: Sequences, labels: sampling.Labels, config: Config) -> Task:
    return Task(
        lambda rows: frozen.outputs([ids[row] for row in rows]),
        labels,
        np.array([len(text) for text in ids], np.int32),
        config.tuning.pass_tokens,
        episodes.SHOTS if config.tuning.objective == "fewshot" else 1,
    )


def part_to_tune(encoder: TextEncoder, blocks: tuple[str, ...], config: TuningConfig) -> Tuned:
    compute = devices.compute(encoder.precision)
    settings = config.dropout, config.objective, compute, config.recompute
    return Tuned(encoder.shape, blocks, encoder.pooling, *settings)
