"""The linear softmax classifier."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int

from jnovelty.encoders.bert import Weights

# These bring each coordinate to about unit size, so that one learning rate suits any encoder and
# any user's vectors.
FIXED = ("centre", "scale")


def scaling_for(embeddings: Float[np.ndarray, "rows width"]) -> Weights:
    variance = embeddings.var(axis=0, dtype=np.float64).mean() or 1.0
    return _scaling(embeddings.mean(axis=0, dtype=np.float64), variance**-0.5)


def _scaling(centre: Float[np.ndarray, " width"], scale: float) -> Weights:
    return {"centre": centre.astype(np.float32), "scale": np.full(1, scale, np.float32)}


def for_embeddings(embeddings: Float[np.ndarray, "rows width"], classes: int) -> Weights:
    """An untrained head for embeddings that will not change."""
    return _untrained(scaling_for(embeddings), classes)


def for_tuning(width: int, classes: int) -> Weights:
    """An untrained head for unit vectors that are about to move."""
    return _untrained(_scaling(np.zeros(width), width**0.5), classes)


def for_codes(width: int, classes: int) -> Weights:
    """An untrained one-vs-rest head for standardised vectors. Each output starts at its prior."""
    return _untrained(_scaling(np.zeros(width), 1), classes) | {
        "bias": np.full(classes, -np.log(classes - 1), np.float32)
    }


def _untrained(scaling: Weights, classes: int) -> Weights:
    # Zeros, so that nothing depends on the order or names of the classes.
    kernel = np.zeros((len(scaling["centre"]), classes), np.float32)
    return scaling | {"kernel": kernel, "bias": np.zeros(classes, np.float32)}


def widened(head: Weights, classes: int, bias: float = 0) -> Weights:
    """With untrained columns for new classes."""
    extra = (0, classes - len(head["bias"]))
    return head | {
        "kernel": np.pad(head["kernel"], ((0, 0), extra)),
        "bias": np.pad(head["bias"], extra, constant_values=bias),
    }


def padded(head: Weights) -> Weights:
    """To one of a few widths, with classes that never win: pmap keeps the code of every shape."""
    classes = len(head["bias"])
    step = max(16, 1 << classes.bit_length() >> 2)
    return widened(head, classes + -classes % step, bias=-1e9)


def narrowed(head: Weights, classes: int) -> Weights:
    return head | {"kernel": head["kernel"][:, :classes], "bias": head["bias"][:classes]}


def standardised(head: Weights, embeddings: Float[Any, "rows width"]) -> Float[Any, "rows width"]:
    return (embeddings - head["centre"][None]) * head["scale"][None]


def logits(head: Weights, embeddings: Float[Any, "rows width"]) -> Float[Any, "rows classes"]:
    """For NumPy or JAX arrays."""
    with jax.default_matmul_precision("highest"):
        return standardised(head, embeddings) @ head["kernel"] + head["bias"][None]


def one_vs_rest_losses(
    logits: Float[Array, "rows classes"], labels: Int[Array, " rows"]
) -> Float[Array, " rows"]:
    """DOC's loss."""
    targets = jnp.arange(logits.shape[1])[None] == labels[:, None]
    return optax.sigmoid_binary_cross_entropy(logits, targets).sum(axis=1)
