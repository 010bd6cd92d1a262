"""The joint discovery model: one encoder under one-vs-rest, pairwise and autoencoder heads."""

import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jnovelty.core import sampling
from jnovelty.core.config import Config
from jnovelty.encoders import convnet
from jnovelty.encoders.bert import Weights
from jnovelty.encoders.convnet import ConvNet
from jnovelty.training import epochs, head, pairs
from jnovelty.training.batches import Task
from jnovelty.training.step import Batch, Rates

_LEARNING_RATE = 2e-3  # unless the settings give one


def loss(params: Weights, fixed: Weights, batch: Batch, key: PRNGKeyArray) -> Float[Array, ""]:
    """Compute the sum of the three heads' losses.

    A row is a labelled image, and any other image for the autoencoder.
    """
    weights = params["encoder"]
    labelled, others = jnp.unstack(batch.inputs, axis=1)
    codes = convnet.encode(weights["encoder"], labelled)
    logits = head.logits(fixed | params["head"], codes)
    class_losses = head.one_vs_rest_losses(logits, batch.labels)
    pair_loss = _pair_loss(weights["pairs"], codes, batch)
    errors = _reconstruction_errors(weights, others)
    return jnp.sum((class_losses + pair_loss + errors) * batch.shares)


def _pair_loss(
    weights: Weights, codes: Float[Array, "rows width"], batch: Batch
) -> Float[Array, ""]:
    """Compute the pairwise network's loss over every pair in the batch.

    The pairs of one class and those of two each get half of the weight.
    """
    first = jnp.matmul(codes, weights["first"], precision="highest")
    second = jnp.matmul(codes, weights["second"], precision="highest")
    logits = pairs.logits(weights, first[:, None], second[None])
    same_class = batch.labels[:, None] == batch.labels[None]
    both_real = batch.shares[:, None] * batch.shares[None] > 0
    counted = both_real & ~jnp.eye(len(same_class), dtype=bool)
    losses = optax.sigmoid_binary_cross_entropy(logits, same_class)

    def mean_loss(mask: Bool[Array, "rows rows"]) -> Float[Array, ""]:
        return jnp.sum(losses * mask) / jnp.maximum(mask.sum(), 1)

    return (mean_loss(counted & same_class) + mean_loss(counted & ~same_class)) / 2


def _reconstruction_errors(
    weights: Weights, images: Float[Array, "rows side side 1"]
) -> Float[Array, " rows"]:
    """Compute the distance between each image and the autoencoder's copy of it."""
    copies = convnet.decode(weights["decoder"], convnet.encode(weights["encoder"], images))
    return jnp.sqrt(jnp.sum((copies - images) ** 2, axis=(1, 2, 3)) + 1e-6)


def trained(
    labelled: Float[np.ndarray, "rows side side 1"],
    labels: sampling.Labels,
    unlabelled: Float[np.ndarray, "others side side 1"],
    config: Config,
) -> ConvNet:
    """Train the joint model from scratch. Only the autoencoder sees the unlabelled images."""
    all_images = np.concatenate([labelled, unlabelled])

    def fetch(rows: Int[np.ndarray, " batch"]) -> Float[np.ndarray, "batch 2 side side 1"]:
        others = np.random.default_rng(rows).integers(len(all_images), size=len(rows))
        return np.stack([labelled[rows], all_images[others]], axis=1)

    rng = np.random.default_rng(config.seed)
    weights = convnet.untrained(rng).weights | {"pairs": pairs.untrained(convnet.WIDTH, rng)}
    classifier = head.for_codes(convnet.WIDTH, int(labels.max()) + 1)
    task = Task(fetch, labels)
    rate = config.tuning.learning_rate or _LEARNING_RATE
    rates = Rates(head=rate, encoder=rate, decay=config.tuning.weight_decay)
    params = epochs.run(loss, classifier, weights, task, config.tuning, rates, config.seed, None)
    return ConvNet(params["encoder"] | {"classes": classifier | params["head"]})
