"""PEELER's loss (Liu et al., 2020), for the `fewshot` training objective.

A pass is one episode. Each text is a query twice: among the prototypes of the other texts, where
it should find its class, and among those of the other classes, where it should find none.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

SHOTS = 4
WAYS = 3  # the fewest classes of an episode: with one rival, the open loss is always 0
OPEN_WEIGHT = 0.5
SHARPNESS = 10  # of squared distances between unit vectors: FEAT's 1/64 at a width of 640


def losses(
    x: Float[Array, "texts width"], labels: Int[Array, " texts"], real: Bool[Array, " texts"]
) -> Float[Array, " texts"]:
    same = (labels[:, None] == labels[None]) & real[None]
    sums, sizes = jnp.matmul(same * 1.0, x, precision="highest"), same.sum(axis=1, keepdims=True)
    own = -SHARPNESS * jnp.sum((x - (sums - x) / jnp.maximum(sizes - 1, 1)) ** 2, axis=1)
    # A class's first text stands for it.
    first = real & (same.argmax(axis=1) == jnp.arange(len(x)))
    distances = jnp.sum((x[:, None] - (sums / jnp.maximum(sizes, 1))[None]) ** 2, axis=-1)
    rival = first[None] & ~same
    others = jnp.where(rival, -SHARPNESS * distances, -1e9)
    closed = jax.nn.softplus(jax.nn.logsumexp(others, axis=1) - own) * (sizes[:, 0] > 1)
    logs = jax.nn.log_softmax(others)
    return closed + OPEN_WEIGHT * jnp.sum(jnp.exp(logs) * logs, axis=1, where=rival)
