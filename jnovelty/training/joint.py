"""The joint discovery model: one encoder under one-vs-rest, pairwise and autoencoder heads."""

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.encoders import convnet
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.convnet import ConvNet
from jnovelty.training import epochs, head, pairs
from jnovelty.training.batches import Task
from jnovelty.training.step import Batch, Rates

_RATE = 2e-3


def loss(params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """A row is a labelled image, and any other image for the autoencoder."""
    weights, (labelled, other) = params["encoder"], jnp.unstack(batch.inputs, axis=1)
    codes = convnet.encode(weights["encoder"], labelled)
    classes = head.one_vs_rest_losses(head.logits(fixed | params["head"], codes), batch.labels)

    # Every pair in the batch. Those of one class and those of two each get half of the weight.
    pair = weights["pairs"]
    first, second = (
        jnp.matmul(codes, pair[own], precision="highest") for own in ("first", "second")
    )
    logits = pairs.logits(pair, first[:, None], second[None])
    same = batch.labels[:, None] == batch.labels[None]
    counted = (batch.shares[:, None] * batch.shares[None] > 0) & ~jnp.eye(len(same), dtype=bool)
    losses = optax.sigmoid_binary_cross_entropy(logits, same)
    kinds = counted & same, counted & ~same
    pairwise = sum(jnp.sum(losses * kind) / jnp.maximum(kind.sum(), 1) for kind in kinds) / 2

    drawn = convnet.decode(weights["decoder"], convnet.encode(weights["encoder"], other))
    errors = jnp.sqrt(jnp.sum((drawn - other) ** 2, axis=(1, 2, 3)) + 1e-6)
    return jnp.sum((classes + pairwise + errors) * batch.shares)


def trained(
    labelled: Float[np.ndarray, "rows side side 1"],
    labels: sampling.Labels,
    unlabelled: Float[np.ndarray, "others side side 1"],
    config: Config,
) -> ConvNet:
    rng, everything = np.random.default_rng(config.seed), np.concatenate([labelled, unlabelled])

    def fetch(rows: Int[np.ndarray, " batch"]) -> Float[np.ndarray, "batch 2 side side 1"]:
        others = np.random.default_rng(rows).integers(len(everything), size=len(rows))
        return np.stack([labelled[rows], everything[others]], axis=1)

    weights = convnet.untrained(rng).weights | {"pairs": pairs.untrained(convnet.WIDTH, rng)}
    classifier = head.for_codes(convnet.WIDTH, int(labels.max()) + 1)
    task, rate = Task(fetch, labels), config.tuning.learning_rate
    rates = Rates(rate or _RATE, rate or _RATE, config.tuning.weight_decay)
    params = epochs.run(loss, classifier, weights, task, config.tuning, rates, config.seed, None)
    return ConvNet(params["encoder"] | {"classes": classifier | params["head"]})
