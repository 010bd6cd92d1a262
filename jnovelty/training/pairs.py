"""The pairwise network of Shu, Xu and Liu (2018): are two rows of one class?"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jnovelty.encoders.bert import Weights

_HIDDEN = 128  # units in the hidden layer


def untrained(width: int, rng: np.random.Generator) -> Weights:
    """Return the network's first weights.

    With opposite halves it starts as a distance, which carries over to unseen classes.
    """
    half = rng.normal(0, width**-0.5, (width, _HIDDEN)).astype(np.float32)
    return {
        "first": half,
        "second": -half,
        "shift": np.zeros(_HIDDEN, np.float32),
        "out": np.full(_HIDDEN, -10 / _HIDDEN, np.float32),
        "bias": np.full(1, 4, np.float32),
    }


def logits(
    params: Weights, first: Float[Array, "... hidden"], second: Float[Array, "... hidden"]
) -> Float[Array, "..."]:
    """Compute the logit that two rows are of one class.

    A dense layer on a concatenated pair is the sum of one on each half. `first` and `second` are
    the rows' products with the weights of those names.
    """
    shift = jax.lax.broadcast_to_rank(params["shift"], first.ndim)
    output_weights = jax.lax.broadcast_to_rank(params["out"], first.ndim)
    hidden = jax.nn.relu(first + second + shift)
    return jnp.sum(hidden * output_weights, axis=-1) + params["bias"][0]
