"""Training a table of token vectors: a text's mean vector learns a teacher's embedding.

A labelled text is also drawn towards its class's prototype.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.core.rows import Embeddings
from jnovelty.encoders import batching
from jnovelty.encoders.bert import Weights
from jnovelty.text.reader import Sequences
from jnovelty.text.static_reader import TokenVectors
from jnovelty.training import epochs, head
from jnovelty.training.batches import Task
from jnovelty.training.step import Batch, Rates

# These were chosen on validation texts.
_TOKEN_DROPOUT = 0.1
_WEIGHT_PACE = 15  # a token's weight learns so many times as fast as its direction
_MOST_BATCHES = 40  # in an epoch. More rows make the batches larger, so that time grows as they do
_READ_WHOLE = 0.95  # the share of the texts that are not cut to fit a batch


class Lessons(NamedTuple):
    """The texts that a table learns from."""

    tokens: Int[Any, "rows length"]  # their places among the `used`, and 0 for padding
    is_token: Bool[Any, "rows length"]
    targets: Float[Any, "rows width"]  # unit vectors
    labels: Int[Any, " rows"]  # -1 for none

    def take(self, which: Any) -> "Lessons":
        """Return the rows that a mask or an array of indices picks."""
        return Lessons(*(column[which] for column in self))


@dataclass(frozen=True)
class _Loss:
    """The cosine distance from the teacher, and a share of the labels' cross-entropy."""

    label_share: float

    def __call__(
        self, params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray
    ) -> Float[Array, ""]:
        lessons, weights = batch.inputs, params["encoder"]
        is_read = lessons.is_token & ~jax.random.bernoulli(
            key, _TOKEN_DROPOUT, lessons.tokens.shape
        )
        token_weights = is_read * jnp.exp(_WEIGHT_PACE * weights["log_weights"][lessons.tokens])
        sums = jnp.einsum("rt,rtw->rw", token_weights, weights["vectors"][lessons.tokens])
        if "map" in weights:
            sums = sums @ weights["map"]
        embeddings = sums * jax.lax.rsqrt(jnp.sum(sums**2, axis=1, keepdims=True) + 1e-6)

        distances = 1 - jnp.sum(embeddings * lessons.targets, axis=1)
        logits = head.logits(fixed | params["head"], embeddings)
        mistakes = optax.softmax_cross_entropy_with_integer_labels(logits, lessons.labels.clip(0))
        losses = distances + self.label_share * (lessons.labels >= 0) * mistakes
        return jnp.sum(losses * batch.shares)


def lessons_of(
    tokens: Sequences, targets: Embeddings, labels: sampling.Labels
) -> tuple[Int[np.ndarray, " used"], Lessons]:
    """Return the tokens that these texts use, and the texts as rows of one length."""
    lengths = np.array([len(ids) - 2 for ids in tokens])  # without the frame
    length = batching.bucket(math.ceil(np.quantile(lengths, _READ_WHOLE)))
    is_token = np.arange(length) < lengths[:, None]
    used, places = np.unique(
        np.concatenate([ids[1:-1][:length] for ids in tokens]), return_inverse=True
    )
    padded = np.zeros(is_token.shape, np.int32)
    padded[is_token] = places
    return used, Lessons(padded, is_token, targets.astype(np.float32), labels.astype(np.int32))


def trained(
    table: TokenVectors,
    used: Int[np.ndarray, " used"],
    lessons: Lessons,
    prototypes: Weights,
    config: Config,
    maps_all: bool,
) -> TokenVectors:
    """Return the table with the `used` tokens' vectors trained. The prototypes stay as they are.

    If it `maps_all`, one linear map is learned too, which moves the other tokens along.
    """
    count = len(lessons.labels)
    if not (count and len(used)):
        return table
    rows = np.resize(used, batching.bucket(len(used)))  # so that runs share compiled steps
    start = {"vectors": table[rows], "log_weights": np.zeros(len(rows), np.float32)}
    if maps_all:
        start["map"] = np.eye(table.shape[1], dtype=np.float32)

    settings = config.table
    size = max(settings.batch_size, batching.bucket(math.ceil(count / _MOST_BATCHES)))
    schedule = settings.model_copy(update={"batch_size": size})
    task = Task(lessons.take, np.zeros(count, np.int32))
    rates = Rates(head=0.0, encoder=settings.learning_rate, decay=settings.weight_decay)
    loss, classifier = _Loss(settings.label_share), head.padded(prototypes)
    found = epochs.run(loss, classifier, start, task, schedule, rates, config.seed, None)["encoder"]

    table = table.copy()
    vectors = found["vectors"] * np.exp(_WEIGHT_PACE * found["log_weights"])[:, None]
    table[used] = vectors[: len(used)]
    return table @ found["map"] if maps_all else table
