"""The linear classifier, whose logits feed a softmax, or else one sigmoid for each class."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jnovelty.encoders import cnn
from jnovelty.encoders.bert import Weights

# These bring each coordinate to about unit size, so that one learning rate suits any encoder and
# any user's vectors.
FIXED = ("centre", "scale", "restores_length")


def scaling_for(embeddings: Float[np.ndarray, "rows width"]) -> Weights:
    """Compute the centre and the scale that standardise these embeddings."""
    variance = embeddings.var(axis=0, dtype=np.float64).mean() or 1.0
    return _scaling(embeddings.mean(axis=0, dtype=np.float64), variance**-0.5)


def _scaling(centre: Float[np.ndarray, " width"], scale: float) -> Weights:
    """Return the head's fixed part, as it is saved."""
    return {"centre": centre.astype(np.float32), "scale": np.full(1, scale, np.float32)}


def for_embeddings(embeddings: Float[np.ndarray, "rows width"], classes: int) -> Weights:
    """Return an untrained head for embeddings that will not change."""
    return _untrained(scaling_for(embeddings), classes)


def for_tuning(width: int, classes: int) -> Weights:
    """Return an untrained head for unit vectors that are about to move."""
    return _untrained(_scaling(np.zeros(width), width**0.5), classes)


def for_codes(width: int, classes: int) -> Weights:
    """Return an untrained one-vs-rest head for standardised vectors.

    Each output starts at its prior.
    """
    return at_priors(_untrained(_scaling(np.zeros(width), 1), classes))


def for_hidden_layer(width: int, classes: int, seed: int) -> Weights:
    """Return an untrained one-vs-rest head that reads the CNN's hidden layer at its true length.

    Its weights are random, so that the untrained layers below get a gradient from the first step.
    """
    kernel = cnn.random_kernel(width, classes, np.random.default_rng(seed))
    head = _untrained(_scaling(np.zeros(width), 1), classes)
    return head | {"kernel": kernel, "restores_length": np.ones(1, np.float32)}


def at_priors(head: Weights) -> Weights:
    """Start each sigmoid of an untrained head at its class's share of a balanced batch."""
    classes = len(head["bias"])
    return head | {"bias": np.full(classes, -np.log(max(classes - 1, 1)), np.float32)}


def _untrained(scaling: Weights, classes: int) -> Weights:
    """Return a head of zeros, so that nothing depends on the order or names of the classes."""
    kernel = np.zeros((len(scaling["centre"]), classes), np.float32)
    return scaling | {"kernel": kernel, "bias": np.zeros(classes, np.float32)}


def widened(head: Weights, classes: int, bias: float = 0) -> Weights:
    """Add untrained columns for new classes, up to `classes` in all."""
    extra = (0, classes - len(head["bias"]))
    return head | {
        "kernel": np.pad(head["kernel"], ((0, 0), extra)),
        "bias": np.pad(head["bias"], extra, constant_values=bias),
    }


def padded(head: Weights) -> Weights:
    """Widen the head to one of a few widths, with classes that never win.

    This bounds the compiled code, which pmap keeps for every shape.
    """
    classes = len(head["bias"])
    next_power_of_two = 2 ** classes.bit_length()
    multiple = max(16, next_power_of_two // 4)
    return widened(head, math.ceil(classes / multiple) * multiple, bias=-1e9)


def narrowed(head: Weights, classes: int) -> Weights:
    """Keep only the first `classes` columns, which undoes `padded`."""
    return head | {"kernel": head["kernel"][:, :classes], "bias": head["bias"][:classes]}


def standardised(head: Weights, embeddings: Float[Any, "rows width"]) -> Float[Any, "rows width"]:
    """Centre and scale the embeddings by the head's fixed part."""
    if "restores_length" in head:  # the last entry was 1 before the scaling to unit length
        embeddings = embeddings / embeddings[:, -1:]
    return (embeddings - head["centre"][None]) * head["scale"][None]


def logits(head: Weights, embeddings: Float[Any, "rows width"]) -> Float[Any, "rows classes"]:
    """Compute each class's logit, for NumPy or JAX arrays."""
    with jax.default_matmul_precision("highest"):
        return standardised(head, embeddings) @ head["kernel"] + head["bias"][None]


def one_vs_rest_losses(
    logits: Float[Array, "rows classes"], labels: Int[Array, " rows"]
) -> Float[Array, " rows"]:
    """Compute DOC's loss for each row: the sum of every class's binary cross-entropy."""
    targets = jnp.arange(logits.shape[1])[None] == labels[:, None]
    return optax.sigmoid_binary_cross_entropy(logits, targets).sum(axis=1)
