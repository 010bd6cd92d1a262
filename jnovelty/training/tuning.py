"""Fine-tuning an encoder, with the outputs of its frozen blocks computed once."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from jnovelty.core import sampling
from jnovelty.core.config import Config, TuningConfig
from jnovelty.core.notices import notify
from jnovelty.encoders import batching, cnn
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.text import TextEncoder, embed, hidden_states, split_blocks
from jnovelty.runtime import devices
from jnovelty.text.reader import Sequences
from jnovelty.training import episodes, epochs
from jnovelty.training.batches import Task
from jnovelty.training.checkpoints import Checkpoints
from jnovelty.training.head import for_hidden_layer, for_tuning
from jnovelty.training.losses import Tuned


class Texts(NamedTuple):
    """Labelled texts, as token ids."""

    ids: Sequences
    labels: sampling.Labels


class Frozen:
    """The blocks below the tuned ones. It keeps their outputs until `cache_mb` is used up."""

    def __init__(self, encoder: TextEncoder, config: Config) -> None:
        self._encoder = encoder
        self._free_bytes = config.tuning.cache_mb * 2**20
        self._blocks, self.above = split_blocks(encoder.shape, config.tune_layers)
        self._kept: dict[bytes, Float[np.ndarray, "length width"]] = {}

    def keep(self, ids: Sequences) -> None:
        """Run and keep as many of these texts as there is room for, in batches that pack well."""
        windows, _ = self._encoder.windows(ids)
        missing = self._missing(windows)
        token_bytes = self._encoder.shape.width * 4
        total_bytes = np.cumsum([len(text) * token_bytes for text in missing.values()])
        count = int(np.sum(total_bytes <= self._free_bytes))
        if self._blocks and count:
            states = hidden_states(self._encoder, list(missing.values())[:count], self._blocks)
            self._kept.update(zip(missing, states, strict=False))
            self._free_bytes -= int(total_bytes[count - 1])

    def outputs(self, ids: Sequences) -> Sequences:
        """Return the frozen blocks' outputs for these texts, or the ids if no block is frozen."""
        if not self._blocks:
            return ids
        missing = self._missing(ids)
        states = hidden_states(self._encoder, list(missing.values()), self._blocks)
        computed = dict(zip(missing, states, strict=True))
        keys = [text.tobytes() for text in ids]
        return [computed[key] if key in computed else self._kept[key] for key in keys]

    def embed(self, tuned: TextEncoder, ids: Sequences) -> Float[np.ndarray, "texts width"]:
        """Embed texts with an encoder that differs from this one only above these blocks."""
        return tuned.over_windows(ids, partial(self._embed_windows, tuned))

    def _missing(self, ids: Sequences) -> dict[bytes, Int[np.ndarray, " length"]]:
        """Return the distinct texts whose outputs are not kept, by their keys."""
        missing = {}
        for text in ids:
            key = text.tobytes()
            if key not in self._kept:
                missing[key] = text
        return missing

    def _embed_windows(
        self, tuned: TextEncoder, ids: Sequences
    ) -> Float[np.ndarray, "texts width"]:
        """Embed the kept windows from their outputs, and the others from their tokens."""
        is_kept = np.array([text.tobytes() in self._kept for text in ids], bool)
        kept = [ids[row] for row in np.flatnonzero(is_kept).tolist()]
        others = [ids[row] for row in np.flatnonzero(~is_kept).tolist()]
        embeddings = np.empty((len(ids), tuned.shape.outputs), np.float32)
        embeddings[is_kept] = embed(tuned, self.outputs(kept), self.above)
        embeddings[~is_kept] = embed(tuned, others)
        return embeddings


def untrained_head(encoder: TextEncoder, classes: int, config: Config) -> Weights:
    """Return the head with which an encoder's layers are tuned afresh."""
    has_hidden_layer = isinstance(encoder.shape, cnn.Architecture) and encoder.shape.projected
    if has_hidden_layer and config.tuning.objective == "sigmoid":
        return for_hidden_layer(encoder.shape.outputs, classes, config.seed)
    return for_tuning(encoder.shape.outputs, classes)


def tune(
    encoder: TextEncoder,
    frozen: Frozen,
    head: Weights,
    ids: Sequences,
    labels: sampling.Labels,
    config: Config,
    checkpoints: Checkpoints | None,
    validation: Texts | None = None,
) -> tuple[TextEncoder, Weights]:
    """Train the encoder's top blocks and the head on these texts, and return encoder and head.

    Each window of a long text is a row of its own. The loss on any `validation` texts stops the
    training early.
    """
    _warn_of_small_episodes(config.tuning)
    training_texts = len(ids)
    if validation is not None:
        ids, labels = [*ids, *validation.ids], np.append(labels, validation.labels)
    ids, text_of_window = encoder.windows(ids)
    labels = labels[text_of_window]
    end = int(np.sum(text_of_window < training_texts))  # of the training texts' windows
    frozen.keep(ids)

    weights = encoder.pretrained | encoder.tuned
    tunes_words = "embeddings" in frozen.above
    if tunes_words:
        all_words = weights["embeddings"]["words"]
        used, ids, weights = only_used_words(ids, weights)

    task = task_of(frozen, ids[:end], labels[:end], config)
    watched = task_of(frozen, ids[end:], labels[end:], config) if end < len(ids) else None
    tuned = part_to_tune(encoder, frozen.above, config.tuning)
    head, trained = epochs.fit_tuned(tuned, head, weights, task, config, checkpoints, watched)
    if tunes_words:
        put_back = partial(_with_rows_replaced, used)
        words = jax.tree.map(put_back, all_words, trained["embeddings"]["words"])
        trained["embeddings"] |= {"words": words}
    return encoder.retuned(encoder.tuned | trained), head


def _warn_of_small_episodes(config: TuningConfig) -> None:
    fewest = episodes.WAYS * episodes.SHOTS * jax.device_count()
    if config.objective == "fewshot" and config.batch_size < fewest:
        notify(
            "episodes",
            "the fewshot objective teaches little or nothing from so few texts on a device. "
            f"Raise tuning.batch_size to {fewest} or more",
        )


def only_used_words(
    ids: Sequences, weights: Weights
) -> tuple[Int[np.ndarray, " used"], Sequences, Weights]:
    """Return the words of these texts, and the texts and weights with a table of those alone.

    No other word can get a gradient, and most of the table would be work for the optimiser.
    """
    used = np.unique(np.concatenate(ids))
    rows = np.resize(used, batching.bucket(len(used)))  # so that runs share compiled steps
    words = jax.tree.map(lambda table: table[rows], weights["embeddings"]["words"])
    renumbered = [np.searchsorted(used, text).astype(np.int32) for text in ids]
    return used, renumbered, weights | {"embeddings": weights["embeddings"] | {"words": words}}


def _with_rows_replaced(
    rows: Int[np.ndarray, " used"],
    table: Float[np.ndarray, "vocabulary width"],
    trained: Float[np.ndarray, "more width"],
) -> Float[np.ndarray, "vocabulary width"]:
    """Return a copy of the whole table of words, with the trained rows put back in it."""
    table = table.copy()
    table[rows] = trained[: len(rows)]
    return table


def task_of(frozen: Frozen, ids: Sequences, labels: sampling.Labels, config: Config) -> Task:
    """Return the task of learning these texts' labels from the frozen blocks' outputs."""
    return Task(
        fetch=lambda rows: frozen.outputs([ids[row] for row in rows]),
        labels=labels,
        lengths=np.array([len(text) for text in ids], np.int32),
        pass_tokens=config.tuning.pass_tokens,
        shots=episodes.SHOTS if config.tuning.objective == "fewshot" else 1,
    )


def part_to_tune(encoder: TextEncoder, blocks: tuple[str, ...], config: TuningConfig) -> Tuned:
    """Describe these blocks of the encoder, and how the settings train them."""
    return Tuned(
        shape=encoder.shape,
        blocks=blocks,
        pooling=encoder.pooling,
        dropout=config.dropout,
        objective=config.objective,
        compute=devices.compute(encoder.precision),
        recompute=config.recompute,
    )
